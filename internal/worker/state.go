package worker

import (
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/source"
)

// snapshot is a consistent view of a proxy. It is out of date once updated closes.
type snapshot struct {
	updated                   <-chan struct{}
	state                     source.State
	detail                    string
	topology, rescans         uint64
	serving                   *process
	paused, finished, running bool
	wanted                    bool
	probe                     probeState
	// stuck, unless it is nil, is closed once a worker that hung has left the kernel.
	stuck <-chan struct{}
	// If start is set, a worker should start after delay.
	start bool
	delay time.Duration
}

func (p *Proxy) snapshot() snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	delay, start := p.startDelay()
	return snapshot{
		updated: p.updated, state: p.known.State, detail: p.known.Detail,
		topology: p.topology, rescans: p.rescans, serving: p.serving,
		paused: p.paused, finished: p.finished, running: p.running,
		wanted: p.wanted(), probe: p.probe, stuck: p.hangs.stuck(), start: start, delay: delay,
	}
}

// update makes a change under the lock, and wakes everyone who waits for one.
func (p *Proxy) update(change func()) {
	p.mu.Lock()
	change()
	close(p.updated)
	p.updated = make(chan struct{})

	before, after := p.shown, p.describe()
	p.shown = after
	logChange(p.log, before, after)
	changed := p.changed
	p.mu.Unlock()

	if !before.Equal(after) {
		changed()
	}
}

// describe puts a pause or a deferred start on top of what the worker said. The
// caller holds the lock.
func (p *Proxy) describe() source.Description {
	d := p.hangs.describe(p.known)
	if slices.Contains(unusableStates, d.State) || p.spec.Probe && !p.probe.outdated {
		return d
	}
	detailIfPaused := "released its GPUs on request"
	if p.spec.Probe {
		d.State = source.Starting
		d.Findings = nil
		detailIfPaused = "not asked while the daemon is paused"
	}
	if p.paused {
		d.State = source.Paused
		d.Detail = detailIfPaused
	} else if d.State == source.Starting {
		d.Detail = p.whyDeferred()
	}
	return d
}

// unusableStates are still shown during a pause, since there is nothing to resume.
var unusableStates = []source.State{source.NotInstalled, source.NotLoadable, source.NoEntryPoint, source.Disabled}

var failureStates = []source.State{source.NotLoadable, source.NoEntryPoint, source.InitFailed, source.Restarting}

// logChange logs a state once, however often a retry finds it again.
func logChange(log *zap.Logger, before, after source.Description) {
	if before.State == after.State && before.Detail == after.Detail || after.State == source.Starting && after.Detail == "" {
		return
	}
	level := zapcore.InfoLevel
	if slices.Contains(failureStates, after.State) {
		level = zapcore.WarnLevel
	}
	fields := []zap.Field{zap.Stringer("state", after.State)}
	if after.Detail != "" {
		fields = append(fields, zap.String("detail", after.Detail))
	}
	log.Log(level, "source state", fields...)
}

// record takes in what a worker announced. The last known fields, devices and calls
// are kept through a failure, so that their values are absent with a reason and not
// merely unknown. The caller holds the lock.
func (p *Proxy) record(a announcement) {
	if a.State == source.Ready || len(a.Fields)+len(a.Devices) > 0 {
		p.known.Vendor = a.Vendor
		p.known.Fields = a.Fields
		p.known.MinIntervals = a.MinIntervals
		p.known.Queues = a.Queues
		p.known.Events = a.Events
		p.known.Devices = a.Devices
		p.calls = p.forwarders(a.Calls)
	}
	if len(a.Libraries) > 0 {
		p.known.Libraries = a.Libraries
	}
	p.known.State = a.State
	p.known.Detail = a.Detail
	p.known.Findings = a.Findings
}
