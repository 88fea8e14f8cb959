package metrics

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// metric describes a family of series.
type metric struct {
	name, help string
	kind       dto.MetricType
}

func gauge(name, help string) *metric   { return &metric{name, help, dto.MetricType_GAUGE} }
func counter(name, help string) *metric { return &metric{name, help, dto.MetricType_COUNTER} }

// page collects a scrape, reusing the last one's messages. It builds the families
// itself because a registry would hash, check and sort every series each time.
type page struct {
	families map[string]*dto.MetricFamily
}

func (p *page) begin() {
	for _, family := range p.families {
		family.Metric = family.Metric[:0]
	}
}

func (p *page) add(m *metric, l *labels, value float64) {
	family := p.families[m.name]
	if family == nil {
		family = &dto.MetricFamily{Name: &m.name, Help: &m.help, Type: &m.kind}
		p.families[m.name] = family
	}
	at := len(family.Metric)
	family.Metric = slices.Grow(family.Metric, 1)[:at+1]
	if family.Metric[at] == nil {
		family.Metric[at] = newSeries(family.GetType())
	}
	series := family.Metric[at]
	series.Label = l.pairs
	if series.Counter != nil {
		*series.Counter.Value = value
	} else {
		*series.Gauge.Value = value
	}
}

func newSeries(kind dto.MetricType) *dto.Metric {
	if kind == dto.MetricType_COUNTER {
		return &dto.Metric{Counter: &dto.Counter{Value: new(float64)}}
	}
	return &dto.Metric{Gauge: &dto.Gauge{Value: new(float64)}}
}

func (p *page) addFlag(m *metric, l *labels, set bool) {
	if set {
		p.add(m, l, 1)
	} else {
		p.add(m, l, 0)
	}
}

// finish returns the page's families and the others, sorted by name. They are
// valid until begin.
func (p *page) finish(others []*dto.MetricFamily) []*dto.MetricFamily {
	for name, family := range p.families {
		clear(family.Metric[len(family.Metric):cap(family.Metric)])
		if len(family.Metric) == 0 {
			delete(p.families, name)
		} else {
			others = append(others, family)
		}
	}
	slices.SortFunc(others, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return others
}
