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

var gpuEvents = counter("rdcd_gpu_events_total", "Events of one kind and code since the daemon started.")

func (x *Exporter) addEvents(p *page, views []*deviceView) {
	counts := x.engine.EventCounts()
	classes := slices.SortedFunc(maps.Keys(counts), func(a, b telemetry.EventClass) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Code, b.Code))
	})
	byDevice := map[device.Key][]telemetry.EventClass{}
	for _, class := range classes {
		byDevice[class.Device] = append(byDevice[class.Device], class)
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
