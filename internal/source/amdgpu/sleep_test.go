package amdgpu

import (
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

// watchReads returns a function that says whether any of some files has been read since.
func watchReads(t testing.TB, g *amdgputest.GPU, names ...string) func() bool {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	for _, name := range names {
		if _, err := unix.InotifyAddWatch(fd, g.Path(name), unix.IN_ACCESS); err != nil {
			t.Fatal(err)
		}
	}
	return func() bool {
		_, err := unix.Read(fd, make([]byte, 4096))
		return !errors.Is(err, unix.EAGAIN)
	}
}

func TestASleepingGPUIsNotTouched(t *testing.T) {
	waking := []string{"gpu_metrics", "pp_dpm_sclk", "current_link_speed", "max_link_width", "pcie_bw", "pcie_replay_count", "ras/umc_err_count"}
	for _, status := range []string{"suspended", "suspending", "resuming"} {
		onFakeClock(t, func(t *testing.T, r *fixture) {
			g := r.AddGPU(slot, radeon, files{"power/runtime_status": status + "\n", hw + "power/runtime_status": "unsupported\n"})
			for _, name := range waking {
				g.Write(name, "1\n")
			}
			touched := watchReads(t, g, slices.Concat(waking, []string{"gpu_busy_percent", hw + "temp1_input", hw + "power1_average"})...)
			r.start()
			_, _ = r.Read(t.Context(), r.everything(field.ByName), nil)
			rescan()
			r.expect(g.Key(), values{field.Power: source.Suspended, field.ECCCorrectable: source.Suspended, field.MemoryUsed: 16777216})
			if touched() || !r.Describe().Devices[0].Suspended {
				t.Errorf("a GPU that is %s was read, or is not marked", status)
			}

			g.Rewrite("power/runtime_status", "active\n")
			r.expect(g.Key(), values{field.Power: 9_000_000})
			rescan()
			if !touched() || r.Describe().Devices[0].Suspended {
				t.Error("an active GPU was not read, or is still marked")
			}
		})
	}
}

func TestOnlyTheFilesOfAskedFieldsAreRead(t *testing.T) {
	withGPU(t, []files{mi300x, {"pcie_bw": "1 2 256", "xgmi_error": "0"}}, func(r *fixture, g *amdgputest.GPU) {
		unrequested, slow, clearing := watchReads(r.t, g, hw+"temp2_input", "gpu_busy_percent"), watchReads(r.t, g, "pcie_bw"), watchReads(r.t, g, "xgmi_error")
		r.get(g.Key(), field.Power)
		if unrequested() {
			t.Error("power alone read other sensors")
		}
		_, _ = r.Read(r.t.Context(), r.everything(field.Extra), nil)
		if slow() {
			t.Error("pcie_bw was read without being named")
		}
		_, _ = r.Read(r.t.Context(), r.everything(field.ByName), nil)
		if !slow() || clearing() {
			t.Error("naming every field did not read pcie_bw, or read xgmi_error")
		}
	})
}

// quietSeconds polls power for a while, and returns the seconds in which it was absent.
func quietSeconds(r *fixture, g *amdgputest.GPU, every, duration time.Duration) (absent []int) {
	for at := time.Duration(0); at < duration; at += every {
		if r.get(g.Key(), field.Power) == quiet {
			absent = append(absent, int(at.Seconds()))
		}
		time.Sleep(every)
	}
	return absent
}

func TestAnIdleGPUGetsOneQuietPeriodAndThenABackoff(t *testing.T) {
	withGPU(t, []files{radeon}, func(r *fixture, g *amdgputest.GPU) {
		if got, want := quietSeconds(r, g, 5*time.Second, 70*time.Minute), []int{120, 125, 3840, 3845}; !slices.Equal(got, want) {
			t.Errorf("was quiet at %v s, want %v", got, want)
		}
		g.Rewrite("power/runtime_status", "suspended\n")
		r.expect(g.Key(), values{field.Power: source.Suspended})
		g.Rewrite("power/runtime_status", "active\n")
		if got, want := quietSeconds(r, g, 5*time.Second, 3*time.Minute), []int{120, 125}; !slices.Equal(got, want) {
			t.Errorf("after a sleep it was quiet at %v s, want %v", got, want)
		}
	})
}

func TestNoQuietPeriodIsTakenThatCannotHelp(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		every time.Duration
	}{
		"busy":            {files{"gpu_busy_percent": "3"}, time.Second},
		"kept on":         {files{"power/control": "on"}, time.Second},
		"never suspends":  {files{"power/autosuspend_delay_ms": "-1"}, time.Second},
		"no runtime PM":   {files{"power/runtime_status": "unsupported"}, time.Second},
		"polled too slow": {nil, 30 * time.Second},
	} {
		withGPU(t, []files{radeon, c.files}, func(r *fixture, g *amdgputest.GPU) {
			if got := quietSeconds(r, g, c.every, 3*time.Minute); got != nil {
				t.Errorf("%s: was quiet at %v s", name, got)
			}
		})
	}
}
