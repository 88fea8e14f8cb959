package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

var (
	gpuEvents  = counter("rdcd_gpu_events_total", "Events of one kind and code since the daemon started.")
	nodeEvents = counter("rdcd_node_events_total", "Events that concern no single GPU, such as a switch's errors, since the daemon started.")
)

func (x *Exporter) addEvents(p *page, views []*deviceView) {
	counts := x.engine.EventCounts()
	classes := slices.SortedFunc(maps.Keys(counts), func(a, b telemetry.EventClass) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Code, b.Code), a.Device.Compare(b.Device))
	})
	byDevice := map[device.Key][]telemetry.EventClass{}
	for _, class := range classes {
		if class.NodeWide {
			x.addNodeEvents(p, class, counts[class])
		} else {
			byDevice[class.Device] = append(byDevice[class.Device], class)
		}
	}
	declared := map[device.Vendor][]source.EventKind{}
	for _, c := range x.engine.Sources() {
		if len(c.Events) > 0 {
			declared[c.Vendor] = c.Events
		}
	}
	for _, s := range views {
		l := x.deviceLabels(s.Slot)
		add := func(class telemetry.EventClass) {
			p.add(gpuEvents, l.with("kind", string(class.Kind)).with("code", strconv.FormatUint(class.Code, 10)), float64(counts[class]))
		}
		// Start these series at 0: increase() misses the event that creates a series.
		var fromStart []source.EventKind
		if !s.IsPartition() {
			fromStart = declared[s.Vendor]
		}
		for _, kind := range fromStart {
			add(telemetry.EventClass{Device: s.Key, Kind: kind})
		}
		for _, class := range byDevice[s.Key] {
			if class.Code != 0 || !slices.Contains(fromStart, class.Kind) {
				add(class)
			}
		}
	}
}

func (x *Exporter) addNodeEvents(p *page, class telemetry.EventClass, count uint64) {
	l := x.base().with("kind", string(class.Kind)).with("code", strconv.FormatUint(class.Code, 10))
	if class.Device.PCI != (device.Address{}) {
		l = l.with("pci", class.Device.PCI.String())
	}
	p.add(nodeEvents, l, float64(count))
}
