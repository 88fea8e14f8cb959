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
	kubeletSource   = "kubelet"
	processesSource = "processes"
	prologSource    = "prolog"
	podsSource      = "pods"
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
		f := &feed{
			tracker: t, interval: interval, poll: poll, wake: make(chan struct{}, 1),
			log: opts.Log.With(zap.String("source", name)), Report: source.Report{Name: name},
		}
		t.feeds = append(t.feeds, f)
		return f
	}
	k := kubelet{root: opts.HostRoot, socket: opts.KubeletSocket, resolved: resolvedIDs{}}
	add(kubeletSource, 5*time.Second, k.poll)
	t.prolog = add(prologSource, 2*time.Second, newPrologFiles(opts.HostRoot, opts.MappingDirs).poll)
	t.processes = add(processesSource, 2*time.Second, newProcessScan(opts.HostRoot, opts.Listers).poll)
	if opts.Pods.UID || len(opts.Pods.Labels) > 0 {
		pods := &podFeed{PodOptions: opts.Pods, kubelet: k, uses: t.Uses}
		t.pods = add(podsSource, 10*time.Second, pods.poll)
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
	tick.Wake(t.processes.wake)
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
