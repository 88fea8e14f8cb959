package metrics

import (
	"fmt"
	"strings"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// fieldMetric is how one field is exported.
type fieldMetric struct {
	value          *metric
	max, min, mean *metric // of a windowed field
}

// describeFields returns the fields' metrics and the ids to watch. Of two RDC
// ids for one series, only the first is kept.
func describeFields(ids []field.ID) (map[field.ID]*fieldMetric, []field.ID, error) {
	type series struct {
		metric string
		row    field.Row
	}
	metrics := map[field.ID]*fieldMetric{}
	taken := map[series]bool{}
	var watched []field.ID
	for _, id := range ids {
		f, ok := field.ByID(id)
		if !ok || f.Metric == "" {
			return nil, nil, fmt.Errorf("%v has no metric; remove it from the exported fields", id)
		}
		if key := (series{f.Metric, f.Row}); !taken[key] {
			taken[key] = true
			metrics[id] = describeField(f)
			watched = append(watched, id)
		}
	}
	return metrics, watched, nil
}

func describeField(f *field.Field) *fieldMetric {
	m := &fieldMetric{value: gauge(f.Metric, f.Help)}
	if f.Kind == field.Counter {
		m.value = counter(f.Metric, f.Help)
	}
	if f.Windowed {
		unit := strings.LastIndexByte(f.Metric, '_')
		summary := func(word, help string) *metric {
			return gauge(f.Metric[:unit]+word+f.Metric[unit:], help+" of "+f.Metric+" over the sliding window.")
		}
		m.max = summary("_max", "Maximum")
		m.min = summary("_min", "Minimum")
		m.mean = summary("_mean", "Mean")
	}
	return m
}

func (m *fieldMetric) add(p *page, l *labels, r *telemetry.Reading) {
	f := r.Field
	l = l.with(f.Row.Label, f.Row.Value)
	if r.Standby && f.Kind == field.Counter {
		// Another source's counter is another series, or rate() would see a jump.
		l = l.with("source", r.Source)
	}
	number, ok := r.Value.Number()
	if !ok {
		p.add(m.value, l.with("value", r.Value.Text()), 1)
		return
	}
	p.add(m.value, l, f.Unit.Base(number))
	if w := r.Window; w.Samples > 0 {
		p.add(m.max, l, f.Unit.Base(w.Max))
		p.add(m.min, l, f.Unit.Base(w.Min))
		p.add(m.mean, l, f.Unit.Base(w.Mean))
	}
}
