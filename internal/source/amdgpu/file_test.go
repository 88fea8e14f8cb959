package amdgpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/sysfs"
	"github.com/rdcd/rdcd/internal/testenv"
)

// settle reads until the tree's timestamps are old enough to be trusted.
func (r *fixture) settle() {
	time.Sleep(100 * time.Millisecond)
	_, _ = r.Read(r.t.Context(), r.everything(field.Extra), nil)
}

func TestChangesToPlainFilesShowInTheNextPass(t *testing.T) {
	r := newFixture(t)
	g := r.AddGPU(slot, radeon)
	r.start()
	const name = hw + "power1_average"
	for _, c := range []struct {
		change func()
		want   any
	}{
		{func() { g.Rewrite(name, "1000000") }, 1_000_000},
		{func() { g.Write(name, "2000000") }, 2_000_000},
		{func() { g.Delete(name) }, none},
		{func() { g.Write(name, "3000000") }, 3_000_000},
		{func() { g.Delete("hwmon") }, none},
		{func() { g.Write("hwmon/hwmon7/power1_input", "4000000") }, 4_000_000},
		{func() { g.Write("gpu_metrics", table(1, 3, members{gm.AveragePower: {5}})) }, 5_000_000},
	} {
		r.settle()
		c.change()
		r.expect(g.Key(), values{field.Power: c.want})
	}
}

func TestTheDriversErrorsHaveTheirOwnReasons(t *testing.T) {
	r := &reader{absences: map[string]cachedAbsence{}}
	for errno, want := range map[unix.Errno]source.Reason{
		unix.EPERM: source.Busy, unix.EBUSY: source.Busy, unix.EINVAL: none, unix.EOPNOTSUPP: none, unix.ENODATA: none,
		unix.EACCES: source.Denied, unix.ENODEV: source.Lost, unix.ETIME: source.Failed,
	} {
		if v := r.number(&sysfs.File{Name: "x", Errno: errno}, anyCount); v.Present() || v.Reason() != want {
			t.Errorf("%v gives %q, want %v", errno, v, want)
		}
	}
}

func TestAGPUInResetIsNotReadFromAWorseSource(t *testing.T) {
	fixed := func(v source.Value) reading { return func(*reader) source.Value { return v } }
	busy, failed, one := source.Absent(source.Busy, ""), source.Absent(source.Failed, ""), source.Int(1)
	if got := first(fixed(notInTable), fixed(busy), fixed(one))(nil); got != busy {
		t.Errorf("after a busy file: %v", got)
	}
	if got := first(fixed(failed), fixed(one))(nil); got != one {
		t.Errorf("after a failed file: %v", got)
	}
}

func TestAFailingFileIsLoggedOnceAndTriedAgain(t *testing.T) {
	withGPU(t, []files{mi300x, {"mem_busy_percent/a directory": ""}}, func(r *fixture, g *amdgputest.GPU) {
		for range 5 {
			r.expect(g.Key(), values{field.MemoryActivity: source.Failed, field.Power: 140_000_000})
			rescan()
		}
		g.Delete("mem_busy_percent")
		g.Write("mem_busy_percent", "7")
		r.expect(g.Key(), values{field.MemoryActivity: 7})
		if r.logs.Len() != 1 {
			t.Errorf("logged %v, want one line", r.logs.All())
		}
	})
}

func openFilesBelow(root string) (open []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if info, err := os.Lstat(link); err != nil || info.Mode()&0o200 != 0 {
			continue // closed meanwhile, or the test's own end of a pipe
		}
		if target, _ := os.Readlink(link); strings.HasPrefix(target, root) {
			open = append(open, target)
		}
	}
	return open
}

func TestABlockedFileDelaysOnlyItsQueueAndNotShutdown(t *testing.T) {
	testenv.Slow(t)
	r := newFixture(t)
	stuck, mute := r.AddGPU("0000:01:00.0", mi300x), r.AddGPU("0000:02:00.0", mi300x)
	stuck.Block("pcie_bw")
	mute.Block("vbios_version")
	r.start()
	if d := r.Describe().Devices; len(d) != 2 || d[1].Problem == "" {
		t.Errorf("devices are %+v, want the second one marked", d)
	}

	slow := source.Pair{Device: stuck.Key(), Field: field.PCIeTx}
	seen := map[source.Queue]bool{}
	for _, p := range []source.Pair{slow, {Device: stuck.Key(), Field: field.Power}, {Device: stuck.Key(), Field: field.ECCCorrectable}, {Device: mute.Key(), Field: field.Power}} {
		seen[r.Describe().Queues.Of(p)] = true
	}
	if len(seen) != 4 {
		t.Errorf("queues are shared: %v", seen)
	}
	result := make(chan []source.Sample)
	go func() {
		samples, _ := r.Read(context.WithoutCancel(t.Context()), []source.Pair{slow}, nil)
		result <- samples
	}()
	isReading := func() bool {
		mu := &r.found.Load().gpus[stuck.Address].readers[pcieQueue].mu
		if !mu.TryLock() {
			return true
		}
		mu.Unlock()
		return false
	}
	r.AddGPU("0000:03:00.0", radeon)
	testenv.Eventually(t, func() error {
		if len(r.keys()) != 3 || !isReading() {
			return errors.New("the new GPU is not found, or the slow read has not begun")
		}
		return nil
	})
	r.expect(stuck.Key(), values{field.Power: 140_000_000})
	r.expect(mute.Key(), values{field.Power: 140_000_000})

	r.stop()
	stuck.Write("pcie_bw", "1 2 256")
	mute.Delete("vbios_version")
	if samples := <-result; len(samples) != 1 {
		t.Errorf("the slow read gave %v", samples)
	}
	testenv.Eventually(t, func() error {
		if open := openFilesBelow(r.Root); open != nil {
			return fmt.Errorf("still open: %v", open)
		}
		return nil
	})
}

// fullMI300X is a GPU in CPX with a table and error counts.
func fullMI300X(r *fixture, address string) {
	r.AddGPU(address, mi300x, files{
		"ras/umc_err_count": "ue: 0\nce: 1\nde: 0\n", "ras/gfx_err_count": "ue: 0\nce: 0\n", "ras/gpu_vram_bad_pages": "0x1 : 0x1000 : R\n",
		"pp_dpm_sclk": "0: 500Mhz\n1: 2100Mhz *\n", "mem_busy_percent": "junk",
		"gpu_metrics": table(1, 8, members{
			gm.CurrentPower: {700}, gm.TempHotspot: {70}, gm.TempMem: {60}, gm.GfxActivity: {90}, gm.Energy: {1 << 40}, gm.Ticks: {99},
			gm.PPTResidency: {9}, gm.GfxClock: {1, 2, 3, 4, 5, 6, 7, 8}, gm.GfxBusy: {50}, gm.BelowLimitPower: {5},
		}),
	}).Repartition("CPX")
}

func TestASteadyPassAllocatesNothing(t *testing.T) {
	r := newFixture(t)
	fullMI300X(r, slot)
	r.AddGPU("0000:0d:00.0", radeon)
	r.start()
	r.settle()
	pairs := r.everything(field.ByName)
	dst := make([]source.Sample, 0, len(pairs))
	// Scans allocate meanwhile, and the more so on a slow machine, so one clean try is enough.
	testenv.Eventually(t, func() error {
		if n := testing.AllocsPerRun(200, func() { _, _ = r.Read(t.Context(), pairs, dst) }); n != 0 {
			return fmt.Errorf("%v allocations in a pass", n)
		}
		return nil
	})
}

func BenchmarkDefaultFieldsOfEightGPUs(b *testing.B) {
	r := newFixture(b)
	for bus := range 8 {
		fullMI300X(r, fmt.Sprintf("0000:%02x:00.0", bus+1))
	}
	r.start()
	r.settle()
	pairs := r.everything(field.Default)
	dst := make([]source.Sample, 0, len(pairs))
	b.ReportAllocs()
	for b.Loop() {
		_, _ = r.Read(b.Context(), pairs, dst)
	}
	b.ReportMetric(float64(len(pairs)), "pairs")
}

func TestATruncatedTextIsNoReading(t *testing.T) {
	for id, f := range map[field.ID]struct{ name, text string }{
		field.Power:          {hw + "power1_input", "140000000\n"},
		field.Utilization:    {"gpu_busy_percent", "100\n"},
		field.ECCCorrectable: {"ras/umc_err_count", "ue: 0\nce: 1234\n"},
	} {
		withGPU(t, []files{mi300x}, func(r *fixture, g *amdgputest.GPU) {
			for length := range len(f.text) - 1 {
				g.Write(f.name, f.text)
				r.get(g.Key(), id)
				g.WriteRaw(f.name, f.text[:length])
				if v := r.get(g.Key(), id); v.Present() {
					t.Errorf("%q in %s gave %v", f.text[:length], f.name, v)
				}
			}
			g.WriteRaw(f.name, strings.TrimSpace(f.text))
			if !r.get(g.Key(), id).Present() {
				t.Errorf("%s gave nothing for want of a newline", f.name)
			}
		})
	}
}

func TestAnErrorTotalIsAbsentWhileOneOfItsBlocksIsGone(t *testing.T) {
	const memory = "ue: 1\nce: 20\n"
	withGPU(t, []files{mi300x, {"ras/umc_err_count": memory, "ras/gfx_err_count": "ue: 2\nce: 5\n"}}, func(r *fixture, g *amdgputest.GPU) {
		whole := values{field.ECCCorrectable: 25, field.ECCUncorrectable: 3}
		r.expect(g.Key(), whole)
		g.Delete("ras/umc_err_count")
		r.expect(g.Key(), values{field.ECCCorrectable: source.Invalid, field.ECCUncorrectable: source.Invalid})
		g.Write("ras/umc_err_count", memory)
		r.expect(g.Key(), whole)
	})
}
