package telemetry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// queue schedules the reads of one source.Queue. It has a goroutine for as long as
// it has series.
//
// On each pass the goroutine tells the source of new and ended watches, collects the
// series that are due into a batch, reads the batch without the engine's lock, and
// records the samples. It then sleeps until the next series is due, or it is woken.
// A read that blocks thus holds up only this queue, and no other piles up behind it.
type queue struct {
	component *component
	name      source.Queue
	wake      chan struct{}
	series    []*series
	// expires is no later than the first time at which one of them goes stale.
	expires time.Duration
	// changes holds what the source has not been told yet: true to watch, false to unwatch.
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

func (e *Engine) joinQueue(s *series, comp *component) {
	name := comp.desc.Queues.Of(s.pair)
	q := comp.queues[name]
	if q == nil {
		q = &queue{component: comp, name: name, wake: make(chan struct{}, 1), changes: map[source.Pair]bool{}}
		comp.queues[name] = q
		if ctx := e.ctx; !closed(e.stopped) {
			e.tasks.Go(func() { e.runQueue(ctx, q) })
		}
	}
	s.queue = q
	s.queuePos = len(q.series)
	s.pass = 0
	q.series = append(q.series, s)
	q.change(s.pair, true)
}

func (s *series) leaveQueue() {
	q := s.queue
	if q == nil {
		return
	}
	last := len(q.series) - 1
	q.series[s.queuePos] = q.series[last]
	q.series[s.queuePos].queuePos = s.queuePos
	q.series[last] = nil
	q.series = q.series[:last]
	s.queue = nil
	q.change(s.pair, false)
}

func (q *queue) change(pair source.Pair, watch bool) {
	if _, opposite := q.changes[pair]; opposite {
		delete(q.changes, pair)
	} else {
		q.changes[pair] = watch
	}
	tick.Wake(q.wake)
}

func (e *Engine) runQueue(ctx context.Context, q *queue) {
	timer := time.NewTimer(never)
	defer timer.Stop()
	for ctx.Err() == nil {
		e.mu.Lock()
		if len(q.series) == 0 && len(q.changes) == 0 {
			delete(q.component.queues, q.name)
			e.mu.Unlock()
			return
		}
		watch, unwatch := q.takeChanges()
		now := e.clock.now()
		next := q.collectDue(now)
		e.mu.Unlock()

		if len(watch)+len(unwatch) > 0 {
			e.syncWatches(ctx, q.component.can.Source, watch, unwatch)
		}
		if len(q.batch) > 0 {
			e.sample(ctx, q)
		}
		if len(q.batch)+len(watch)+len(unwatch) > 0 {
			continue
		}
		timer.Reset(next - now)
		select {
		case <-timer.C:
		case <-q.wake:
		case <-ctx.Done():
		}
	}
}

func (q *queue) takeChanges() (watch, unwatch []source.Pair) {
	for pair, on := range q.changes {
		if on {
			watch = append(watch, pair)
		} else {
			unwatch = append(unwatch, pair)
		}
	}
	clear(q.changes)
	return watch, unwatch
}

// collectDue fills the batch, and returns when the first of the rest falls due.
func (q *queue) collectDue(now time.Duration) (next time.Duration) {
	clear(q.batch)
	if oversized(cap(q.batch), len(q.series)) {
		q.batch = nil
		q.pairs = nil
		q.samples = nil
	}
	q.batch = q.batch[:0]
	q.pairs = q.pairs[:0]
	q.expires = never
	next = never
	for _, s := range q.series {
		q.expires = min(q.expires, s.expires)
		if s.due <= now {
			q.batch = append(q.batch, dueSeries{s, s.due, s.requests})
			q.pairs = append(q.pairs, s.pair)
		} else {
			next = min(next, s.due)
		}
	}
	return next
}

// syncWatches watches before it unwatches, so that a worker never sees a moment with
// no watch when one replaces another.
func (e *Engine) syncWatches(ctx context.Context, src source.Source, watch, unwatch []source.Pair) {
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

func (e *Engine) sample(ctx context.Context, q *queue) {
	start := e.clock.now()
	err := q.read(ctx)
	end := e.clock.now()

	e.mu.Lock()
	defer e.mu.Unlock()
	q.pass++
	q.component.reads++
	q.component.lastDuration = end - start
	omitted := source.Absent(source.Failed, "its source gave no answer")
	if err != nil {
		q.component.failures++
		omitted = source.Absent(source.Failed, err.Error())
	}
	e.ingest(q, start, end)
	for _, s := range q.batch {
		if s.queue != q {
			continue // unwatched or moved during the read
		}
		switch {
		case s.pass == q.pass:
		case s.field.Kind != field.Event || err != nil:
			e.record(s.series, start, omitted)
		case !s.latest.Present() && s.latest != noEvent:
			e.record(s.series, start, noEvent)
		}
		if s.lastCycle != never && s.field.Kind != field.Constant {
			q.component.missed += uint64((start - s.since) / s.interval)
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

// read calls the source. A panic fails this batch only.
func (q *queue) read(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its source panicked: %v", cause)
		}
	}()
	q.samples = q.samples[:0]
	q.samples, err = q.component.can.Source.Read(ctx, q.pairs, q.samples)
	return err
}

// ingest records a batch's samples. They are stamped with the start of the read,
// since one that blocked may return what it saw before it did.
func (e *Engine) ingest(q *queue, start, end time.Duration) {
	for i := range q.samples {
		sample := &q.samples[i]
		var s *series
		if i < len(q.batch) && q.pairs[i] == sample.Pair {
			s = q.batch[i].series
		} else {
			s = e.series[sample.Pair]
		}
		if s == nil || s.queue != q {
			continue
		}
		at := start
		if !sample.Time.IsZero() {
			at = min(end, end-e.clock.wall().Sub(sample.Time))
		}
		if sample.Late {
			value := normalize(sample.Value, s.field)
			for _, link := range s.links {
				link.summarize(at, value)
			}
			continue
		}
		s.pass = q.pass
		if !sample.Time.IsZero() && at < s.at+time.Millisecond {
			continue // recorded already, or from before the watch
		}
		e.record(s, at, sample.Value)
		if s.latest.Present() {
			q.component.lastSample = s.at
		}
	}
}
