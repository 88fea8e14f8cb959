package telemetry

import (
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// echoWindow is how far apart two sources may tell of one happening.
const echoWindow = 30 * time.Second

// echoes keeps a happening that two sources see from counting twice. Within a
// run of events of one class, the true count is that of the source that saw most.
type echoes struct {
	runs  map[EventClass]*eventRun
	swept time.Time
}

type eventRun struct {
	last    time.Time
	told    map[string]uint64 // by source
	counted uint64
}

// unheard returns how many of an event's happenings no other source has told of.
func (e *echoes) unheard(event source.Event, now time.Time) uint64 {
	over := func(_ EventClass, r *eventRun) bool { return now.Sub(r.last) > echoWindow }
	if e.runs == nil {
		e.runs = map[EventClass]*eventRun{}
	}
	if now.Sub(e.swept) > echoWindow {
		e.swept = now
		maps.DeleteFunc(e.runs, over)
	}
	class := EventClass{event.Device, event.Kind, event.Code}
	run := e.runs[class]
	if run == nil && len(e.runs) >= maxEventClasses {
		return event.Count
	}
	if run == nil || over(class, run) {
		run = &eventRun{told: map[string]uint64{}}
		e.runs[class] = run
	}
	run.last = now
	run.told[event.Source] += event.Count
	before := run.counted
	run.counted = slices.Max(slices.Collect(maps.Values(run.told)))
	return run.counted - before
}
