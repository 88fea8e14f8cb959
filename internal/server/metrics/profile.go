package metrics

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/workload"
)

// profiles are the names, units and labels of other exporters.
var profiles = map[string]func() *profile{
	"amd":          func() *profile { return amdProfile("") },
	"amd-prefixed": func() *profile { return amdProfile("amd_") },
	"dcgm":         dcgmProfile,
	"jobstats":     jobstatsProfile,
	"rdc":          rdcProfile,
}

// partitionStyle says how a profile shows a partitioned GPU.
type partitionStyle int

const (
	wholeGPUsOnly        partitionStyle = iota
	partitionsAndGPU                    // as rdcd does
	partitionsReplaceGPU                // and the first has the GPU's own values
)

// profile is one exporter's way of naming things.
type profile struct {
	name       string
	prefix     string
	partitions partitionStyle
	labels     []labelRule
	// nodeLabels go on the node's own series too.
	nodeLabels []labelRule
	rules      []rule
}

// entry is a device as a profile lists it.
type entry struct {
	*deviceView
	plan *plan
	// number is its place among the profile's entries.
	number int
	// gpus counts the GPUs that are present on the node.
	gpus int
	work workload.Workload
}

type labelRule struct {
	name  string
	value func(*entry) string
}

// rule makes one series of an entry.
type rule struct {
	name  string
	field field.ID
	// per is how many of the field's unit make one of the metric's; 0 stands for 1.
	per     float64
	counter bool
	// labels are names and values in turn.
	labels []string
	// only, if set, chooses the entries that have the series.
	only func(*entry) bool
	// ofGPU is set for a field that partitions have, where the GPU's is meant.
	ofGPU bool
	// onRequest is set if the field is read only when --fields has it.
	onRequest bool

	// A rule with no field has these. ofNode makes it one series for the node.
	compute func(*entry) (float64, bool)
	help    string
	ofNode  bool
	// valueLabel, if set, names a label that repeats the value.
	valueLabel string

	metric *metric
}

func (p *profile) prepare(name string) *profile {
	p.name = name
	for i := range p.rules {
		r := &p.rules[i]
		if f, ok := field.ByID(r.field); ok {
			r.help = "From " + f.Name + ". " + f.Help
		}
		r.metric = gauge(p.prefix+r.name, r.help)
		if r.counter {
			r.metric = counter(p.prefix+r.name, r.help)
		}
	}
	return p
}

func (p *profile) sharedName(other *profile) string {
	for _, r := range p.rules {
		if slices.ContainsFunc(other.rules, func(o rule) bool { return o.metric.name == r.metric.name }) {
			return r.metric.name
		}
	}
	return ""
}

// labelNames lists the labels that a fixed one must not repeat. Node labels are
// left out: a fixed label of the same name replaces one.
func (p *profile) labelNames() (names []string) {
	for _, l := range p.labels {
		names = append(names, l.name)
	}
	for _, r := range p.rules {
		for pair := range slices.Chunk(r.labels, 2) {
			names = append(names, pair[0])
		}
	}
	return names
}

func (p *profile) add(page *page, plan *plan, views []*deviceView) {
	node := entry{plan: plan}
	for _, s := range views {
		if !s.IsPartition() && !s.Lost {
			node.gpus++
		}
	}
	nodeLabels := plan.base()
	for _, l := range p.nodeLabels {
		if _, fixed := plan.opts.Labels[l.name]; !fixed {
			nodeLabels = nodeLabels.with(l.name, l.value(&node))
		}
	}
	p.addEntry(page, nodeLabels, &node)

	e := node
	for _, s := range views {
		if p.partitions == wholeGPUsOnly && s.IsPartition() || p.partitions == partitionsReplaceGPU && len(s.partitions) > 0 {
			continue
		}
		e.deviceView = s
		e.work = s.mergedWorkload()
		l := nodeLabels
		for _, label := range p.labels {
			l = l.with(label.name, label.value(&e))
		}
		p.addEntry(page, l, &e)
		e.number++
	}
}

func (p *profile) addEntry(page *page, l *labels, e *entry) {
	for i := range p.rules {
		r := &p.rules[i]
		if r.ofNode != (e.deviceView == nil) || r.only != nil && !r.only(e) {
			continue
		}
		if value, ok := p.value(r, e); ok {
			own := l
			for pair := range slices.Chunk(r.labels, 2) {
				own = own.with(pair[0], pair[1])
			}
			if r.valueLabel != "" {
				own = own.with(r.valueLabel, strconv.Itoa(int(value)))
			}
			page.add(r.metric, own, value)
		}
	}
}

func (p *profile) value(r *rule, e *entry) (float64, bool) {
	if r.compute != nil {
		return r.compute(e)
	}
	column, watched := e.plan.column[r.field]
	if !watched {
		return 0, false
	}
	reading := &e.readings[column]
	if e.IsPartition() && (r.ofGPU || !reading.Field.PerPartition) {
		if p.partitions != partitionsReplaceGPU || e.deviceView != e.gpu.partitions[0] {
			return 0, false
		}
		reading = &e.gpu.readings[column]
	}
	number, ok := reading.Value.Number()
	// Omit a standby source's counter: no label here could tell it from the primary's.
	return number / cmp.Or(r.per, 1), ok && (!reading.Standby || reading.Field.Kind != field.Counter)
}

// each makes a rule for every row of a family, with the row's number as a label.
func each(ids []field.ID, label string, like rule) []rule {
	rules := make([]rule, len(ids))
	for i, id := range ids {
		f, _ := field.ByID(id)
		rules[i] = like
		rules[i].field = id
		rules[i].labels = append([]string{label, f.Row.Value}, like.labels...)
	}
	return rules
}

const (
	thousand = 1e3
	million  = 1e6
	mebibyte = 1 << 20
)
