package telemetry

import (
	"cmp"
	"slices"

	"github.com/rdcd/rdcd/internal/source"
)

// kindMeanings has the impact and remedy of the kinds that tell them by themselves.
var kindMeanings = map[source.EventKind]struct {
	impact source.Impact
	remedy source.Remedy
}{
	source.Reset:           {source.ImpactDisturbed, source.RemedyNone},
	source.ResetFailed:     {source.ImpactFatal, source.RemedyPowerCycle},
	source.RingTimeout:     {source.ImpactProgram, source.RemedyNone},
	source.PageFault:       {source.ImpactProgram, source.RemedyNone},
	source.RASFatal:        {source.ImpactFatal, source.RemedyReset},
	source.RASPoison:       {source.ImpactPoison, source.RemedyNone},
	source.AERCorrectable:  {source.ImpactNone, source.RemedyNone},
	source.AERNonFatal:     {source.ImpactDisturbed, source.RemedyNone},
	source.AERFatal:        {source.ImpactFatal, source.RemedyReset},
	source.ThermalThrottle: {source.ImpactThermal, source.RemedyNone},
	source.Recovery:        {source.ImpactNone, source.RemedyNone},
}

// withImpact fills in the impact and remedy that an event's source left out.
func withImpact(event source.Event) source.Event {
	meaning := kindMeanings[event.Kind]
	event.Impact = cmp.Or(event.Impact, meaning.impact, source.ImpactUnknown)
	event.Remedy = cmp.Or(event.Remedy, meaning.remedy, source.RemedyNone)
	return event
}

// weight orders two reports of one event. A source that has only an error's code
// gives its mildest case, so the graver report is the better informed.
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
