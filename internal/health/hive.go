package health

import (
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// attributionWindow is how soon after the kernel's log a hive's count shows the same event.
const attributionWindow = 15 * time.Second

// isAttributed reports whether an event of a whole hive is known to be one GPU's, and so says nothing of the others.
func (m *Monitor) isAttributed(event source.Event, now time.Time) bool {
	own := m.gpus[event.Device.PCI]
	if !event.HiveWide {
		own.attributed[event.Kind] = now
		return false
	}
	for _, e := range m.gpus {
		if e.HiveID == own.HiveID && now.Sub(e.attributed[event.Kind]) <= attributionWindow {
			return true
		}
	}
	return false
}
