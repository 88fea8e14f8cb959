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
func (d *deduplicator) deduplicate(event source.Event, now time.Time) uint64 {
	over := func(_ EventClass, r *eventRun) bool { return now.Sub(r.last) > dedupWindow }
	if d.runs == nil {
		d.runs = map[EventClass]*eventRun{}
	}
	if now.Sub(d.swept) > dedupWindow {
		d.swept = now
		maps.DeleteFunc(d.runs, over)
	}
	class := classOf(event)
	run := d.runs[class]
	if run == nil && len(d.runs) >= maxEventClasses {
		return event.Count
	}
	if run == nil || over(class, run) {
		run = &eventRun{reported: map[string]uint64{}}
		d.runs[class] = run
	}
	run.last = now
	run.reported[event.Source] += event.Count
	before := run.counted
	run.counted = slices.Max(slices.Collect(maps.Values(run.reported)))
	return run.counted - before
}

// weight ranks two reports of one event. A source that knows only an error's code
// reports its mildest meaning, so the more severe report is the more accurate.
func weight(event source.Event) int {
	switch {
	case event.Remedy != source.RemedyNone:
		return 3
	case event.Impact != source.ImpactNone && event.Impact != source.ImpactUnknown:
		return 2
	case event.Impact == source.ImpactUnknown || event.Recovered:
		return 1
	default:
		return 0
	}
}

// isBetterInformed reports whether a duplicate says more than the report that was kept.
func isBetterInformed(duplicate, kept source.Event) bool {
	if weight(duplicate) != weight(kept) {
		return weight(duplicate) > weight(kept)
	}
	return duplicate.Code != 0 && len(duplicate.Message) > len(kept.Message)
}

// amend rewrites the kept report of an event from a duplicate that says more. It
// returns what was kept before, or nil if it changed nothing.
func (l *eventLog) amend(duplicate source.Event) *source.Event {
	for i := range slices.Backward(l.recent) {
		kept := &l.recent[i].Event
		if classOf(*kept) != classOf(duplicate) || kept.Past || kept.Source == duplicate.Source {
			continue
		}
		if duplicate.Time.Sub(kept.Time) > dedupWindow {
			break
		}
		if l.recent[i].amended || !isBetterInformed(duplicate, *kept) {
			continue
		}
		before := *kept
		kept.Impact = duplicate.Impact
		kept.Remedy = duplicate.Remedy
		kept.Recovered = duplicate.Recovered
		kept.Message = duplicate.Message
		l.recent[i].amended = true
		return &before
	}
	return nil
}
