package metrics

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"
)

// labels is a set of labels, sorted by name. The sets form a tree that serves as a
// cache: with returns a child of its receiver. A scrape calls with in nearly the same
// order as the scrape before, so the nth call on a set usually finds its result in
// derived[n] and allocates nothing. rewind drops the children that went unused.
type labels struct {
	pairs []*dto.LabelPair
	// name and value are what it adds to the set that it came from.
	name, value string
	derived     []*labels
	used        int
}

// with adds a label. An empty value is no label, as it is to Prometheus.
func (l *labels) with(name, value string) *labels {
	if value == "" {
		return l
	}
	if l.used == len(l.derived) {
		l.derived = append(l.derived, nil)
	}
	next := l.derived[l.used]
	if next == nil || next.name != name || next.value != value {
		next = l.derive(name, value)
		l.derived[l.used] = next
	}
	l.used++
	next.rewind()
	return next
}

func (l *labels) derive(name, value string) *labels {
	next := &labels{name: name, value: value}
	at, _ := slices.BinarySearchFunc(l.pairs, name, func(p *dto.LabelPair, name string) int { return cmp.Compare(p.GetName(), name) })
	next.pairs = slices.Concat(l.pairs[:at], []*dto.LabelPair{{Name: &next.name, Value: &next.value}}, l.pairs[at:])
	return next
}

// rewind prepares the set for another scrape.
func (l *labels) rewind() {
	clear(l.derived[l.used:])
	l.derived = l.derived[:l.used]
	l.used = 0
}
