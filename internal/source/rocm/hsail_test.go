package rocm

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/dl/dltest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

var doubles = map[string]struct{ code, file string }{
	HSAILName: {"testdata/acl.c", "libamdhsail64.so"},
	ComgrName: {"testdata/comgr.c", "libamd_comgr.so.3"},
}

func build(t *testing.T, name string, flags ...string) Config {
	t.Helper()
	if name == ComgrName {
		testenv.Header(t, "amd_comgr.h")
	}
	root := t.TempDir()
	testenv.CompileLibrary(t, filepath.Join(root, "lib", doubles[name].file), append(flags, doubles[name].code)...)
	return Config{ROCmPath: root}
}

func gpus(architectures ...string) (devices []device.Device) {
	for i, a := range architectures {
		devices = append(devices, device.Device{Key: device.GPU(device.Address{Bus: uint8(i)}), Architecture: a})
	}
	return devices
}

func TestHSAILStaysLoadedAndReportsItsTargets(t *testing.T) {
	c := build(t, HSAILName)
	OpenHSAIL(c, nil)
	l := OpenHSAIL(c, nil).Describe().Libraries[0]
	want := map[string]string{"architectures": "x86,hsail,hsail64", "devices": "Fiji,gfx900", "validates_images": "true"}
	if l.State != source.Ready || l.Version != "0.8.1" || !maps.Equal(dltest.Facts(l), want) {
		t.Errorf("got %+v", l)
	}
	library, err := dl.Open(l.Path, dl.NoLoad)
	if err != nil {
		t.Fatal(err)
	}
	count, err := dl.Bind[struct {
		Compilers func() int32 `sym:"count_compilers"`
	}](library)
	if err != nil || count.Compilers() != 0 {
		t.Errorf("a compiler was left open, or %v", err)
	}
}

func TestEachMissingSymbolIsNamedAndNothingStaysOpen(t *testing.T) {
	testenv.Slow(t)
	for name, wanted := range map[string]int{HSAILName: 51, ComgrName: 3} {
		code, _ := os.ReadFile(doubles[name].code)
		symbols := regexp.MustCompile(`(?m)(?:^\w[\w ]* \*?|^UNCALLED\()(acl[A-Z]\w+|amd_comgr_get_\w+)[()]`).FindAllStringSubmatch(string(code), -1)
		if len(symbols) != wanted {
			t.Fatalf("the double of %s has %d functions, want %d", name, len(symbols), wanted)
		}
		for _, match := range symbols {
			symbol := match[1]
			c := build(t, name, "-D"+symbol+"=renamed")
			d := openers[name](c, nil).Describe()
			if symbol == "aclValidateBinaryImage" {
				if d.State != source.Ready || dltest.Facts(d.Libraries[0])["validates_images"] != "false" {
					t.Errorf("without the optional symbol: %+v", d)
				}
			} else if d.State != source.NoEntryPoint || !strings.Contains(d.Detail, "lacks "+symbol+";") || dltest.Mapped(t, c.ROCmPath) {
				t.Errorf("without %s: %v: %s", symbol, d.State, d.Detail)
			}
		}
	}
}

func TestEachWayOfFailingIsAState(t *testing.T) {
	empty := Config{ROCmPath: t.TempDir()}
	for _, c := range []struct {
		source source.Component
		state  source.State
		detail string
	}{
		{OpenHSAIL(empty, nil), source.NotInstalled, empty.ROCmPath},
		{OpenComgr(empty, nil), source.NotInstalled, "install ROCm's package comgr"},
		{OpenHSAIL(build(t, HSAILName, "-DINIT=return NULL"), nil), source.InitFailed, "it went wrong"},
		{OpenComgr(build(t, ComgrName, "-DBROKEN=1"), gpus("gfx90a")), source.InitFailed, "status 2 for ISA 1"},
	} {
		if d := c.source.Describe(); d.State != c.state || d.Libraries[0].State != c.state || !strings.Contains(d.Detail, c.detail) || d.Findings != nil {
			t.Errorf("got %+v; want %v: %s", d, c.state, c.detail)
		}
	}
}

func TestACrashOrHangCostsOnlyTheWorker(t *testing.T) {
	testenv.Slow(t)
	for name := range doubles {
		dltest.Start(t, name, build(t, name, "-DINIT=abort()"), 0).Await(source.Restarting, "while starting")
		dltest.Start(t, name, build(t, name, "-DINIT=for (;;) pause()"), 500*time.Millisecond).Await(source.Restarting, "hung")
	}
}

func TestEachArchitectureThatComgrLacksIsOneFinding(t *testing.T) {
	devices := gpus("gfx942", "gfx942", "gfx90a:xnack+", "gfx900", "gfx908", "gfx1100", "gfx90", "sm_90", "")
	partition := devices[0]
	partition.Partition = 0
	d := OpenComgr(build(t, ComgrName), append(devices, partition)).Describe()
	if l := d.Libraries[0]; l.Version != "3.1" || dltest.Facts(l)["isas"] != "gfx900,gfx90a,gfx9-generic,gfx11-generic" {
		t.Errorf("got %+v", l)
	}
	var got []string
	for _, f := range d.Findings {
		got = append(got, string(f.Severity)+": "+f.Text)
	}
	if want := []string{
		"note: comgr 3.1 compiles for gfx1100 (0000:05:00.0) only as gfx11-generic",
		"warning: comgr 3.1 cannot compile for gfx90 (0000:06:00.0)",
		"warning: comgr 3.1 cannot compile for gfx908 (0000:04:00.0)",
		"warning: comgr 3.1 cannot compile for gfx942 (0000:00:00.0, 0000:01:00.0)",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// Each runs in a worker, since two builds of LLVM do not share a process.
func TestRealBuildsOfComgrGiveTheirVersionsAndISAs(t *testing.T) {
	for name, root := range map[string]func(*testing.T) string{
		"Debian":      func(t *testing.T) string { return dltest.Debian(t, "libamd_comgr.so") },
		"conda-forge": func(t *testing.T) string { return dltest.Conda(t, "libamd_comgr.so") },
	} {
		t.Run(name, func(t *testing.T) {
			l := dltest.Start(t, ComgrName, Config{ROCmPath: root(t)}, 0).Await(source.Ready, "").Libraries[0]
			isas := strings.Split(dltest.Facts(l)["isas"], ",")
			if !strings.HasPrefix(dl.FileVersion(l.Path)+".", l.Version+".") || len(checkArchitectures(l.Version, isas, gpus("gfx90a", "gfx1030", "gfx999"))) != 1 {
				t.Errorf("got %+v", l)
			}
			t.Log(l)
		})
	}
}
