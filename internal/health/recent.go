package health

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// remedies lists the remedies, the lightest first.
var remedies = []source.Remedy{source.RemedyNone, source.RemedyReset, source.RemedyReboot, source.RemedyPowerCycle, source.RemedyReplace}

func isHeavier(a, b source.Remedy) bool {
	return slices.Index(remedies, a) > slices.Index(remedies, b)
}

// remedyActions replace a rule's advice to reset the GPU, when a reset will not do.
var remedyActions = map[source.Remedy]string{
	source.RemedyReboot:     drainAndReboot + "; replace the GPU if this comes back",
	source.RemedyPowerCycle: drainAndCycle,
	source.RemedyReplace:    drainAndSwap,
}

// recentEvents are the events that one rule is about. They count for the rule's span
// or, if one of them needs a remedy, until that has been applied. They are also
// stored: the JSON names are part of the state's format.
type recentEvents struct {
	Sum   slidingSum `json:"sum"`
	Total float64    `json:"total"`
	First time.Time  `json:"first"`
	Last  time.Time  `json:"last"`
	// Remedy is the heaviest that any has needed, and Message that of the latest to need it.
	Remedy  source.Remedy `json:"remedy"`
	Message string        `json:"message"`
	// Past is set if the latest came while no daemon ran.
	Past bool `json:"past,omitempty"`
}

func (s *recentEvents) awaitsRemedy() bool { return s.Remedy != source.RemedyNone }

func (s *recentEvents) add(event source.Event, at time.Time, span time.Duration) {
	s.Sum = s.Sum.add(at, float64(event.Count), span)
	s.Total += float64(event.Count)
	s.Last = at
	s.Past = event.Past
	if !isHeavier(s.Remedy, event.Remedy) {
		s.Remedy = event.Remedy
		s.Message = event.Message
	}
}

// retract takes back the latest events, of which a better report has come.
func (s *recentEvents) retract(count uint64) {
	s.Total -= float64(count)
	if n := len(s.Sum); n > 0 {
		s.Sum[n-1].Amount -= float64(count)
	}
}

func (s *recentEvents) outcome(r *rule, now time.Time, thresholds Thresholds) outcome {
	var o outcome
	span := r.span(thresholds)
	switch n := s.Sum.within(now, span); {
	case s.awaitsRemedy():
		o = faulty(0, "%.0f since %s; the latest: %s", s.Total, s.First.UTC().Format("2006-01-02 15:04:05 MST"), s.Message)
	case n <= 0 || r.tolerated != nil && n <= r.tolerated(thresholds):
		return outcome{}
	default:
		o = faulty(0, "%.0f in %v; the latest: %s", n, theLast(span), s.Message)
	}
	o.byEvents = true
	if r.tolerated == nil {
		o.firstEvent = s.First
		o.lastEvent = s.Last
	}
	if r.action == drainAndReset {
		o.action = remedyActions[s.Remedy]
	}
	return o
}

// addEvent counts an event under a rule.
func (e *evidence) addEvent(r *rule, event source.Event, at time.Time) {
	seen := e.events[r.name]
	if seen == nil {
		seen = &recentEvents{First: at, Remedy: source.RemedyNone}
		e.events[r.name] = seen
	}
	e.urgent = e.urgent || isHeavier(event.Remedy, seen.Remedy)
	seen.add(event, at, r.span(e.thresholds))
}

// forgetOldEvents drops the events that no longer count. Those that await a remedy
// go only once they are acknowledged.
func (e *evidence) forgetOldEvents() {
	for name, seen := range e.events {
		f, _ := findFault(e.faults, name)
		acknowledged := f.Acknowledged && !seen.Last.After(f.lastEvent)
		if seen.awaitsRemedy() && !acknowledged {
			continue
		}
		if e.now.Sub(seen.Last) > ruleNamed(name).span(e.thresholds) {
			delete(e.events, name)
			e.changed = true
		}
	}
}
