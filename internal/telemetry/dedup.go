package telemetry

import (
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// dedupWindow is how far apart two sources may report one event.
const dedupWindow = 30 * time.Second

// deduplicator keeps an event that two sources see from counting twice. A run is
// the events of one class that follow each other within dedupWindow. Its count is
// the highest that any one source has reported.
type deduplicator struct {
	runs  map[EventClass]*eventRun
	swept time.Time
}

type eventRun struct {
	last     time.Time
	reported map[string]uint64 // by source
	counted  uint64
}

// deduplicate returns how many of an event's occurrences no other source has reported.
func (e *deduplicator) deduplicate(event source.Event, now time.Time) uint64 {
	over := func(_ EventClass, r *eventRun) bool { return now.Sub(r.last) > dedupWindow }
	if e.runs == nil {
		e.runs = map[EventClass]*eventRun{}
	}
	if now.Sub(e.swept) > dedupWindow {
		e.swept = now
		maps.DeleteFunc(e.runs, over)
	}
	class := classOf(event)
	run := e.runs[class]
	if run == nil && len(e.runs) >= maxEventClasses {
		return event.Count
	}
	if run == nil || over(class, run) {
		run = &eventRun{reported: map[string]uint64{}}
		e.runs[class] = run
	}
	run.last = now
	run.reported[event.Source] += event.Count
	before := run.counted
	run.counted = slices.Max(slices.Collect(maps.Values(run.reported)))
	return run.counted - before
}
