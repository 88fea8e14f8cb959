package hip

import (
	"bytes"
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/dl/dltest"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestTheRealCompilerBuildsTheKernels(t *testing.T) {
	testenv.Slow(t)
	config := Config{ROCmPath: dltest.Conda(t, "libhiprtc.so")}
	c, err := loadCompiler(config, dl.Process())
	if err != nil {
		t.Fatal(err)
	}
	// Each has a path of its own through the kernels' source.
	for _, architecture := range []string{"gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"} {
		code, err := c.compile(architecture)
		if err != nil {
			t.Fatal(err)
		}
		object, err := elf.NewFile(bytes.NewReader(code))
		if err != nil {
			t.Fatal(err)
		}
		symbols, _ := object.DynamicSymbols()
		if object.Machine != elf.EM_AMDGPU || !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "matrix_random.kd" }) {
			t.Errorf("%s: the code is for %v, with the symbols %v", architecture, object.Machine, symbols)
		}
	}
	// This release would crash on it.
	if _, err := c.compile("gfx950"); err == nil || !strings.Contains(err.Error(), "cannot compile for the target") {
		t.Errorf("an unknown target gave %v", err)
	}
}
