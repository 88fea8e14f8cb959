package e2e

import (
	"path/filepath"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestAPreloadedROCmLibraryIsTheOneReported(t *testing.T) {
	t.Parallel()
	root, code := t.TempDir(), "../internal/source/rocm/testdata/library.c"
	preloaded := filepath.Join(t.TempDir(), "libpreloaded.so")
	testenv.CompileLibrary(t, preloaded, code, "-DRCCL=22703")
	testenv.CompileLibrary(t, filepath.Join(root, "lib", "librccl.so.1"), code, "-DRCCL=22005")
	testenv.CompileLibrary(t, filepath.Join(root, "lib", "librocjpeg.so.0.8.0"), code, "-DFIRST=rocJpegStreamCreate")
	d := startWith(t, []string{"LD_PRELOAD=" + preloaded}, "--rocm-path", root, "--rocm-libraries", "rccl,rocjpeg", "--rocm-open-mode", "RTLD_NOW")
	d.awaitMetric(1, "rdcd_library_info", "library", "rccl", "version", "2.27.3", "path", preloaded)
	d.awaitMetric(1, "rdcd_library_info", "library", "rocjpeg", "version", "0.8.0")
}
