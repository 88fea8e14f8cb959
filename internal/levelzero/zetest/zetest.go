// Package zetest builds a C test double of the Level Zero loader against Intel's
// own headers. testdata/node.h describes its GPUs and the files that control it.
package zetest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// Double is a built libze_loader.so.1.
type Double struct {
	t testing.TB
	// Folder holds the library and its control files.
	Folder string
}

// Build compiles the double, without the named symbols.
func Build(t testing.TB, without ...string) Double {
	t.Helper()
	testenv.Header(t, "level_zero/zes_api.h")
	d := Double{t, t.TempDir()}
	args := []string{"-Werror", "-DFOLDER=" + strconv.Quote(d.Folder), filepath.Join(testenv.Root(), "internal/levelzero/zetest/testdata/loader.c")}
	for _, symbol := range without {
		args = append(args, "-D"+symbol+"=renamed_"+symbol)
	}
	testenv.CompileLibrary(t, filepath.Join(d.Folder, "libze_loader.so.1"), args...)
	return d
}

// Set writes a control file.
func (d Double) Set(name string, value int64) {
	d.t.Helper()
	path := filepath.Join(d.Folder, name)
	if err := os.WriteFile(path+".new", []byte(strconv.FormatInt(value, 10)), 0o644); err != nil {
		d.t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		d.t.Fatal(err)
	}
}

// Calls counts the calls of a function that starts, makes or frees something.
func (d Double) Calls(name string) int {
	log, _ := os.ReadFile(filepath.Join(d.Folder, "calls")) // there is none before the first
	return strings.Count(string(log), name+"\n")
}
