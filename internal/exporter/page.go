package exporter

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"
)

// metric describes a family of series.
type metric struct {
	name, help string
	kind       dto.MetricType
}

func gauge(name, help string) *metric   { return &metric{name, help, dto.MetricType_GAUGE} }
func counter(name, help string) *metric { return &metric{name, help, dto.MetricType_COUNTER} }

// labels are sorted by name, and shared between series: with copies them.
type labels []*dto.LabelPair

// with adds a label. An empty value is no label, as it is to Prometheus.
func (l labels) with(name, value string) labels {
	if value == "" {
		return l
	}
	at, _ := slices.BinarySearchFunc(l, name, func(p *dto.LabelPair, name string) int { return cmp.Compare(p.GetName(), name) })
	return slices.Concat(l[:at], labels{{Name: &name, Value: &value}}, l[at:])
}

// page collects one scrape. It builds the families itself because a registry
// would hash, check and sort every series again at each scrape.
type page struct {
	families map[string]*dto.MetricFamily
}

func newPage() *page { return &page{families: map[string]*dto.MetricFamily{}} }

func (p *page) add(m *metric, l labels, value float64) {
	family := p.families[m.name]
	if family == nil {
		family = &dto.MetricFamily{Name: &m.name, Help: &m.help, Type: &m.kind}
		p.families[m.name] = family
	}
	series := &dto.Metric{Label: l}
	if m.kind == dto.MetricType_COUNTER {
		series.Counter = &dto.Counter{Value: &value}
	} else {
		series.Gauge = &dto.Gauge{Value: &value}
	}
	family.Metric = append(family.Metric, series)
}

func (p *page) addFlag(m *metric, l labels, set bool) {
	if set {
		p.add(m, l, 1)
	} else {
		p.add(m, l, 0)
	}
}

// finish returns the page's families and the others, sorted by name.
func (p *page) finish(others []*dto.MetricFamily) []*dto.MetricFamily {
	for _, family := range p.families {
		others = append(others, family)
	}
	slices.SortFunc(others, func(a, b *dto.MetricFamily) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return others
}
