// Package nvmltest builds a C test double of NVML against NVIDIA's own header.
// testdata/nvml.c describes its GPUs and the files that control it.
package nvmltest

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// Double is a built libnvidia-ml.so.1.
type Double struct {
	t testing.TB
	// Folder holds the library and its control files.
	Folder string
}

// Build compiles the double, without the named symbols.
func Build(t testing.TB, without ...string) Double {
	t.Helper()
	testenv.Header(t, "nvml.h")
	d := Double{t, t.TempDir()}
	args := []string{"-DFOLDER=" + strconv.Quote(d.Folder), filepath.Join(testenv.Root(), "internal/source/nvml/nvmltest/testdata/nvml.c")}
	for _, symbol := range without {
		args = append(args, "-D"+symbol+"=renamed_"+symbol)
	}
	testenv.CompileLibrary(t, filepath.Join(d.Folder, "libnvidia-ml.so.1"), args...)
	return d
}

// Set writes a control file.
func (d Double) Set(name string, value int) {
	d.t.Helper()
	path := filepath.Join(d.Folder, name)
	if err := os.WriteFile(path+".new", []byte(strconv.Itoa(value)), 0o644); err != nil {
		d.t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		d.t.Fatal(err)
	}
}
