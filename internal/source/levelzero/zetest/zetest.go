// Package zetest builds a C test double of the Level Zero loader against Intel's
// own headers. testdata/node.h describes its GPUs and the files that control it.
package zetest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// Double is a built libze_loader.so.1.
type Double struct {
	t testing.TB
	// Folder holds the library and its control files.
	Dir string
}

// Build compiles the double, without the named symbols.
func Build(t testing.TB, without ...string) Double {
	t.Helper()
	testenv.Header(t, "level_zero/zes_api.h")
	d := Double{t, t.TempDir()}
	args := []string{"-Werror", "-DFOLDER=" + strconv.Quote(d.Dir), testdata("loader.c")}
	for _, symbol := range without {
		args = append(args, "-D"+symbol+"=renamed_"+symbol)
	}
	testenv.CompileLibrary(t, filepath.Join(d.Dir, "libze_loader.so.1"), args...)
	return d
}

func testdata(name string) string {
	return filepath.Join(testenv.Root(), "internal/source/levelzero/zetest/testdata", name)
}

var tableGetter = regexp.MustCompile(`\bze[st]?Get\w+ProcAddrTable\b`)

// Driver compiles the double as a driver of the headers' age, and returns the
// path to put in ZE_ENABLE_ALT_DRIVERS for a real loader.
func Driver(t testing.TB) string {
	t.Helper()
	testenv.Header(t, "level_zero/zes_ddi.h")
	dir := t.TempDir()
	declared := testenv.Run(t, "cc", "-E", "-include", "level_zero/zet_ddi.h", "-DFOLDER", testdata("driver.c"))
	var empty strings.Builder
	for _, getter := range slices.Compact(slices.Sorted(slices.Values(tableGetter.FindAllString(declared, -1)))) {
		fmt.Fprintf(&empty, "__attribute__((weak)) int %s(void) { return 0; }\n", getter)
	}
	tables, path := filepath.Join(dir, "tables.c"), filepath.Join(dir, "libze_test_gpu.so.1")
	if err := os.WriteFile(tables, []byte(empty.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.CompileLibrary(t, path, "-Wl,-Bsymbolic", "-DFOLDER="+strconv.Quote(dir), testdata("driver.c"), tables)
	return path
}

// Set writes a control file.
func (d Double) Set(name string, value int64) {
	d.t.Helper()
	path := filepath.Join(d.Dir, name)
	if err := os.WriteFile(path+".new", []byte(strconv.FormatInt(value, 10)), 0o644); err != nil {
		d.t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		d.t.Fatal(err)
	}
}

// Calls counts the calls of a function that starts, makes or frees something.
func (d Double) Calls(name string) int {
	log, _ := os.ReadFile(filepath.Join(d.Dir, "calls")) // there is none before the first
	return strings.Count(string(log), name+"\n")
}
