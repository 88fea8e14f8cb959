package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"
)

const (
	// periodRule has a sample for each evaluation of the rules, whose value is the seconds that it covers.
	periodRule  = "rdcd:fleet_period_seconds"
	silenceRule = "rdcd:node_silent_seconds:gain"
	rulesFile   = "deploy/prometheus/fleet.yaml"
	// longestRawQuery keeps each query of the counters within Prometheus's time limit.
	longestRawQuery = 24 * time.Hour
)

// plan divides a span between the recording rules' results and the counters.
type plan struct {
	// recorded has just the evaluations to add up, which cover recordedTime.
	recorded     Span
	recordedTime time.Duration
	raw          []Span
	notes        []string
}

func (p *Prometheus) planSpan(ctx context.Context, s Selection, span Span) (plan, error) {
	// The margin finds the rules even if the span is shorter than their period.
	wider := Span{span.Since.Add(-2 * scrapeMargin), span.Until}
	found, err := p.samples(ctx, periodRule, wider)
	servers := len(found)
	if err == nil && servers > 1 {
		found, err = p.samples(ctx, s.node(periodRule), wider)
	}
	if err != nil {
		return plan{}, err
	}
	if len(found) == 1 {
		return newPlan(span, found[0].Values), nil
	}
	all := newPlan(span, nil)
	all.notes = []string{"The recording rules are not loaded, or had not yet run in this time, so every sample was read. That is slow on a large fleet: load " + rulesFile + "."}
	if servers > 1 {
		all.notes = []string{fmt.Sprintf("The recording rules have results from %d servers, so every sample was read instead. It is faster to --select one by its external label.", servers)}
	}
	return all, nil
}

// newPlan uses each evaluation whose period lies within the span. The counters
// cover the time before and after those, and the evaluations that were missed.
func newPlan(span Span, evaluations []model.SamplePair) (p plan) {
	done := span.Since
	for _, e := range evaluations {
		end := e.Timestamp.Time()
		period := time.Duration(float64(e.Value) * float64(time.Second))
		if p.recordedTime == 0 && end.Add(-period).Before(span.Since) {
			continue
		}
		if p.recordedTime == 0 {
			// Prometheus 2 includes the start of a range, and 3 does not.
			p.recorded.Since = end.Add(-period / 2)
		}
		p.addRaw(Span{done, end.Add(-period)})
		p.recorded.Until = end
		p.recordedTime += period
		done = end
	}
	p.addRaw(Span{done, span.Until})
	return p
}

func (p *plan) addRaw(s Span) {
	for s.length() > longestRawQuery {
		end := s.Since.Add(longestRawQuery)
		p.raw = append(p.raw, Span{s.Since, end})
		s.Since = end
	}
	// Evaluations are a millisecond early or late.
	if s.length() > 10*time.Millisecond {
		p.raw = append(p.raw, s)
	}
}
