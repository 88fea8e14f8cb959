package workload

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	pollTimeout = 10 * time.Second
	// resultTTL is how long a feed's last answer stands in for it: long enough for
	// a kubelet to restart, and too short to go on naming a pod that has left.
	resultTTL = 30 * time.Second
)

// pollResult is one answer of a feed.
type pollResult struct {
	allocations []Use
	processes   []ownedProcess
	ended       []Use
	pods        map[podName]podDetails
	// state is Ready if the answer counts. Detail may explain either.
	state  source.State
	detail string
	// findings name the limits that cut the answer.
	findings []source.Finding
}

type poller func(context.Context, []device.Device) pollResult

// feed polls one place that knows of workloads. The engine runs it as a component, so
// that its state shows among the sources.
type feed struct {
	source.Report // guarded by Tracker.mu, as is the rest of this group
	found         pollResult
	updated       time.Time
	findings      []source.Finding
	changed       func() // set while it runs

	// polling is held through a poll, since Refresh polls too.
	polling  sync.Mutex
	tracker  *Tracker
	interval time.Duration
	poll     poller
	wake     chan struct{}
	log      *zap.Logger
}

func (f *feed) Describe() source.Description {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	description := f.Report.Describe()
	description.Findings = f.findings
	return description
}

func (f *feed) Capabilities() source.Capabilities {
	return source.Capabilities{SetDevices: f.SetDevices, Run: f.Run}
}

// SetDevices keeps a lost GPU in the list. Its workloads are still there, and schedulers
// go on counting it when they number the others.
func (f *feed) SetDevices(present []device.Device) {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	devices := slices.Clone(present)
	for _, d := range f.tracker.devices {
		if !device.Contains(present, device.GPU(d.PCI)) && d.Class() != device.ClassNIC {
			devices = append(devices, d)
		}
	}
	f.tracker.devices = slices.SortedFunc(slices.Values(devices), func(a, b device.Device) int { return a.Compare(b.Key) })
	tick.Wake(f.wake)
}

func (f *feed) Run(ctx context.Context, changed func()) {
	f.tracker.mu.Lock()
	f.changed = changed
	f.tracker.mu.Unlock()
	timer := time.NewTimer(f.interval)
	defer timer.Stop()
	for {
		if f.pollOnce(ctx) {
			changed()
		}
		timer.Reset(tick.Until(f.interval))
		select {
		case <-timer.C:
		case <-f.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (f *feed) pollOnce(ctx context.Context) (changed bool) {
	f.polling.Lock()
	defer f.polling.Unlock()
	t := f.tracker
	t.mu.Lock()
	devices := t.devices
	t.mu.Unlock()

	bounded, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	found := f.poll(bounded, devices)
	if ctx.Err() != nil {
		return false
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if found.state == source.Ready {
		sameWorkload := func(a, b Use) bool { return a.Workload == b.Workload }
		if t.pods != nil && !slices.EqualFunc(f.found.allocations, found.allocations, sameWorkload) {
			tick.Wake(t.pods.wake)
		}
		f.found = found
		f.updated = time.Now()
	}
	return f.setStatus(found)
}

// setStatus updates what Describe says, and reports whether that changed. The caller holds Tracker.mu.
func (f *feed) setStatus(found pollResult) (changed bool) {
	if f.Name == processesSource { // the limit is on all feeds together, and this one reports it
		found.findings = append(found.findings, usesFindings(f.tracker.found())...)
	}
	if f.Name == kubeletSource && found.state == source.NotInstalled && !f.updated.IsZero() {
		found.findings = append(found.findings, source.Finding{
			Severity: source.Warning, Code: "kubelet_vanished", Text: "the kubelet has vanished: " + found.detail,
			Fix: "start the kubelet, or restart rdcd if it is gone for good",
		})
	}
	changed = !slices.Equal(f.findings, found.findings)
	f.findings = found.findings
	if f.State == found.state && f.Detail == found.detail {
		return changed
	}
	f.State = found.state
	f.Detail = found.detail
	if f.State == source.InitFailed {
		f.log.Warn("source state", zap.Stringer("state", f.State), zap.String("detail", f.Detail))
	} else {
		f.log.Info("source state", zap.Stringer("state", f.State), zap.String("detail", f.Detail))
	}
	return true
}
