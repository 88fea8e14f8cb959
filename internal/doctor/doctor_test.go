package doctor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/worker"
)

var testVendors = []Vendor{{Name: device.AMD, CheckedNode: "/dev/kfd", ProfilerNeedsPerfmon: true, Compiler: "comgr"}}

func examine(t *testing.T, o Options, sources ...source.Component) *Report {
	t.Helper()
	o.HostRoot, o.Sources = t.TempDir(), sources
	o.Vendors = testVendors
	result, err := Examine(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return result.Report
}

func (r *Report) has(code string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Code == code })
}

func TestEachFieldIsTimedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		costs := map[field.ID]time.Duration{field.Power: 3 * time.Millisecond, field.Temperature: 40 * time.Millisecond}
		fake := sourcetest.New("fake", 2, field.Power, field.Temperature)
		fake.BeforeRead(func(_ context.Context, pairs []source.Pair) error {
			for _, pair := range pairs {
				time.Sleep(costs[pair.Field])
			}
			return nil
		})
		r := examine(t, Options{}, fake)
		for _, c := range r.Costs {
			if c.Seconds != costs[field.ID(c.ID)].Seconds() {
				t.Errorf("got %+v", c)
			}
		}
		if want := "slowest RDC_FI_GPU_TEMP 40ms, RDC_FI_POWER_USAGE 3ms\n"; len(r.Costs) != 2 || !r.Monitorable || !strings.Contains(r.Text(), want) {
			t.Errorf("want %q in\n%s", want, r.Text())
		}
	})
}

func TestFieldsThatDisturbAreReadOnlyIfActive(t *testing.T) {
	for active, want := range map[bool]int{false: 0, true: 1} {
		fake := sourcetest.New("fake", 1, field.Power, field.ActiveWaves, field.CommandProcessor[0], field.PCIeTx)
		r := examine(t, Options{Active: active}, fake)
		for _, id := range []field.ID{field.ActiveWaves, field.CommandProcessor[0], field.PCIeTx} {
			if got := fake.Reads(sourcetest.Pair(0, id)); got != want || r.has(codeProfilerSample) != active {
				t.Errorf("active %v: %s was read %d times\n%s", active, id, got, r.Text())
			}
		}
	}
}

// mute is a worker that never learns its state.
type mute struct {
	source.Report
	ended chan struct{}
}

func (m mute) Run(ctx context.Context, _ func()) { <-ctx.Done(); close(m.ended) }

func (m mute) Capabilities() source.Capabilities {
	return source.Capabilities{Run: m.Run, Worker: worker.New(worker.Spec{Vendor: device.AMD}, zap.NewNop())}
}

func TestAVerdictComesWhateverHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		fake := sourcetest.New("fake", 2, field.Power)
		fake.BeforeRead(func(_ context.Context, pairs []source.Pair) error {
			if pairs[0].Device == sourcetest.GPU(0) {
				<-release // as in the kernel, no context ends it
			}
			return nil
		})
		began := time.Now()
		r := examine(t, Options{}, fake, mute{source.Report{Name: "mute"}, make(chan struct{})})
		if took := time.Since(began); took != startTimeout+readTimeout || r.Monitorable || !r.has(codeGPUHangs) || !r.has("init_failed") {
			t.Errorf("after %v:\n%s", took, r.Text())
		}
		if len(r.Costs) != 1 || r.Costs[0].Device != sourcetest.GPU(1).String() {
			t.Errorf("the sound GPU was not timed: %+v", r.Costs)
		}
	})
}

func TestAPauseFileThatAppearsEndsTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pause, began := filepath.Join(t.TempDir(), "pause"), time.Now()
		time.AfterFunc(time.Second, func() { _ = os.WriteFile(pause, nil, 0o644) })
		worker := mute{source.Report{Name: "mute"}, make(chan struct{})}
		r := examine(t, Options{PauseFile: pause}, sourcetest.New("fake", 1, field.Power), worker)
		<-worker.ended
		if time.Since(began) > time.Second+pausePoll || !r.Monitorable || !r.has(codePaused) || r.Sources[1].State != "paused" {
			t.Errorf("after %v:\n%s", time.Since(began), r.Text())
		}
	})
}

func TestDeviceTextStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\nFAULT\u009b\u202e%s%d"
	fake := sourcetest.New("fake", 1, field.Power)
	fake.Change(func(d *source.Description) {
		d.Devices[0].Name, d.Devices[0].Problem = hostile, hostile
		d.Libraries = []source.Library{{Name: "lib", State: source.NotLoadable, Path: hostile, Detail: hostile}}
	})
	r := examine(t, Options{}, fake)
	if text := r.Text(); strings.ContainsAny(text+r.JSON(), "\x1b\u009b\u202e") || strings.Count(text, `a\x1b[2J\nFAULT\u009b\u202e%s%d`) != 4 {
		t.Errorf("%q", text)
	}
}

func TestDeniedNodesAndAMissingCapabilityHaveTheirFixes(t *testing.T) {
	e := &examination{Options: Options{Vendors: testVendors}, descriptions: []source.Description{
		{Name: "profiler", State: source.Ready, Vendor: device.AMD, Fields: []field.ID{field.ActiveWaves}},
	}}
	a := &Access{UID: 1000, Groups: []int{1000}, Nodes: []DeviceNode{
		{Path: "/dev/dri/renderD128", Mode: "0660", GID: 109, Group: "render", Denied: "permission denied"},
		{Path: "/dev/dri/renderD129", Mode: "0660", GID: 109, Group: "render", Denied: "permission denied"},
	}}
	got := e.checkAccess(a)
	if len(got) != 2 || got[0].Fix != "add rdcd's user to group 109 (render)" || got[1].Code != codeNoPerfmon {
		t.Errorf("got %+v", got)
	}
	if got := a.nodesLine(); got != "2 of /dev/dri/renderD* DENIED: mode 0660, group 109 (render)" {
		t.Errorf("got %q", got)
	}
	a.Groups, a.Capabilities = []int{109}, []string{capPerfmon}
	if got := e.checkAccess(a); len(got) != 1 || !strings.Contains(got[0].Fix, "container") {
		t.Errorf("a member of the group got %+v", got)
	}
}

func TestTheCompilerIsJudgedByEachArchitecture(t *testing.T) {
	fake := sourcetest.New("fake", 2, field.Power)
	fake.Change(func(d *source.Description) {
		d.Devices[0].Architecture, d.Devices[1].Architecture = "gfx90a", "gfx942"
		d.Libraries = []source.Library{{Name: "comgr", State: source.Ready, Facts: []source.Fact{{Name: "isas", Value: "gfx908,gfx90a"}}}}
	})
	if text := examine(t, Options{}, fake).Text(); !strings.Contains(text, "supports gfx90a") || !strings.Contains(text, "no target for gfx942") {
		t.Error(text)
	}
}
