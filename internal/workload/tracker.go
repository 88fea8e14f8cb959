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

// The names under which the tracker's feeds show among the sources.
const (
	KubeletSource   = "kubelet"
	ProcessesSource = "processes"
	PrologSource    = "prolog"
)

// Options say where to look.
type Options struct {
	HostRoot string
	// KubeletSocket is empty for the usual places under HostRoot.
	KubeletSocket string
	// MappingDirs hold the files that a Slurm prolog writes for other exporters.
	// If there is none, device-metrics-exporter's directory under HostRoot is read.
	MappingDirs []string
	// Listers are asked for their processes, if they answer that call.
	Listers []source.Component
	Log     *zap.Logger
}

// Tracker joins what its feeds report. Each feed polls on its own, so a slow
// kubelet delays neither the others nor a reader.
type Tracker struct {
	feeds []*feed

	mu      sync.Mutex
	devices []device.Device
}

// New returns a tracker. It learns nothing until its Components are run.
func New(opts Options) *Tracker {
	t := &Tracker{}
	add := func(name string, interval time.Duration, poll poller) {
		t.feeds = append(t.feeds, &feed{
			tracker: t, interval: interval, poll: poll, wake: make(chan struct{}, 1),
			log: opts.Log.With(zap.String("source", name)), Report: source.Report{Name: name},
		})
	}
	add(KubeletSource, 5*time.Second, kubelet{root: opts.HostRoot, socket: opts.KubeletSocket}.poll)
	add(PrologSource, 2*time.Second, mappings{root: opts.HostRoot, dirs: opts.MappingDirs}.poll)
	add(ProcessesSource, 2*time.Second, newProcessScan(opts.HostRoot, opts.Listers).poll)
	return t
}

// Components returns the feeds, for the engine to run.
func (t *Tracker) Components() []source.Component {
	sources := make([]source.Component, len(t.feeds))
	for i, f := range t.feeds {
		sources[i] = f
	}
	return sources
}

// Uses returns who holds or uses each device, in device order. It never waits for a feed.
func (t *Tracker) Uses() []Use {
	t.mu.Lock()
	defer t.mu.Unlock()
	return limitUses(join(t.found()))
}

// found merges the feeds' current answers. The caller holds mu.
func (t *Tracker) found() (all pollResult) {
	for _, f := range t.feeds {
		if time.Since(f.updated) <= resultTTL {
			all.allocations = append(all.allocations, f.found.allocations...)
			all.processes = append(all.processes, f.found.processes...)
		}
	}
	return all
}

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
	// state is Ready if the answer counts. Detail may explain either.
	state  source.State
	detail string
	// findings name the limits that cut the answer.
	findings []source.Finding
}

type poller func(context.Context, []device.Device) pollResult

type feed struct {
	source.Report // guarded, as what follows it, by the tracker's lock
	found         pollResult
	updated       time.Time
	findings      []source.Finding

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

func (f *feed) SetDevices(devices []device.Device) {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	f.tracker.devices = slices.SortedFunc(slices.Values(devices), func(a, b device.Device) int { return a.Compare(b.Key) })
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *feed) Run(ctx context.Context, changed func()) {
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
		f.found = found
		f.updated = time.Now()
	}
	if f.Name == ProcessesSource { // one feed speaks for the joined answers
		found.findings = append(found.findings, usesFindings(t.found())...)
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
