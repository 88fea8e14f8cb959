// Package kfdtest builds a C test double of KFD's event stream against the
// kernel's own header.
package kfdtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// Double is a built library, and the file that it takes for /dev/kfd.
type Double struct {
	// Library is for LD_PRELOAD.
	Library string
	Node    string

	t         testing.TB
	directory string
}

func sources() string { return filepath.Join(testenv.Root(), "internal/source/kfd/kfdtest/testdata") }

// IncludeFlag lets the C compiler take linux/kfd_ioctl.h on any distribution.
func IncludeFlag() string { return "-idirafter" + sources() }

// Build compiles a double that knows these KFD ids, and makes dev/kfd in hostRoot.
func Build(t testing.TB, hostRoot string, gpuIDs ...uint32) Double {
	t.Helper()
	testenv.Header(t, "linux/kfd_ioctl.h", IncludeFlag())
	directory := t.TempDir()
	d := Double{filepath.Join(directory, "kfd.so"), filepath.Join(hostRoot, "dev/kfd"), t, directory}
	if err := errors.Join(os.MkdirAll(filepath.Dir(d.Node), 0o755), os.WriteFile(d.Node, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	for _, id := range gpuIDs {
		d.Emit(id, "")
	}
	testenv.CompileLibrary(t, d.Library, "-pthread", IncludeFlag(), "-DEVENT_DIR="+strconv.Quote(directory), "-DNODE="+strconv.Quote(d.Node),
		filepath.Join(sources(), "kfd.c"))
	return d
}

// Emit sends lines, as the driver prints them, to whoever listens to a GPU.
func (d Double) Emit(gpuID uint32, lines string) {
	d.t.Helper()
	f, err := os.OpenFile(filepath.Join(d.directory, fmt.Sprint(gpuID)), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = f.WriteString(lines)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		d.t.Fatal(err)
	}
}

// AwaitMask waits until a mask, given in hex, is written to a GPU's stream.
func (d Double) AwaitMask(gpuID uint32, want string) {
	d.t.Helper()
	path := filepath.Join(d.directory, fmt.Sprint(gpuID, ".mask"))
	testenv.Eventually(d.t, func() error {
		if got, _ := os.ReadFile(path); string(got) != want {
			return fmt.Errorf("the mask of %d is %q, want %s", gpuID, got, want)
		}
		return os.Remove(path)
	})
}
