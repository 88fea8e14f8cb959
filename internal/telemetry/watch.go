package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// Limits on watches.
const (
	MinInterval     = 10 * time.Millisecond
	MaxInterval     = 24 * time.Hour
	DefaultInterval = time.Second
	MaxKeepAge      = 7 * 24 * time.Hour
	MaxWatches      = 4096
	// MaxWatchedPairs bounds the pairs of all watches, added up.
	MaxWatchedPairs = 500_000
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
}

// Watch keeps pairs sampled until it is closed.
type Watch struct {
	engine    *Engine
	spec      Spec
	fields    []*field.Field
	retention retention
	// passive is set for a watch that takes whatever interval others have set.
	passive      bool
	links        []*link  // by device, then by field
	pairs        int      // len(links), known before they are made
	backlog      *backlog // of a subscription
	firstSamples chan struct{}
}

// Watch starts to sample what spec names. The caller closes the result.
func (e *Engine) Watch(spec Spec) (*Watch, error) {
	return e.open(spec, func(*Watch) {})
}

// open starts a watch, which prepare may adjust first.
func (e *Engine) open(spec Spec, prepare func(*Watch)) (*Watch, error) {
	w, err := newWatch(e, spec)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.admit(w); err != nil {
		return nil, err
	}
	prepare(w)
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
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}

func (e *Engine) admit(w *Watch) error {
	for _, key := range w.spec.Devices {
		if e.slotByKey[key] == nil {
			return fmt.Errorf("%w: no device %s; `rdcd devices` lists them", ErrNotFound, key)
		}
	}
	pairs := cmp.Or(len(w.spec.Devices), len(e.slots)) * len(w.fields)
	switch {
	case closed(e.stopped):
		return ErrStopped
	case len(e.watches) >= MaxWatches:
		return fmt.Errorf("%w: there are %d watches already; end some", ErrLimit, MaxWatches)
	case e.links+pairs > MaxWatchedPairs:
		return fmt.Errorf("%w: %d more device and field pairs would pass the %d that all watches may have; ask for fewer", ErrLimit, pairs, MaxWatchedPairs)
	}
	return nil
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
	for _, l := range w.links {
		e.detach(l)
	}
	w.links = nil
	w.release()
	delete(e.watches, w)
}

// release wakes all who wait for the watch's first samples, to look again.
func (w *Watch) release() {
	if w.firstSamples != nil {
		close(w.firstSamples)
		w.firstSamples = nil
	}
}

// Wait returns once every pair of the watch has a value, or a reason to have none.
func (w *Watch) Wait(ctx context.Context) error {
	e := w.engine
	if err := e.WaitReady(ctx); err != nil {
		return err
	}
	for {
		e.mu.Lock()
		waiting := slices.ContainsFunc(w.links, func(l *link) bool { return isPending(l.series.latest) })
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
