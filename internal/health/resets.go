package health

import (
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// A fault that needs a reset ends when one is seen. Most drivers log it. Where a driver
// does not, it shows in the driver withdrawing its request for one, or in the counters
// that begin again at 0.

// counterLag is how long after a reset the counters may take to show it.
const counterLag = 30 * time.Second

// restartingFields begin again at 0 when a GPU with the trait SilentReset is reset.
var restartingFields = []field.ID{field.Energy, field.ECCUncorrectable}

// noteRecovery takes in an event that tells of a successful reset.
func (m *Monitor) noteRecovery(event source.Event, at time.Time) {
	if event.NodeWide {
		m.node.noteRemedy(source.RemedyReset, at)
		return
	}
	if e := m.gpus[event.Device.PCI]; e != nil {
		e.noteRemedy(source.RemedyReset, at)
	}
	// A hive is reset as a whole.
	if seen := m.node.events[hiveFatalError.name]; seen != nil && !isHeavier(seen.Remedy, source.RemedyReset) {
		m.node.end(hiveFatalError.name)
		m.node.resetAt = at
	}
}

// noteRemedy ends the faults that a remedy cures. A reset that works also disproves one that failed.
func (e *evidence) noteRemedy(remedy source.Remedy, at time.Time) {
	e.resetAt = at
	for name, seen := range e.events {
		if seen.awaitsRemedy() && (!isHeavier(seen.Remedy, remedy) || name == "reset_failed") {
			e.end(name)
		}
	}
}

func (e *evidence) end(rule string) {
	delete(e.events, rule)
	e.urgent = true
}

// followRecoveryAction notes a remedy when the driver no longer asks for it.
func (e *evidence) followRecoveryAction() {
	action, known := e.number(field.RecoveryAction)
	remedy, _ := e.askedRemedy()
	switch {
	case remedy != source.RemedyNone:
		e.asked = remedy
	case known && action == field.RecoveryNone && e.asked != "":
		e.noteRemedy(e.asked, e.now)
		e.asked = ""
	}
}

// followRestartingCounters notes a reset when a counter has gone back. The reset came at
// some time since the reading before, so a fault that may have followed it stays.
func (e *evidence) followRestartingCounters(readings []telemetry.Reading) {
	if !e.Traits.SilentReset {
		return
	}
	for _, id := range restartingFields {
		r := &readings[columns[id]]
		if !r.Value.Present() {
			continue
		}
		before := e.previous[id]
		e.previous[id] = counterReading{r.Value.Int(), r.Source, r.Time}
		if before.Source != r.Source || r.Value.Int() >= before.Value {
			continue
		}
		e.resetAt = e.now
		e.changed = true
		for name, seen := range e.events {
			cameFirst := seen.Last.Before(before.Time) || !seen.Past && e.now.Sub(seen.Last) > counterLag
			if seen.Remedy == source.RemedyReset && cameFirst {
				e.end(name)
			}
		}
	}
}

// followNodeResets ends a fault of the node that needs a reset, once every GPU has had one.
func (m *Monitor) followNodeResets() {
	for name, seen := range m.node.events {
		if seen.Remedy == source.RemedyReset && m.allResetAfter(seen.Last) {
			m.node.end(name)
		}
	}
}

func (m *Monitor) allResetAfter(t time.Time) bool {
	listed := false
	for _, e := range m.gpus {
		if e.Slot != nil && !e.resetAt.After(t) {
			return false
		}
		listed = listed || e.Slot != nil
	}
	return listed
}
