package web

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/topology"
	"github.com/rdcd/rdcd/internal/workload"
)

// fixture is a page over one GPU, allocated to a notebook pod.
type fixture struct {
	*testing.T
	*Page
	src    *sourcetest.Fake
	report *health.Report
}

var loadPair = sourcetest.Pair(0, field.Utilization)

func withPage(t *testing.T, interval time.Duration, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		r := &fixture{T: t, src: sourcetest.New("fake", 1, watchedFields...), report: &health.Report{}}
		engine := telemetry.New(telemetry.Options{}, r.src)
		uses := []workload.Use{{Device: sourcetest.GPU(0), Workload: workload.Workload{Namespace: "ml", Pod: "notebook"}, Allocated: true}}
		var err error
		opts := Options{Engine: engine, Health: func() *health.Report { return r.report }, Workloads: func() []workload.Use { return uses }}
		opts.Incidents = func() []*health.Incident { return nil }
		opts.LastTest = func(*device.Slot) (diag.Result, bool) { return diag.Result{}, false }
		opts.NICs = func() []topology.NIC { return nil }
		opts.Findings = func() []source.Finding { return nil }
		if r.Page, err = New(opts, "n1", interval); err != nil {
			t.Fatal(err)
		}
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		running.Go(func() { engine.Run(ctx) })
		test(r)
	})
}

// after returns the page some time from now.
func (r *fixture) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	response := httptest.NewRecorder()
	r.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code != http.StatusOK {
		r.Fatal(response.Body)
	}
	return response.Body.String()
}

func (r *fixture) expect(page string, texts ...string) {
	r.Helper()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			r.Errorf("the page lacks %q", text)
		}
	}
}

func TestSamplingFollowsTheIntervalAndNotTheViewers(t *testing.T) {
	withPage(t, 10*time.Millisecond, func(r *fixture) {
		for _, c := range []struct {
			interval time.Duration
			reads    int
		}{{10 * time.Millisecond, 60}, {10 * time.Second, 6}} {
			if err := r.configure("n1", c.interval); err != nil {
				r.Fatal(err)
			}
			r.after(time.Minute)
			before := r.src.Reads(loadPair)
			for range 120 {
				r.after(cacheTime)
			}
			if got := r.src.Reads(loadPair) - before; got != c.reads {
				r.Errorf("at %v: %d reads in a minute, want %d", c.interval, got, c.reads)
			}
		}
		if runs := r.trace(&r.watch.Latest(nil)[0], time.Time{}).runs; len(runs) != 1 || time.Since(runs[0][0].at) < 3*time.Minute {
			r.Errorf("a new interval broke the history: %v", runs)
		}
	})
}

func TestABlockedSourceShowsAsStaleAndLeavesAGap(t *testing.T) {
	withPage(t, time.Second, func(r *fixture) {
		r.after(10 * time.Second)
		release := make(chan struct{})
		r.src.BeforeRead(func(context.Context, []source.Pair) error { <-release; return nil })
		r.expect(r.after(20*time.Second), `<i class="absent">stale</i>`)
		close(release)
		r.expect(r.after(time.Minute), "h0M")
	})
}

func TestAHolderIsIdleOnlyAfterAQuietSpellThatWasSeen(t *testing.T) {
	withPage(t, time.Second, func(r *fixture) {
		for _, c := range []struct {
			load source.Value
			wait time.Duration
			idle bool
		}{
			{source.Int(0), idleSpan / 2, false},
			{source.Int(90), 10 * time.Second, false},
			{source.Int(0), idleSpan / 2, false},
			{source.Int(0), idleSpan, true},
			{source.Absent(source.Denied, ""), 2 * idleSpan, false},
			{source.Int(0), idleSpan / 2, false},
		} {
			r.src.Set(loadPair, c.load)
			if got := strings.Contains(r.after(c.wait), "allocated but idle"); got != c.idle {
				r.Errorf("after %v at %v: idle is %t", c.wait, c.load, got)
			}
		}
	})
}

func TestFaultsWithoutADeviceAndEventsAreShownAsText(t *testing.T) {
	withPage(t, time.Second, func(r *fixture) {
		driverless := sourcetest.GPU(5).PCI
		r.report = &health.Report{
			Status: health.Fail, Faults: []health.Fault{{Rule: "missing_gpus", Severity: health.Fail, Evidence: "2 of 8"}},
			GPUs: []health.GPU{
				{PCI: sourcetest.GPU(0).PCI, Faults: []health.Fault{{Rule: "pcie_narrow", Severity: health.Warn, Acknowledged: true}}},
				{PCI: driverless, Status: health.Fail, Faults: []health.Fault{{Rule: "no_driver", Severity: health.Fail, Action: "see <dmesg>"}}},
				{PCI: sourcetest.GPU(6).PCI, Status: health.Unknown, Excused: true, Reason: "bound to vfio-pci"},
			},
		}
		r.after(10 * time.Second)
		r.opts.Engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.Xid, Code: 31, Message: "<b>python"})
		r.expect(r.after(5*time.Second), "1 GPU failing, 1 excused, 1 with an acknowledged fault", "2 of 8", driverless.String(), "see &lt;dmesg&gt;",
			"bound to vfio-pci", "badge acknowledged", "xid 31", "&lt;b&gt;python", "5 s ago")
	})
}
