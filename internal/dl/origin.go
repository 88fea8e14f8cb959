package dl

import (
	"path/filepath"
	"regexp"
	"unsafe"

	"golang.org/x/sys/unix"
)

// addressInfo is Dl_info.
type addressInfo struct {
	File   *byte
	Base   uintptr
	Symbol *byte
	Start  uintptr
}

// Origin returns the file that holds a symbol's address, or "" if none does.
func Origin(address uintptr) string {
	libc, err := Bind[struct {
		Lookup func(address uintptr, info unsafe.Pointer) int32 `sym:"dladdr"`
	}](Process())
	info := new(addressInfo)
	if err != nil || libc.Lookup(address, unsafe.Pointer(info)) == 0 {
		return ""
	}
	return unix.BytePtrToString(info.File)
}

var fileVersion = regexp.MustCompile(`\.so\.(\d+(?:\.\d+)+)$`)

// FileVersion returns the version in the name of the file that path leads to,
// or "". A single number names an ABI and no release, and so does not count.
func FileVersion(path string) string {
	file, err := filepath.EvalSymlinks(path)
	if m := fileVersion.FindStringSubmatch(file); err == nil && m != nil {
		return m[1]
	}
	return ""
}
