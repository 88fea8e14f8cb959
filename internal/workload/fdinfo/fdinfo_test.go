package fdinfo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

var gpus = []device.Device{{Key: device.GPU(device.Address{Bus: 3}), Vendor: device.Intel}}

// open gives a process a DRM descriptor of a client, or replaces its fdinfo.
func open(t testing.TB, proc string, pid, fd, client int, keys string) {
	t.Helper()
	dir := filepath.Join(proc, fmt.Sprint(pid))
	link := fmt.Sprint(dir, "/fd/", fd)
	text := fmt.Sprintf("pos:\t0\ndrm-driver:\ttest\ndrm-client-id:\t%d\ndrm-pdev:\t0000:03:00.0\n%s", client, keys)
	err := errors.Join(os.MkdirAll(dir+"/fd", 0o755), os.MkdirAll(dir+"/fdinfo", 0o755), os.RemoveAll(link),
		os.Symlink("/dev/dri/renderD128", link), os.WriteFile(fmt.Sprint(dir, "/fdinfo/", fd), []byte(text), 0o644))
	if err != nil {
		t.Fatal(err)
	}
}

func list(s *Scanner) string {
	var words []string
	for _, p := range s.Processes(gpus) {
		words = append(words, fmt.Sprintf("%d:%d:%.2f%s", p.PID, p.MemoryBytes, p.Utilization, p.UtilizationMethod))
	}
	return strings.Join(words, " ")
}

func TestEachDriversBusyShareIsThatOfItsBusiestEngine(t *testing.T) {
	for driver, c := range map[string]struct{ before, after, want string }{
		"amdgpu": {
			"drm-engine-gfx:\t5 ns\n",
			"drm-engine-gfx:\t200000005 ns\ndrm-engine-dec:\t1000000000 ns\ndrm-memory-vram:\t2 KiB\ndrm-resident-vram:\t2 KiB\ndrm-resident-gtt:\t9 MiB\n",
			"7:2048:0.50measured",
		},
		"i915": {
			"drm-engine-video:\t1 ns\ndrm-engine-capacity-video:\t2\n",
			"drm-engine-video:\t3000000001 ns\ndrm-engine-capacity-video:\t2\ndrm-resident-local0:\t1 MiB\n",
			"7:1048576:0.75measured",
		},
		"xe": {
			"drm-cycles-ccs:\t10\ndrm-total-cycles-ccs:\t1000\n",
			"drm-cycles-ccs:\t410\ndrm-total-cycles-ccs:\t2000\ndrm-engine-capacity-ccs:\t4\ndrm-resident-vram0:\t5\ndrm-resident-vram1:\t6\n",
			"7:11:0.10measured",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			proc := t.TempDir()
			s := New(proc)
			open(t, proc, 7, 4, 1, c.before)
			if got := list(s); got != "7:0:0.00" {
				t.Errorf("%s, at first: %s", driver, got)
			}
			time.Sleep(2 * time.Second)
			open(t, proc, 7, 4, 1, c.after)
			if got := list(s); got != c.want {
				t.Errorf("%s: got %s, want %s", driver, got, c.want)
			}
		})
	}
}

func TestAClientCountsOnceAndACounterMayStepBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proc := t.TempDir()
		s := New(proc)
		open(t, proc, 9, 4, 2, "drm-resident-vram:\t12 KiB\n") // it has only opened the GPU
		for _, step := range []struct {
			busy time.Duration
			want string
		}{{time.Second, "7:0:0.00"}, {time.Second / 2, "7:0:0.00measured"}, {time.Second * 5 / 4, "7:0:0.25measured"}} {
			for _, descriptor := range [][2]int{{7, 4}, {7, 5}, {8, 4}} {
				open(t, proc, descriptor[0], descriptor[1], 1, fmt.Sprintf("drm-engine-gfx:\t%d ns\n", step.busy))
			}
			if got := list(s); got != step.want {
				t.Errorf("at %v: got %s, want %s", step.busy, got, step.want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAnOldProcessThatOpensAGPUIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proc := t.TempDir()
		s := New(proc)
		if err := os.MkdirAll(proc+"/7/fd", 0o755); err != nil {
			t.Fatal(err)
		}
		for range 100 {
			list(s)
			time.Sleep(minSearchInterval)
		}
		open(t, proc, 7, 4, 1, "drm-engine-gfx:\t1 ns\n")
		time.Sleep(maxSearchInterval)
		if got := list(s); got != "7:0:0.00" {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("drm-pdev:\t0000:03:00.0\ndrm-client-id: 1\ndrm-engine-gfx: 4 ns\ndrm-resident-vram: 1 MiB\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, ok := parse(text); ok && !strings.Contains(text, "drm-client-id") {
			t.Errorf("%q names no client", text)
		}
	})
}

// BenchmarkSearch searches every process of this machine, as the first listing does.
func BenchmarkSearch(b *testing.B) {
	var processes int
	for b.Loop() {
		s := New("/proc")
		s.Processes(gpus)
		processes = len(s.pids)
	}
	b.ReportMetric(float64(processes), "processes")
}
