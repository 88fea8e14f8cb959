// Package probetest makes ROCm roots for tests: with C doubles of HIP and
// HSA, built against their own headers, or with the real libraries.
// testdata/node.h describes the files that control the doubles.
package probetest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/testenv"
)

// Root is a ROCm root in a temporary directory.
type Root struct {
	t    testing.TB
	Path string
}

// NewRoot returns a root without libraries.
func NewRoot(t testing.TB) Root { return Root{t, t.TempDir()} }

var doubles = map[string]struct{ header, file string }{
	"hip": {"hip/hip_version.h", "libamdhip64.so.5"},
	"hsa": {"hsa/hsa.h", "libhsa-runtime64.so.1.5.0"},
}

// Build adds the double named hip or hsa, compiled with more flags.
func (r Root) Build(name string, flags ...string) Root {
	r.t.Helper()
	double := doubles[name]
	testenv.Header(r.t, double.header)
	code := filepath.Join(testenv.Root(), "internal/source/probe/probetest/testdata", name+".c")
	testenv.CompileLibrary(r.t, filepath.Join(r.Path, "lib", double.file), append(flags, "-DROOT="+strconv.Quote(r.Path), code)...)
	return r
}

// Without is the flag that leaves a symbol out of a double.
func Without(symbol string) string { return "-D" + symbol + "=renamed_" + symbol }

// GPU is a device as a runtime enumerates it: a partition has its number in the
// function of its address.
type GPU struct {
	Address      string
	Node         uint32
	Architecture string
	UniqueID     uint64
	ComputeUnits uint32
	MemoryBytes  uint64
}

// SetGPUs says what a double sees from its next start on.
func (r Root) SetGPUs(name string, gpus ...GPU) {
	r.t.Helper()
	var lines strings.Builder
	for _, g := range gpus {
		a, err := device.ParseAddress(g.Address)
		if err != nil {
			r.t.Fatal(err)
		}
		location := int(a.Bus)<<8 | int(a.Device)<<3 | int(a.Function)
		fmt.Fprintf(&lines, "%d %d %d %s %x %d %d\n", a.Domain, location, g.Node, g.Architecture, g.UniqueID, g.ComputeUnits, g.MemoryBytes)
	}
	r.Write(name+".gpus", lines.String())
}

// Write sets a control file.
func (r Root) Write(file, content string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.Path, file), []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

// Read returns what a double has recorded in a file.
func (r Root) Read(file string) string {
	content, _ := os.ReadFile(filepath.Join(r.Path, file)) // none yet is an empty record
	return string(content)
}

// Debian returns a root with the versioned names of a system library, which are
// all that its runtime package has, and that package's version.
func Debian(t testing.TB, pkg string) (root Root, version string) {
	t.Helper()
	files, _ := filepath.Glob("/var/lib/dpkg/info/" + pkg + "*.list")
	if len(files) == 0 {
		testenv.Missing(t, "Debian's package "+pkg)
	}
	root = NewRoot(t)
	lib := filepath.Join(root.Path, "lib")
	if err := os.Mkdir(lib, 0o755); err != nil {
		t.Fatal(err)
	}
	for file := range strings.FieldsSeq(testenv.Run(t, "dpkg-query", "-L", pkg)) {
		if !strings.Contains(file, ".so.") {
			continue
		}
		if err := os.Symlink(file, filepath.Join(lib, filepath.Base(file))); err != nil {
			t.Fatal(err)
		}
	}
	return root, testenv.Run(t, "dpkg-query", "-W", "-f", "${Version}", pkg)
}

// Conda returns the prefix that RDCD_TEST_CONDA names, and the version of a package in it.
func Conda(t testing.TB, pkg string) (prefix, version string) {
	t.Helper()
	prefix = os.Getenv("RDCD_TEST_CONDA")
	records, _ := filepath.Glob(filepath.Join(prefix, "conda-meta", pkg+"-[0-9]*.json"))
	if prefix == "" || len(records) == 0 {
		testenv.Missing(t, "conda-forge's "+pkg+" in the prefix that RDCD_TEST_CONDA names")
	}
	version, _, _ = strings.Cut(strings.TrimPrefix(filepath.Base(records[0]), pkg+"-"), "-")
	return prefix, version
}
