package rocm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl/dltest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

var openers = map[string]func(Config, []device.Device) source.Component{Name: Open, HSAILName: OpenHSAIL, ComgrName: OpenComgr}

func TestMain(m *testing.M) { dltest.Main(m, openers) }

func install(t *testing.T, root, file string, flags ...string) string {
	t.Helper()
	path := filepath.Join(root, "lib", file)
	testenv.CompileLibrary(t, path, append([]string{"testdata/library.c"}, flags...)...)
	return path
}

// ask uses a worker, since what a process has loaded is part of the answer.
func ask(t *testing.T, c Config) source.Description {
	t.Helper()
	return dltest.Start(t, Name, c, 0).Await(source.Ready, "")
}

func expect(t *testing.T, d source.Description, want ...string) {
	t.Helper()
	var got []string
	for _, l := range d.Libraries {
		got = append(got, strings.Join(strings.Fields(l.Name+" "+l.State.String()+" "+l.Version+" "+dltest.Facts(l)["origin"]), " "))
	}
	if strings.Join(got, "; ") != strings.Join(want, "; ") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAllSixResolveWithoutStartingARuntime(t *testing.T) {
	t.Setenv("HIP_ENABLE_DEFERRED_LOADING", "0")
	root := t.TempDir()
	hip := install(t, root, "libamdhip64.so.6.2.60200", "-DFIRST=hipInit", "-DSECOND=hipRuntimeGetVersion")
	link := filepath.Join(root, "lib", "libamdhip64.so")
	if err := os.Symlink(hip, link); err != nil {
		t.Fatal(err)
	}
	install(t, root, "libhsa-runtime64.so.1", "-DFIRST=hsa_init")
	install(t, root, "libroctx64.so.4.1.60200", "-DFIRST=roctxRangePushA", "-DSECOND=roctxRangePop")
	install(t, root, "librccl.so.1.0.60200", "-DRCCL=22005")
	install(t, root, "librocdecode.so.0.6.0", "-DFIRST=rocDecCreateDecoder")
	install(t, root, "librocjpeg.so", "-DFIRST=rocJpegStreamCreate")
	d := ask(t, Config{ROCmPath: root})
	expect(t, d, "hip ready 6.2.60200 file", "hsa ready file", "roctx ready 4.1.60200 file", "rccl ready 2.20.5 file", "rocdecode ready 0.6.0 file", "rocjpeg ready file")
	if d.Libraries[0].Path != link || d.Findings != nil {
		t.Errorf("got %+v", d)
	}
}

func TestOnlyTheChosenAreOpenedAndOldSpellingsCount(t *testing.T) {
	root := t.TempDir()
	install(t, root, "libamdhip64.so", "-DFIRST=hipInit")
	install(t, root, "libroctx64.so", "-DFIRST=roctxRangePush", "-DSECOND=roctxRangePop")
	install(t, root, "librccl.so", "-DRCCL=2708")
	expect(t, ask(t, Config{ROCmPath: root, Libraries: []string{"rccl", "roctx"}}), "roctx ready file", "rccl ready 2.7.8 file")
}

func TestAPreloadedSymbolWinsOverAFileInEveryMode(t *testing.T) {
	root := t.TempDir()
	install(t, root, "librccl.so", "-DRCCL=22005")
	install(t, root, "libamdhip64.so", "-DFIRST=hipInit")
	preloaded := install(t, t.TempDir(), "libother.so", "-DRCCL=22703")
	t.Setenv("LD_PRELOAD", preloaded)
	for mode, hip := range map[string]string{"": "hip ready file", "RTLD_NOLOAD": "hip disabled"} {
		d := ask(t, Config{ROCmPath: root, Libraries: []string{"hip", "rccl"}, OpenMode: mode})
		expect(t, d, hip, "rccl ready 2.27.3 process")
		if d.Libraries[1].Path != preloaded || d.Findings != nil {
			t.Errorf("got %+v", d)
		}
	}
}

func TestTheOpenModeReachesTheDynamicLoader(t *testing.T) {
	root := t.TempDir()
	install(t, root, "libamdhip64.so", "-DFIRST=hipInit")
	install(t, root, "librccl.so", "-DRCCL=22005", "-DNEEDS=hipInit", "-Wl,-z,lazy")
	for mode, rccl := range map[string]string{"": "rccl ready 2.20.5 file", "now": "rccl not_loadable", "RTLD_GLOBAL|RTLD_NOW": "rccl ready 2.20.5 file"} {
		expect(t, ask(t, Config{ROCmPath: root, Libraries: []string{"hip", "rccl"}, OpenMode: mode}), "hip ready file", rccl)
	}
}

func TestAnUnusableLibraryIsAFindingWithItsCause(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	install(t, elsewhere, "libgone.so", "-DFIRST=gone")
	install(t, root, "libamdhip64.so", "-DFIRST=hipInit", "-DNEEDS=gone", "-L"+filepath.Join(elsewhere, "lib"), "-lgone")
	install(t, root, "libroctx64.so", "-DFIRST=roctxRangePop")
	d := ask(t, Config{ROCmPath: root, Libraries: []string{"hip", "hsa", "roctx"}})
	expect(t, d, "hip not_loadable", "hsa not_installed", "roctx no_entry_point")
	if len(d.Findings) != 2 || !strings.Contains(d.Findings[0].Text, "needs libgone.so") || !strings.HasSuffix(d.Findings[1].Text, "lacks roctxRangePushA or roctxRangePush") {
		t.Errorf("got %+v", d.Findings)
	}
}

func TestNoLibraryAndBadSettingsAreStates(t *testing.T) {
	root := t.TempDir()
	if d := Open(Config{ROCmPath: root}, nil).Describe(); d.State != source.NotInstalled || !strings.Contains(d.Detail, root) || !strings.Contains(d.Libraries[1].Detail, "hsa-rocr") {
		t.Errorf("got %+v", d)
	}
	for _, c := range []Config{{Libraries: []string{"cuda"}}, {OpenMode: "cuda"}} {
		if d := Open(c, nil).Describe(); d.State != source.InitFailed || !strings.Contains(d.Detail, `"cuda" is not`) {
			t.Errorf("got %+v", d)
		}
	}
}

func TestDebiansRuntimesResolveByTheirVersionedNames(t *testing.T) {
	root := dltest.Debian(t, "libamdhip64.so", "libhsa-runtime64.so")
	for _, l := range ask(t, Config{ROCmPath: root, Libraries: []string{"hip", "hsa"}}).Libraries {
		file, _ := filepath.EvalSymlinks(l.Path)
		if l.State != source.Ready || strings.Count(l.Version, ".") != 2 || !strings.HasSuffix(file, ".so."+l.Version) {
			t.Errorf("got %+v for %s", l, file)
		}
	}
}
