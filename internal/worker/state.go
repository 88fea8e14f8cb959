package worker

import (
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/source"
)

// situation is a consistent view of a proxy. It is out of date once news closes.
type situation struct {
	news                       <-chan struct{}
	state                      source.State
	detail                     string
	topology                   uint64
	serving                    *process
	paused, finished, occupied bool
	// wanted is set if a worker should be running, given that it can.
	wanted bool
	// A start is allowed after holdOff, if at all.
	allowed bool
	holdOff time.Duration
	wakes   uint64
}

func (p *Proxy) look() situation {
	p.mu.Lock()
	defer p.mu.Unlock()
	holdOff, allowed := p.holdOff()
	return situation{
		holdOff: holdOff, allowed: allowed, wakes: p.wakes,
		news: p.news, state: p.known.State, detail: p.known.Detail,
		topology: p.topology, serving: p.serving,
		paused: p.paused, finished: p.finished, occupied: p.occupied,
		wanted: !p.spec.HoldsGPUs || len(p.want.watched) > 0,
	}
}

// update makes a change under the lock, and tells everyone who waits for one.
func (p *Proxy) update(change func()) {
	p.mu.Lock()
	change()
	close(p.news)
	p.news = make(chan struct{})

	before, after := p.shown, p.known
	if p.paused && !slices.Contains(idleStates, after.State) {
		after.State, after.Detail = source.Paused, "released its GPUs on request"
	} else if after.State == source.Starting {
		after.Detail = p.deferral()
	}
	p.shown = after
	logChange(p.log, before, after)
	changed := p.changed
	p.mu.Unlock()

	if !sameDescription(before, after) {
		changed()
	}
}

// idleStates are those that a pause does not hide: there is nothing to resume.
var idleStates = []source.State{source.NotInstalled, source.NotLoadable, source.NoEntryPoint, source.Disabled}

var troubleStates = []source.State{source.NotLoadable, source.NoEntryPoint, source.InitFailed, source.Restarting}

// logChange logs a state once, however often a retry finds it again.
func logChange(log *zap.Logger, before, after source.Description) {
	if before.State == after.State && before.Detail == after.Detail || after.State == source.Starting && after.Detail == "" {
		return
	}
	level := zapcore.InfoLevel
	if slices.Contains(troubleStates, after.State) {
		level = zapcore.WarnLevel
	}
	fields := []zap.Field{zap.Stringer("state", after.State)}
	if after.Detail != "" {
		fields = append(fields, zap.String("detail", after.Detail))
	}
	log.Log(level, "source state", fields...)
}

func sameDescription(a, b source.Description) bool {
	return a.State == b.State && a.Detail == b.Detail && a.Vendor == b.Vendor &&
		a.Restarts == b.Restarts && a.PID == b.PID &&
		slices.Equal(a.Fields, b.Fields) && slices.Equal(a.Devices, b.Devices) && slices.Equal(a.Findings, b.Findings) &&
		slices.EqualFunc(a.Libraries, b.Libraries, source.Library.Equal)
}

// learn takes in a worker's description. The caller holds the lock.
func (p *Proxy) learn(d source.Description) {
	p.known.State, p.known.Detail, p.known.Findings = d.State, d.Detail, d.Findings
	p.learnOffer(d)
}

// learnOffer keeps the last known fields and devices through a failure, so
// that their values are absent with a reason instead of unheard of.
func (p *Proxy) learnOffer(d source.Description) {
	if d.State == source.Ready || len(d.Fields)+len(d.Devices) > 0 {
		p.known.Vendor, p.known.Fields, p.known.Devices = d.Vendor, d.Fields, d.Devices
		p.known.Dear = d.Dear
	}
	if len(d.Libraries) > 0 {
		p.known.Libraries = d.Libraries
	}
}
