package health

import (
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// The driver counts some events for a whole hive, while the kernel log may name the
// GPU. attributionWindow is how long the hive's count may lag behind the log.
const attributionWindow = 15 * time.Second

// isOutsideHive reports whether a GPU is known to be in no hive.
func (m *Monitor) isOutsideHive(address device.Address) bool {
	e := m.gpus[address]
	return e != nil && e.Slot != nil && e.HiveID == "" && e.linksSeenUp == 0
}

// hiveSubjects returns whom a hive-wide event counts against: every GPU of the hive, or
// none if it repeats an event that named one of them. If the hive's GPUs are not known,
// a fatal error is the node's.
func (m *Monitor) hiveSubjects(reporter *evidence, event source.Event, r *rule, at time.Time) []*evidence {
	if reporter.Slot == nil || reporter.HiveID == "" {
		if r == &hiveFatalError {
			return []*evidence{m.node}
		}
		return []*evidence{reporter}
	}
	var hive []*evidence
	for _, e := range m.gpus {
		if e.Slot == nil || e.HiveID != reporter.HiveID {
			continue
		}
		if last, reported := e.reports[event.Kind]; reported && !last.hiveWide && at.Sub(last.at) <= attributionWindow {
			return nil
		}
		hive = append(hive, e)
	}
	return hive
}

// hiveMessage makes sure that the evidence does not seem to name a GPU.
func hiveMessage(event source.Event) string {
	if strings.Contains(event.Message, "hive") {
		return event.Message
	}
	return event.Message + " (on any GPU of the hive; the driver does not say which)"
}
