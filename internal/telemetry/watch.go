package telemetry

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
)

// Limits on watches.
const (
	MinInterval     = 10 * time.Millisecond
	MaxInterval     = 24 * time.Hour
	DefaultInterval = time.Second
	MaxKeepAge      = 7 * 24 * time.Hour
)

// Spec says what to watch.
type Spec struct {
	// Devices is empty for all GPUs and partitions, including those that appear later.
	Devices []device.Key
	Fields  []field.ID
	// Interval is DefaultInterval if zero, and then Relaxed is implied.
	Interval time.Duration
	// Relaxed lets each slow field keep its own, longer, default interval.
	Relaxed bool
	// History is kept within both KeepAge and KeepCount. A zero sets no limit of
	// its own; if both are zero, only the latest value is kept.
	KeepAge   time.Duration
	KeepCount int
	// Window is the span of the summaries of windowed fields; zero for none.
	Window time.Duration
	// Observe, if set, gets each reading at the watch's interval. It runs with
	// the engine locked: it must be quick, and must not call the engine.
	Observe func(Reading)
	// Passive is for a watch that is read once. It takes whatever interval others have set.
	Passive bool
	// Snapshots says that the owner copies every reading in each interval, and so pays for that.
	Snapshots bool

	// Owner is whose quotas the watch counts against. The zero value is the daemon,
	// whose watches are never refused.
	Owner limit.Caller
	// Origin says how the owner asked for the watch, for Engine.Watches.
	Origin string
	// OnEnd, if set, tells the owner that Engine.EndWatch is ending the watch. An error keeps the watch.
	OnEnd func() error
}

// Watch keeps pairs sampled until it is closed.
type Watch struct {
	engine       *Engine
	spec         Spec
	fields       []*field.Field
	retention    retention
	number       uint64
	started      time.Duration
	cost         cost
	leaseID      string   // of a leased watch
	links        []*link  // by device, then by field
	pairs        int      // len(links), known before they are made
	backlog      *backlog // of a subscription
	firstSamples chan struct{}
}

// Watch starts to sample what spec names. The caller closes the result.
func (e *Engine) Watch(spec Spec) (*Watch, error) {
	return e.open(spec, nil, func(*Watch) {})
}

// open starts a watch, with a backlog if it is a subscription. It calls admitted
// before the watch gets its first reading.
func (e *Engine) open(spec Spec, queued *backlog, admitted func(*Watch)) (*Watch, error) {
	w, err := newWatch(e, spec)
	if err != nil {
		return nil, err
	}
	w.backlog = queued
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.admit(w); err != nil {
		return nil, err
	}
	e.lastWatch++
	w.number = e.lastWatch
	w.started = e.clock.now()
	admitted(w)
	e.watches[w] = struct{}{}
	e.relink(w)
	return w, nil
}

func newWatch(e *Engine, spec Spec) (*Watch, error) {
	switch {
	case len(spec.Fields) == 0:
		return nil, fmt.Errorf("%w: name at least one field", ErrInvalid)
	case spec.Interval != 0 && (spec.Interval < MinInterval || spec.Interval > MaxInterval):
		return nil, fmt.Errorf("%w: the interval is %v; it must be from %v to %v", ErrInvalid, spec.Interval, MinInterval, MaxInterval)
	case spec.KeepAge < 0 || spec.KeepAge > MaxKeepAge:
		return nil, fmt.Errorf("%w: the keep age is %v; it must be from 0 to %v", ErrInvalid, spec.KeepAge, MaxKeepAge)
	case spec.KeepCount < 0 || spec.Window < 0:
		return nil, fmt.Errorf("%w: the keep count and the window cannot be negative", ErrInvalid)
	}
	if spec.Interval == 0 {
		spec.Interval = DefaultInterval
		spec.Relaxed = true
	}
	spec.Devices = distinct(spec.Devices)
	spec.Fields = distinct(spec.Fields)
	w := &Watch{engine: e, spec: spec, retention: newRetention(spec.KeepAge, spec.KeepCount)}
	for _, id := range spec.Fields {
		f, ok := field.ByID(id)
		if !ok {
			return nil, fmt.Errorf("%w: unknown field id %d", ErrInvalid, id)
		}
		w.fields = append(w.fields, f)
	}
	return w, nil
}

func distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	var unique []T
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			unique = append(unique, item)
		}
	}
	return unique
}

func (e *Engine) admit(w *Watch) error {
	for _, key := range w.spec.Devices {
		if e.slotByKey[key] == nil {
			return fmt.Errorf("%w: no device %s; `rdcd devices` lists them", ErrNotFound, key)
		}
	}
	if closed(e.stopped) {
		return ErrStopped
	}
	w.cost = w.costOn(e.devicesOf(w))
	return e.quotas.take(w.spec.Owner, w.cost)
}

// devicesOf returns the devices that a watch names, or all that are listed.
func (e *Engine) devicesOf(w *Watch) []device.Key {
	if len(w.spec.Devices) > 0 {
		return w.spec.Devices
	}
	keys := make([]device.Key, len(e.slots))
	for i := range e.slots {
		keys[i] = e.slots[i].Key
	}
	return keys
}

// intervalOf returns how often the watch wants a field sampled.
func (w *Watch) intervalOf(f *field.Field) time.Duration {
	if w.spec.Relaxed {
		return max(w.spec.Interval, f.Interval)
	}
	return w.spec.Interval
}

// receivesSamples reports whether the watch is given its samples, and does not only look at them.
func (w *Watch) receivesSamples() bool { return w.backlog != nil || w.spec.Observe != nil }

// Close ends the watch. It may be called more than once.
func (w *Watch) Close() {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	w.engine.close(w)
}

func (e *Engine) close(w *Watch) {
	if _, open := e.watches[w]; !open {
		return
	}
	e.quotas.release(w.spec.Owner, w.cost)
	delete(e.leases, w.leaseID)
	for _, l := range w.links {
		e.detach(l)
	}
	w.links = nil
	w.wakeWaiters()
	delete(e.watches, w)
}

// wakeWaiters makes every call of Wait check the watch's samples again.
func (w *Watch) wakeWaiters() {
	if w.firstSamples != nil {
		close(w.firstSamples)
		w.firstSamples = nil
	}
}

// Pending reports whether Wait would wait for a first sample.
func (w *Watch) Pending() bool {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	return w.awaitsSamples()
}

func (w *Watch) awaitsSamples() bool {
	return slices.ContainsFunc(w.links, func(l *link) bool { return isPending(l.series.latest) })
}

// Wait returns once every pair of the watch has a value, or a reason to have none.
func (w *Watch) Wait(ctx context.Context) error {
	e := w.engine
	if err := e.WaitReady(ctx); err != nil {
		return err
	}
	for {
		e.mu.Lock()
		waiting := w.awaitsSamples()
		if waiting && w.firstSamples == nil {
			w.firstSamples = make(chan struct{})
		}
		firstSamples := w.firstSamples
		e.mu.Unlock()
		if !waiting {
			return nil
		}
		if err := e.await(ctx, firstSamples); err != nil {
			return err
		}
	}
}
