// Package dl finds, opens and binds shared libraries at run time. Only workers
// use it: the daemon itself never loads a vendor's code.
package dl

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
)

// Library is an open shared library.
type Library struct {
	// Path is the file as it was opened.
	Path   string
	handle uintptr
}

// LoadError reports a library that exists but cannot be opened.
type LoadError struct {
	Path string
	// Dependency is the library that it needs and the loader cannot find, if that is the cause.
	Dependency string
	// Message is the dynamic loader's own.
	Message string
}

func (e *LoadError) Error() string {
	if e.Dependency != "" {
		return fmt.Sprintf("%s needs %s, which is not installed; install it, or add its directory to LD_LIBRARY_PATH", e.Path, e.Dependency)
	}
	return fmt.Sprintf("%s cannot be loaded: %s", e.Path, strings.TrimPrefix(e.Message, e.Path+": "))
}

var missingFile = regexp.MustCompile(`^(.+): cannot open shared object file: No such file`)

// Open opens the library at path. Its constructors run, and may abort the process.
func Open(path string, mode Mode) (*Library, error) {
	// The loader keeps its error message for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if mode&Now == 0 {
		mode |= purego.RTLD_LAZY
	}
	handle, err := purego.Dlopen(path, int(mode))
	if err == nil {
		return &Library{Path: path, handle: handle}, nil
	}
	failure := &LoadError{Path: path, Message: err.Error()}
	if m := missingFile.FindStringSubmatch(failure.Message); m != nil && m[1] != path {
		failure.Dependency = m[1]
	}
	if failure.Message == "" && mode&NoLoad != 0 {
		failure.Message = "it is not in the process already"
	}
	return nil, failure
}

// Process stands for all that is loaded with global scope: the program, the C
// library, and whatever was preloaded or opened as Global.
func Process() *Library { return &Library{Path: "the process", handle: purego.RTLD_DEFAULT} }

// Symbol returns the address of a symbol of the library or of one that it
// depends on, or 0 if there is none. Of several names, separated by "|", the first
// that exists counts.
func (l *Library) Symbol(names string) uintptr {
	for name := range strings.SplitSeq(names, "|") {
		if address, _ := purego.Dlsym(l.handle, name); address != 0 {
			return address
		}
	}
	return 0
}

// Close unloads a library. GPU runtimes do not survive that once they have
// started: it is for a library that turned out to be of no use.
func (l *Library) Close() error {
	if l.handle == purego.RTLD_DEFAULT {
		return nil
	}
	return purego.Dlclose(l.handle)
}
