package dl

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
)

// SymbolError reports the required symbols that a library lacks.
type SymbolError struct {
	Path    string
	Missing []string
}

func (e *SymbolError) Error() string {
	return fmt.Sprintf("%s lacks %s", e.Path, strings.Join(e.Missing, ", "))
}

// Bind returns a struct whose tagged functions call into the library:
//
//	type api struct {
//		Init func(flags uint32) status `sym:"hipInit"`
//		UUID func(*uuid, int32) status `sym:"hipDeviceGetUuid,optional"`
//		Push func(string) int32        `sym:"roctxRangePushA|roctxRangePush"`
//	}
//
// Of several names, the first that exists is bound. An optional function that
// the library lacks stays nil. If a required one is missing, nothing is bound
// and the error, a *SymbolError, names them all. A faulty tag panics.
func Bind[API any](l *Library) (*API, error) {
	api := new(API)
	var missing []string
	for member, function := range reflect.ValueOf(api).Elem().Fields() {
		tag, tagged := member.Tag.Lookup("sym")
		if !tagged {
			continue
		}
		names, option, _ := strings.Cut(tag, ",")
		if names == "" || (option != "" && option != "optional") {
			panic(fmt.Sprintf("dl: the tag of %s is %q, not NAME[|NAME...][,optional]", member.Name, tag))
		}
		if address := l.Symbol(names); address != 0 {
			purego.RegisterFunc(function.Addr().Interface(), address)
		} else if option == "" {
			missing = append(missing, strings.ReplaceAll(names, "|", " or "))
		}
	}
	if missing != nil {
		return nil, &SymbolError{Path: l.Path, Missing: missing}
	}
	return api, nil
}

// LineBufferStdout makes what libraries print reach the log line by line. On a
// pipe, C would hold it back, and lose it in a crash.
func LineBufferStdout() {
	const lineBuffered = 1 // _IOLBF
	libc, err := Bind[struct {
		Lookup    func(handle uintptr, name string) *unsafe.Pointer                `sym:"dlsym"`
		SetBuffer func(stream, buf unsafe.Pointer, mode int32, size uintptr) int32 `sym:"setvbuf"`
	}](Process())
	if err != nil {
		return
	}
	if stdout := libc.Lookup(purego.RTLD_DEFAULT, "stdout"); stdout != nil {
		libc.SetBuffer(*stdout, nil, lineBuffered, 0)
	}
}
