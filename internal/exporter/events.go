package exporter

import (
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
)

var gpuEvents = counter("rdcd_gpu_events_total", "Events of one kind and code since the daemon started.")

func (x *Exporter) addEvents(p *page) {
	counts := x.engine.EventCounts()
	if len(counts) == 0 {
		return
	}
	listed := map[device.Key]*device.Slot{}
	for _, slot := range x.engine.Devices() {
		listed[slot.Key] = &slot
	}
	for class, n := range counts {
		if slot := listed[class.Device]; slot != nil {
			l := x.deviceLabels(slot).with("kind", string(class.Kind)).with("code", strconv.FormatUint(class.Code, 10))
			p.add(gpuEvents, l, float64(n))
		}
	}
}
