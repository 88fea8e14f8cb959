package health

import (
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// The driver counts RAS events for a whole XGMI hive, while the kernel log names
// the GPU. attributionWindow is how long the hive's count may lag behind the log.
const attributionWindow = 15 * time.Second

// isAttributed reports whether a hive-wide event repeats one that named a GPU of
// the hive, and so must not count against the others. It remembers each event that names a GPU.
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
