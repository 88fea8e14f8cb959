package exporter

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/rdcd/rdcd/internal/telemetry"
)

// metric describes a family of series.
type metric struct {
	name, help string
	kind       dto.MetricType
}

func gauge(name, help string) *metric   { return &metric{name, help, dto.MetricType_GAUGE} }
func counter(name, help string) *metric { return &metric{name, help, dto.MetricType_COUNTER} }

type label struct{ name, value string }

// labels are sorted by name, and shared between series: with copies them.
type labels []label

// with adds a label. An empty value is no label, as it is to Prometheus.
func (l labels) with(name, value string) labels {
	if value == "" {
		return l
	}
	return l.appendWith(make(labels, 0, len(l)+1), label{name, value})
}

func (l labels) appendWith(dst labels, extra label) labels {
	at := len(l)
	for at > 0 && l[at-1].name >= extra.name {
		at--
	}
	return append(append(append(dst, l[:at]...), extra), l[at:]...)
}

type series struct {
	labels labels
	value  float64
}

type family struct {
	*metric // of its first series
	series  []series
}

// page collects one scrape. It builds the families itself because a registry
// would hash, check and sort every series again at each scrape. It is reused, so
// some families may be empty.
type page struct {
	byName   map[string]*family
	families []*family // sorted by name
	readings []telemetry.Reading
	labels   labels // the memory of with
	textBuffer
}

func (p *page) empty() {
	for _, f := range p.families {
		clear(f.series)
		f.series = f.series[:0]
	}
	p.labels = p.labels[:0]
}

// with is labels.with without garbage. Its result lasts until the page is emptied.
func (p *page) with(l labels, name, value string) labels {
	if value == "" {
		return l
	}
	start := len(p.labels)
	p.labels = l.appendWith(p.labels, label{name, value})
	return p.labels[start:]
}

func (p *page) add(m *metric, l labels, value float64) {
	f := p.byName[m.name]
	if f == nil {
		at, _ := slices.BinarySearchFunc(p.families, m.name, func(f *family, name string) int { return cmp.Compare(f.name, name) })
		f = &family{}
		p.byName[m.name], p.families = f, slices.Insert(p.families, at, f)
	}
	if len(f.series) == 0 {
		f.metric = m
	}
	f.series = append(f.series, series{l, value})
}

func (p *page) addFlag(m *metric, l labels, set bool) {
	if set {
		p.add(m, l, 1)
	} else {
		p.add(m, l, 0)
	}
}

// messages returns the page's families and the others, sorted by name.
func (p *page) messages(others []*dto.MetricFamily) []*dto.MetricFamily {
	for _, f := range p.families {
		if len(f.series) > 0 {
			others = append(others, f.message())
		}
	}
	slices.SortFunc(others, func(a, b *dto.MetricFamily) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return others
}

func (f *family) message() *dto.MetricFamily {
	message := &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind}
	for _, s := range f.series {
		m := &dto.Metric{Label: make([]*dto.LabelPair, len(s.labels))}
		for i, l := range s.labels {
			m.Label[i] = &dto.LabelPair{Name: &l.name, Value: &l.value}
		}
		if f.kind == dto.MetricType_COUNTER {
			m.Counter = &dto.Counter{Value: new(s.value)}
		} else {
			m.Gauge = &dto.Gauge{Value: new(s.value)}
		}
		message.Metric = append(message.Metric, m)
	}
	return message
}
