package health

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// lastReport is when a kind of event was last reported for a GPU, and by which source.
type lastReport struct {
	at       time.Time
	source   string
	code     uint64
	hiveWide bool
}

// takeEvents files each event that has come under its rule, for its GPU, its hive or the node.
func (m *Monitor) takeEvents(now time.Time) {
	reports, dropped := m.inbox.take()
	if dropped > 0 {
		m.opts.Engine.Limits().Reached(inboxLimit, "%d events came faster than they could be judged, so the health rules count too few", dropped)
	}
	for _, report := range reports {
		m.lastRecord = max(m.lastRecord, report.Record)
		m.node.changed = true
		m.takeEvent(report, now)
	}
}

func (m *Monitor) takeEvent(report telemetry.EventReport, now time.Time) {
	event := report.Event
	at := now
	if event.Past && event.Time.Before(now) {
		at = event.Time
	}
	if event.Kind == source.NICError || event.Kind == source.NICRecovery {
		m.takeNICEvent(event, at)
		return
	}
	// A second report of a recovery counts too, since the first may have overtaken the fault's.
	if event.Recovered {
		m.noteRecovery(event, at)
	}
	if earlier := report.Replaces; earlier != nil {
		m.retract(*earlier)
		event.Count = earlier.Count
	}
	event.HiveWide = event.HiveWide && !m.isOutsideHive(event.Device.PCI)
	r := ruleFor(event)
	if r == nil || event.Count == 0 || event.Past && !needsRemedy(event) {
		return
	}
	if event.HiveWide {
		event.Message = hiveMessage(event)
	}
	for _, e := range m.subjectsOf(event, r, at) {
		if e.isDuplicate(event, at) {
			continue
		}
		e.reports[event.Kind] = lastReport{at, event.Source, event.Code, event.HiveWide}
		e.addEvent(r, event, at)
		if event.Past && event.SetsRecoveryAction {
			e.asked = event.Remedy
		}
	}
}

func (m *Monitor) retract(event source.Event) {
	e := m.gpus[event.Device.PCI]
	r := ruleFor(event)
	if e == nil || r == nil || e.events[r.name] == nil {
		return
	}
	e.events[r.name].retract(event.Count)
}

// subjectsOf returns the GPUs that an event counts against, or the node.
func (m *Monitor) subjectsOf(event source.Event, r *rule, at time.Time) []*evidence {
	if event.NodeWide {
		return []*evidence{m.node}
	}
	own := m.evidenceOf(event.Device.PCI)
	switch {
	case own == nil:
		return nil
	case event.HiveWide:
		return m.hiveSubjects(own, event, r, at)
	default:
		return []*evidence{own}
	}
}

// isDuplicate reports whether an event is one that is already counted: a hive's event that
// another of its GPUs reported, or a slow source's report of a fault that a reset has ended.
func (e *evidence) isDuplicate(event source.Event, at time.Time) bool {
	last, reported := e.reports[event.Kind]
	if !reported || last.code != event.Code {
		return false
	}
	if e.resetAt.Before(last.at) {
		return event.HiveWide && last.hiveWide && at.Sub(last.at) <= attributionWindow
	}
	return needsRemedy(event) && event.Code == 0 && event.Record == 0 && last.source != event.Source && at.Sub(last.at) <= e.thresholds.Reset
}

// evidenceOf makes room for a GPU that no source lists, such as one whose driver failed
// to start. It returns nil past the limit on devices.
func (m *Monitor) evidenceOf(address device.Address) *evidence {
	if m.gpus[address] == nil && len(m.gpus) < 2*device.MaxDevices {
		e := newEvidence()
		e.now = m.node.now
		e.thresholds = m.opts.Thresholds
		m.gpus[address] = e
	}
	return m.gpus[address]
}
