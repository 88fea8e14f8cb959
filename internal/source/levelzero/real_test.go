package levelzero

import (
	"path/filepath"
	"testing"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/dl/dltest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/levelzero/zetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// withRealLoaders runs a test on each real loader. Two builds do not share a process, so it needs workers.
func withRealLoaders(t *testing.T, test func(t *testing.T, dir string)) {
	t.Run("Debian", func(t *testing.T) { test(t, filepath.Join(dltest.Debian(t, "libze_loader.so"), "lib")) })
	t.Run("conda-forge", func(t *testing.T) { test(t, filepath.Join(dltest.Conda(t, "libze_loader.so"), "lib")) })
}

func TestRealLoadersGiveTheirVersionsAndNoDevice(t *testing.T) {
	if files, _ := dl.System().Find("libze_intel_gpu.so"); files != nil {
		t.Skip("this machine has Intel's driver")
	}
	withRealLoaders(t, func(t *testing.T, dir string) {
		version := dl.FileVersion(filepath.Join(dir, "libze_loader.so.1"))
		for kind, state := range map[string]source.State{Name: source.Ready, SysmanName: source.NotInstalled} {
			d := dltest.Start(t, kind, in(dir), 0).Await(state, "no device")
			if l := d.Libraries[0]; l.State != source.Ready || version == "" || l.Version != version || len(d.Devices)+len(d.Findings)+len(d.Fields) != 0 {
				t.Errorf("got %+v, want version %s", d, version)
			}
		}
	})
}

func TestRealLoadersReachADriverThatIsOlderThanZesInit(t *testing.T) {
	t.Setenv("ZE_ENABLE_ALT_DRIVERS", zetest.Driver(t))
	withRealLoaders(t, func(t *testing.T, dir string) {
		d := dltest.Start(t, Name, Config{Dirs: []string{dir}, Active: true}, 0).Await(source.Ready, "")
		if len(d.Devices) != 3 || len(d.Findings) != 3 || d.Findings[2].Code != "allocation_passed" || dltest.Facts(d.Libraries[0])["rtas"] != "unavailable" {
			t.Errorf("got %+v", d)
		}
		d = dltest.Start(t, SysmanName, in(dir), 0).Await(source.Ready, "")
		if len(d.Devices) != 3 || d.Devices[2].MemoryBytes != 128<<30 || dltest.Facts(d.Libraries[0])["started_by"] != "ZES_ENABLE_SYSMAN" {
			t.Errorf("got %+v", d)
		}
	})
}

func TestRealLoadersWithADriverTellTheirOwnVersions(t *testing.T) {
	t.Setenv("ZE_ENABLE_ALT_DRIVERS", zetest.Driver(t))
	withRealLoaders(t, func(t *testing.T, dir string) {
		// The copy's name tells nothing.
		file, nameless := filepath.Join(dir, "libze_loader.so.1"), t.TempDir()
		testenv.Run(t, "cp", "-L", file, nameless)
		t.Setenv("LD_LIBRARY_PATH", dir)
		if l := dltest.Start(t, Name, in(nameless), 0).Await(source.Ready, "").Libraries[0]; l.Version != dl.FileVersion(file) {
			t.Errorf("got %q, want %q", l.Version, dl.FileVersion(file))
		}
	})
}
