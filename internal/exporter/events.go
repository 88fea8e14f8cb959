package exporter

import (
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

var gpuEvents = counter("rdcd_gpu_events_total", "Events of one kind and code since the daemon started.")

func (x *Exporter) addEvents(p *page) {
	counts := x.engine.EventCounts()
	if counts == nil {
		counts = map[telemetry.EventClass]uint64{}
	}
	listed := map[device.Key]*device.Slot{}
	for _, slot := range x.engine.Devices() {
		listed[slot.Key] = &slot
		if slot.Vendor != device.AMD || slot.IsPartition() {
			continue
		}
		// increase() cannot see the event with which a series begins.
		for _, kind := range source.AMDEventKinds() {
			counts[telemetry.EventClass{Device: slot.Key, Kind: kind}] += 0
		}
	}
	for class, n := range counts {
		if slot := listed[class.Device]; slot != nil {
			l := x.deviceLabels(slot).with("kind", string(class.Kind)).with("code", strconv.FormatUint(class.Code, 10))
			p.add(gpuEvents, l, float64(n))
		}
	}
}
