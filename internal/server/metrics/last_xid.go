package metrics

import (
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// lastXids follows the latest Xid of each GPU, which dcgm-exporter serves as a gauge.
type lastXids struct {
	seen  uint64
	codes map[device.Address]uint64
}

func (l *lastXids) update(engine *telemetry.Engine, views []*deviceView) {
	if l.codes == nil {
		l.codes = map[device.Address]uint64{}
	}
	for _, event := range engine.Events(l.seen) {
		l.seen = event.Sequence
		listed := slices.ContainsFunc(views, func(v *deviceView) bool { return v.PCI == event.Device.PCI })
		if event.Kind == source.Xid && !event.Past && listed {
			l.codes[event.Device.PCI] = event.Code
		}
	}
	for _, v := range views {
		v.lastXid = l.codes[v.PCI]
	}
}

// lastXid is 0 until there is one.
func lastXid(e *entry) (float64, bool) {
	return float64(e.lastXid), e.Vendor == device.NVIDIA && !e.IsPartition()
}
