package health

import (
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// placedWithin is how soon after the kernel's log a hive's count shows the same event.
const placedWithin = 15 * time.Second

// isPlaced reports whether an event of a whole hive is known to be one GPU's, and so says nothing of the others.
func (m *Monitor) isPlaced(event source.Event, now time.Time) bool {
	own := m.gpus[event.Device.PCI]
	if !event.HiveWide {
		own.placed[event.Kind] = now
		return false
	}
	for _, e := range m.gpus {
		if e.HiveID == own.HiveID && now.Sub(e.placed[event.Kind]) <= placedWithin {
			return true
		}
	}
	return false
}
