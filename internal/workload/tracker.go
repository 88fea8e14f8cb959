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
	PodsSource      = "pods"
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
	Pods    PodOptions
	Log     *zap.Logger
}

// Tracker joins what its feeds report. Each feed polls on its own, so a slow
// kubelet delays neither the others nor a reader.
type Tracker struct {
	feeds []*feed
	// These are among the feeds. pods is nil unless pods' details are asked for.
	prolog, processes, pods *feed
	podUIDs                 bool

	mu      sync.Mutex
	devices []device.Device
}

// New returns a tracker. It learns nothing until its Components are run.
func New(opts Options) *Tracker {
	t := &Tracker{podUIDs: opts.Pods.UID}
	add := func(name string, interval time.Duration, poll poller) *feed {
		t.feeds = append(t.feeds, &feed{
			tracker: t, interval: interval, poll: poll, wake: make(chan struct{}, 1),
			log: opts.Log.With(zap.String("source", name)), Report: source.Report{Name: name},
		})
		return t.feeds[len(t.feeds)-1]
	}
	k := kubelet{root: opts.HostRoot, socket: opts.KubeletSocket, resolved: resolvedIDs{}}
	add(KubeletSource, 5*time.Second, k.poll)
	t.prolog = add(PrologSource, 2*time.Second, newPrologFiles(opts.HostRoot, opts.MappingDirs).poll)
	t.processes = add(ProcessesSource, 2*time.Second, newProcessScan(opts.HostRoot, opts.Listers).poll)
	if opts.Pods.UID || len(opts.Pods.Labels) > 0 {
		pods := &podFeed{PodOptions: opts.Pods, kubelet: k, uses: t.Uses}
		t.pods = add(PodsSource, 10*time.Second, pods.poll)
	}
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
	found := t.found()
	uses := limitUses(join(found))
	for i := range uses {
		if pod, ok := found.pods[podName{uses[i].Namespace, uses[i].Pod}]; ok {
			uses[i].Details.Labels = pod.labels
			if t.podUIDs {
				uses[i].Details.PodUID = pod.uid
			}
		}
	}
	return uses
}

// Ended returns the allocations whose epilog has run and has not yet reported them,
// with a use for each device. The caller must not modify them.
func (t *Tracker) Ended() []Use {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.prolog.found.ended
}

// Refresh reads the prolog's files, and returns when Uses and Ended show them.
func (t *Tracker) Refresh(ctx context.Context) {
	t.mu.Lock()
	changed := t.prolog.changed
	t.mu.Unlock()
	if changed == nil {
		return // the feed is disabled, or has not started
	}
	if t.prolog.pollOnce(ctx) {
		changed()
	}
	t.processes.wakeUp()
}

// found merges the feeds' current answers. The caller holds mu.
func (t *Tracker) found() (all pollResult) {
	for _, f := range t.feeds {
		if time.Since(f.updated) <= resultTTL {
			all.allocations = append(all.allocations, f.found.allocations...)
			all.processes = append(all.processes, f.found.processes...)
		}
	}
	// The processes that were listed before their job's end have ended with it.
	for _, ended := range t.prolog.found.ended {
		if ended.End.After(t.processes.updated) {
			all.processes = slices.DeleteFunc(all.processes, func(p ownedProcess) bool { return p.owner.JobID == ended.JobID })
		}
	}
	if t.pods != nil {
		all.pods = t.pods.found.pods
		namePods(all.processes, all.pods)
	}
	return all
}

// namePods names the pods of the processes that have only a UID.
func namePods(processes []ownedProcess, pods map[podName]podDetails) {
	names := make(map[string]podName, len(pods))
	for name, pod := range pods {
		names[pod.uid] = name
	}
	for i, p := range processes {
		if name, ok := names[p.podUID]; ok && p.podUID != "" {
			processes[i].owner = Workload{Namespace: name.namespace, Pod: name.name}
		}
	}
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
	ended       []Use
	pods        map[podName]podDetails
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
	f.wakeUp()
}

func (f *feed) wakeUp() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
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
			t.pods.wakeUp()
		}
		f.found = found
		f.updated = time.Now()
	}
	if f.Name == ProcessesSource { // one feed speaks for the joined answers
		found.findings = append(found.findings, usesFindings(t.found())...)
	}
	if f.Name == KubeletSource && found.state == source.NotInstalled && !f.updated.IsZero() {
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
