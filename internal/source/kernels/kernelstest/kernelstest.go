// Package kernelstest builds C doubles of CUDA and HIP that run the test kernels on the
// CPU. testdata/cpu.h describes their GPUs and the files that control them.
package kernelstest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rdcd/rdcd/internal/source/probe/probetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// Double is a built runtime.
type Double struct {
	t testing.TB
	// Dir holds the control files.
	Dir string
}

// BuildCUDA puts libcuda.so.1 in a directory.
func BuildCUDA(t testing.TB, dir string) Double {
	t.Helper()
	testenv.Header(t, "cuda.h")
	return build(t, "cuda.c", filepath.Join(dir, "libcuda.so.1"))
}

// BuildHIP puts HIP, with hiprtc in it, in a ROCm root. The root's SetGPUs gives its devices.
func BuildHIP(t testing.TB, root probetest.Root) Double {
	t.Helper()
	testenv.Header(t, "hip/hip_version.h")
	return build(t, "hip.c", filepath.Join(root.Path, "lib/libamdhip64.so.5"), "-DROOT="+strconv.Quote(root.Path))
}

func build(t testing.TB, source, library string, flags ...string) Double {
	t.Helper()
	d := Double{t: t, Dir: t.TempDir()}
	source = filepath.Join(testenv.Root(), "internal/source/kernels/kernelstest/testdata", source)
	flags = append(flags, "-O2", "-ffp-contract=off", "-Wno-unknown-pragmas", "-DCONTROLS="+strconv.Quote(d.Dir), source, "-lm")
	testenv.CompileLibrary(t, library, flags...)
	return d
}

// Set writes a control of the GPU on a bus.
func (d Double) Set(bus int, name string, value int) {
	d.t.Helper()
	d.Write(fmt.Sprintf("%d.%s", bus, name), strconv.Itoa(value))
}

// Write writes a control file.
func (d Double) Write(file, content string) {
	d.t.Helper()
	if err := os.WriteFile(filepath.Join(d.Dir, file), []byte(content), 0o644); err != nil {
		d.t.Fatal(err)
	}
}
