package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// Reading is a value as the engine serves it.
type Reading struct {
	// Device and Field are shared: callers do not modify them.
	Device *device.Slot
	Field  *field.Field
	Value  source.Value
	// Time is when the value was read, to the millisecond.
	Time time.Time
	// Source names the source that read it. It is empty in history.
	Source string
	// Standby is set while a source stands in for a more preferred one that has
	// served the pair before. The counters of two sources cannot be compared.
	Standby bool
	// Window is set by Watch.Latest, for a present value of a windowed field.
	Window Summary
}

// entry is a reading in the engine's own terms.
type entry struct {
	series *series
	from   *component
	at     time.Duration
	value  source.Value
}

func (s *series) entry() entry { return entry{s, s.source(), s.at, s.latest} }

func (e *Engine) reading(en entry) Reading {
	r := Reading{Device: en.series.slot, Field: en.series.field, Value: en.value, Time: e.clock.toWall(en.at)}
	if en.from != nil {
		r.Source = en.from.desc.Name
		r.Standby = en.value.Present() && en.from != en.series.primary
	}
	return r
}

// Latest appends the watch's present readings to dst: for each device, every
// field in the order asked for. An empty dst that is far too large is replaced.
func (w *Watch) Latest(dst []Reading) []Reading {
	e := w.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.clock.now()
	if len(dst) == 0 && oversized(cap(dst), len(w.links)) {
		dst = nil
	}
	dst = slices.Grow(dst, len(w.links))
	for _, l := range w.links {
		en := l.series.entry()
		if l.series.isStale(now) {
			en.value = l.series.staleValue()
		}
		r := e.reading(en)
		if l.window != nil && r.Value.Present() {
			r.Window = l.window.summary(now)
		}
		dst = append(dst, r)
	}
	return dst
}

// oversized reports whether a reused buffer dates from a time of many more pairs.
func oversized(capacity, pairs int) bool { return capacity > 2*pairs+64 }

// Get returns the present readings of fields on devices (all, if none is named).
// It samples the pairs that nobody watches, and waits for those until ctx's
// deadline; any still missing then are absent as Pending.
func (e *Engine) Get(ctx context.Context, devices []device.Key, fields []field.ID) ([]Reading, error) {
	if err := e.WaitReady(ctx); err != nil {
		return nil, err
	}
	w, err := e.Watch(Spec{Devices: devices, Fields: fields, Passive: true})
	if err != nil {
		return nil, err
	}
	defer w.Close()
	if err := w.Wait(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return w.Latest(nil), nil
}

// History returns up to limit kept readings of a pair, oldest first, from since
// on, and whether there are more. Times differ by a millisecond at least, so the
// next page starts a millisecond after the last. An absent reading marks a gap.
// History outlives its watch until it ages out.
func (e *Engine) History(pair source.Pair, since time.Time, limit int) (readings []Reading, more bool, err error) {
	if _, ok := field.ByID(pair.Field); !ok {
		return nil, false, fmt.Errorf("%w: unknown field id %d", ErrInvalid, pair.Field)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.series[pair]
	if s == nil {
		return nil, false, nil
	}
	s.history.trim(e.clock.now(), s.retentions)
	for i := s.history.search(e.clock.fromWall(since)); i < s.history.count; i++ {
		if len(readings) >= limit {
			return readings, true, nil
		}
		readings = append(readings, e.reading(entry{series: s, at: s.history.time(i), value: s.history.value(i)}))
	}
	return readings, false, nil
}
