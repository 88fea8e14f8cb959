package kmsg

import (
	"maps"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// xidGap covers the lines that one exception prints.
	xidGap = 100 * time.Millisecond
	// repeatInterval is how often a complaint that the driver keeps printing is an event.
	repeatInterval = time.Minute
	// maxTracked bounds each of the matcher's maps.
	maxTracked = 4096
)

// gaps has, for the kinds that take several lines, the gap below which a line belongs
// to the same event as the previous one.
var gaps = map[source.EventKind]time.Duration{
	source.Xid: xidGap, source.SXid: xidGap, source.PageFault: time.Second, source.ResetFailed: time.Minute,
	source.EngineReset: time.Second,
}

// burstKey has the impact and the remedy too, so that a mild line cannot hide a grave one.
type burstKey struct {
	gpu    device.Address
	kind   source.EventKind
	code   uint64
	impact source.Impact
	remedy source.Remedy
}

// bursts makes one event of the several lines that tell of it. It holds the time
// that the next line is compared with.
type bursts map[burstKey]time.Duration

// add records a line, and reports whether it begins a new event.
func (b bursts) add(e source.Event, uptime time.Duration) (isNew bool) {
	key := burstKey{e.Device.PCI, e.Kind, e.Code, e.Impact, e.Remedy}
	last, seen := b[key]
	gap, takesLines := gaps[e.Kind]
	isComplaint := !takesLines && e.Impact != ""
	if isComplaint && seen && (uptime-last).Abs() < repeatInterval {
		return false
	}
	if len(b) >= maxTracked {
		clear(b)
	}
	b[key] = uptime
	return !seen || (uptime-last).Abs() >= gap
}

// has reports whether a GPU has had an event of a kind since it last recovered. It is
// for the kinds that have no code, impact or remedy.
func (b bursts) has(gpu device.Address, kind source.EventKind) bool {
	_, seen := b[burstKey{gpu: gpu, kind: kind}]
	return seen
}

func (b bursts) hasAny(gpu device.Address) bool {
	for key := range b {
		if key.gpu == gpu {
			return true
		}
	}
	return false
}

// forget makes each of a GPU's next lines a new event.
func (b bursts) forget(gpu device.Address) {
	maps.DeleteFunc(b, func(key burstKey, _ time.Duration) bool { return key.gpu == gpu })
}
