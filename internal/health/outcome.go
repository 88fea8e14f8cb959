package health

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// outcome is what a rule found. With evidence it is a fault.
type outcome struct {
	// known is set if the GPU has what the rule needs.
	known    bool
	evidence string
	// action, if set, replaces the rule's.
	action string
	// level rises when the fault gets worse, which ends an acknowledgement.
	level float64

	// byEvents is set if events alone make the rule hold.
	byEvents bool
	// firstEvent is when its events began. lastEvent is the latest that makes it worse.
	firstEvent, lastEvent time.Time
}

// faulty is the outcome of a rule that holds.
func faulty(level float64, format string, args ...any) outcome {
	return outcome{known: true, level: level, evidence: fmt.Sprintf(format, args...)}
}

// apply joins what the rule's check and its events say.
func (r *rule) apply(e *evidence) outcome {
	var checked outcome
	if r.check != nil && e.Slot != nil {
		checked = r.check(e)
	}
	seen := e.events[r.name]
	if seen == nil {
		return checked
	}
	reported := seen.outcome(r, e.now, e.thresholds)
	if checked.evidence == "" && reported.evidence != "" {
		return reported
	}
	checked.lastEvent = reported.lastEvent
	return checked
}

func (r *rule) fault(o outcome, since time.Time) Fault {
	return Fault{
		Rule: r.name, Component: r.component, Severity: r.severity, Evidence: o.evidence, Action: cmp.Or(o.action, r.action),
		Since: since, RDCCode: r.rdcCode, Level: o.level, byEvents: o.byEvents, lastEvent: o.lastEvent,
	}
}

var trailingZeros = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// shortDuration is a duration that prints 1m0s as 1m, and 1h0m0s as 1h.
type shortDuration time.Duration

func (d shortDuration) String() string { return trailingZeros.Replace(time.Duration(d).String()) }

// theLast is a span that ends now, as in "the last minute".
type theLast time.Duration

func (d theLast) String() string {
	switch time.Duration(d) {
	case time.Minute:
		return "the last minute"
	case time.Hour:
		return "the last hour"
	default:
		return "the last " + shortDuration(d).String()
	}
}
