package telemetry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// lane samples the series that share one queue of one source. It has a
// goroutine for as long as it has series, so a read that blocks holds up only
// this lane, and no second read piles up behind it.
type lane struct {
	input  *input
	name   source.Queue
	wake   chan struct{}
	series []*series
	// expires is no later than the first time at which one of them goes stale.
	expires time.Duration
	// changes holds what the source has yet to hear: true to watch, false to unwatch.
	changes map[source.Pair]bool

	// Only the goroutine uses the rest, which it reuses from pass to pass.
	pass    uint64
	batch   []dueSeries
	pairs   []source.Pair
	samples []source.Sample
}

type dueSeries struct {
	*series
	since           time.Duration
	requestsAtStart uint64
}

func (e *Engine) joinLane(s *series, in *input) {
	name := in.desc.Queues.Of(s.pair)
	l := in.lanes[name]
	if l == nil {
		l = &lane{input: in, name: name, wake: make(chan struct{}, 1), changes: map[source.Pair]bool{}}
		in.lanes[name] = l
		if ctx := e.ctx; !closed(e.stopped) {
			e.tasks.Go(func() { e.runLane(ctx, l) })
		}
	}
	s.lane, s.lanePos, s.pass = l, len(l.series), 0
	l.series = append(l.series, s)
	l.change(s.pair, true)
}

func (s *series) leaveLane() {
	l := s.lane
	if l == nil {
		return
	}
	last := len(l.series) - 1
	l.series[s.lanePos] = l.series[last]
	l.series[s.lanePos].lanePos = s.lanePos
	l.series[last] = nil
	l.series, s.lane = l.series[:last], nil
	l.change(s.pair, false)
}

func (l *lane) change(pair source.Pair, watch bool) {
	if _, opposite := l.changes[pair]; opposite {
		delete(l.changes, pair)
	} else {
		l.changes[pair] = watch
	}
	signal(l.wake)
}

func (e *Engine) runLane(ctx context.Context, l *lane) {
	timer := time.NewTimer(never)
	defer timer.Stop()
	for ctx.Err() == nil {
		e.mu.Lock()
		if len(l.series) == 0 && len(l.changes) == 0 {
			delete(l.input.lanes, l.name)
			e.mu.Unlock()
			return
		}
		watch, unwatch := l.takeChanges()
		now := e.clock.now()
		next := l.collectDue(now)
		e.mu.Unlock()

		if len(watch)+len(unwatch) > 0 {
			e.tell(ctx, l.input.can.Source, watch, unwatch)
		}
		if len(l.batch) > 0 {
			e.sample(ctx, l)
		}
		if len(l.batch)+len(watch)+len(unwatch) > 0 {
			continue
		}
		timer.Reset(next - now)
		select {
		case <-timer.C:
		case <-l.wake:
		case <-ctx.Done():
		}
	}
}

func (l *lane) takeChanges() (watch, unwatch []source.Pair) {
	for pair, on := range l.changes {
		if on {
			watch = append(watch, pair)
		} else {
			unwatch = append(unwatch, pair)
		}
	}
	clear(l.changes)
	return watch, unwatch
}

// collectDue fills the batch, and returns when the first of the rest falls due.
func (l *lane) collectDue(now time.Duration) (next time.Duration) {
	if clear(l.batch); oversized(cap(l.batch), len(l.series)) {
		l.batch, l.pairs, l.samples = nil, nil, nil
	}
	l.batch, l.pairs, l.expires, next = l.batch[:0], l.pairs[:0], never, never
	for _, s := range l.series {
		l.expires = min(l.expires, s.expires)
		if s.due <= now {
			l.batch, l.pairs = append(l.batch, dueSeries{s, s.due, s.requests}), append(l.pairs, s.pair)
		} else {
			next = min(next, s.due)
		}
	}
	return next
}

// tell watches before it unwatches, so that a worker never sees a moment with
// no watch when one replaces another.
func (e *Engine) tell(ctx context.Context, src source.Source, watch, unwatch []source.Pair) {
	var err error
	if len(watch) > 0 {
		err = src.Watch(ctx, watch)
	}
	if len(unwatch) > 0 {
		err = errors.Join(err, src.Unwatch(ctx, unwatch))
	}
	if err != nil {
		e.opts.Log.Debug("a source refused a change of watches", zap.String("source", src.Describe().Name), zap.Error(err))
	}
}

func (e *Engine) sample(ctx context.Context, l *lane) {
	start := e.clock.now()
	err := l.read(ctx)
	end := e.clock.now()

	e.mu.Lock()
	defer e.mu.Unlock()
	l.pass++
	l.input.reads++
	l.input.lastDuration = end - start
	omitted := source.Absent(source.Failed, "its source gave no answer")
	if err != nil {
		l.input.failures++
		omitted = source.Absent(source.Failed, err.Error())
	}
	e.ingest(l, start, end)
	for _, s := range l.batch {
		if s.lane != l {
			continue // unwatched or moved during the read
		}
		switch {
		case s.pass == l.pass:
		case s.field.Kind != field.Event || err != nil:
			e.record(s.series, start, omitted)
		case !s.latest.Present() && s.latest != quiet:
			e.record(s.series, start, quiet)
		}
		if s.lastCycle != never && s.field.Kind != field.Constant {
			l.input.missed += uint64((start - s.since) / s.interval)
		}
		s.schedule(s.since, start, end)
		s.served = s.requestsAtStart
		if s.served != s.requests {
			s.due = end
		}
		if !s.latest.Present() {
			e.failOver(s.series, end)
		}
	}
}

// read costs a source that panics its batch, and the daemon nothing.
func (l *lane) read(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its source panicked: %v", cause)
		}
	}()
	l.samples = l.samples[:0]
	l.samples, err = l.input.can.Source.Read(ctx, l.pairs, l.samples)
	return err
}

// ingest records a batch's samples. They are stamped with the start of the read,
// since one that blocked may return what it saw before it did.
func (e *Engine) ingest(l *lane, start, end time.Duration) {
	for i := range l.samples {
		sample := &l.samples[i]
		var s *series
		if i < len(l.batch) && l.pairs[i] == sample.Pair {
			s = l.batch[i].series
		} else {
			s = e.series[sample.Pair]
		}
		if s == nil || s.lane != l {
			continue
		}
		at := start
		if !sample.Time.IsZero() {
			at = min(end, end-e.clock.wall().Sub(sample.Time))
		}
		if sample.Late {
			value := conform(sample.Value, s.field)
			for _, link := range s.links {
				link.summarize(at, value)
			}
			continue
		}
		if s.pass = l.pass; !sample.Time.IsZero() && at < s.at+time.Millisecond {
			continue // recorded already, or from before the watch
		}
		if e.record(s, at, sample.Value); s.latest.Present() {
			l.input.lastSample = s.at
		}
	}
}
