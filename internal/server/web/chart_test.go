package web

import (
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestALineJoinsOnlySamplesWithNoGapBetweenThem(t *testing.T) {
	type sample struct {
		second int
		value  source.Value
	}
	absent, n := source.Absent(source.Failed, ""), source.Int
	load, _ := field.ByID(field.Utilization)
	start := time.Unix(1_000_000, 0)
	for name, c := range map[string]struct {
		samples []sample
		want    string
	}{
		"steady":                 {[]sample{{0, n(0)}, {2, n(50)}, {4, n(100)}}, "M0,100 2,50 4,0 h0"},
		"a step's mean":          {[]sample{{0, n(20)}, {1, n(60)}}, "M1,60 h0"},
		"an absence":             {[]sample{{0, n(50)}, {1, absent}, {2, n(50)}}, "M0,50 h0M2,50 h0"},
		"a silence":              {[]sample{{0, n(50)}, {2, n(50)}, {60, n(50)}}, "M0,50 2,50 h0M60,50 h0"},
		"an absence is not zero": {[]sample{{0, absent}}, ""},
	} {
		tr := &trace{step: step, maxGap: 5 * time.Second}
		for _, s := range c.samples {
			tr.add(&telemetry.Reading{Field: load, Value: s.value, Time: start.Add(time.Duration(s.second) * time.Second)})
		}
		if got := newChart(&measures[0], tr, timeAxis{End: start.Add(span), Span: span}, 1, nil).Line; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestThePageWatchesNoProfilerField(t *testing.T) {
	for _, id := range watchedFields {
		if f, _ := field.ByID(id); f.Set != field.Default {
			t.Errorf("%v is not a default field", id)
		}
	}
}
