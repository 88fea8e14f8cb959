package health

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// The records that let faults and events outlive the daemon. Each table has one, and
// both are written together, so that they agree on how far the kernel log was read.
// The JSON names are part of the state's format.

const (
	recordKey      = "latest"
	maxSavedEvents = 256
)

var (
	faultTable = state.Table[savedBoot]{Name: "faults"}
	eventTable = state.Table[[]savedEvent]{Name: "events"}
)

// savedBoot is what holds until the node reboots.
type savedBoot struct {
	BootID string `json:"boot_id"`
	// LastRecord is the last record of the kernel log that has been judged.
	LastRecord uint64 `json:"last_record,omitempty"`
	// Subjects has each GPU under its address, and the node under "node".
	Subjects map[string]savedSubject `json:"subjects"`
	// Ports has the RDMA ports that have been up, and NICFailures the kernel's message for each failed NIC.
	Ports       map[string]savedPort `json:"ports,omitempty"`
	NICFailures map[string]string    `json:"nic_failures,omitempty"`
}

type savedSubject struct {
	UUID        string                      `json:"uuid,omitempty"`
	Found       bool                        `json:"found,omitempty"`
	LinksSeenUp uint64                      `json:"links_seen_up,omitempty"`
	Asked       source.Remedy               `json:"asked,omitempty"`
	Faults      []savedFault                `json:"faults,omitempty"`
	Events      map[string]recentEvents     `json:"events,omitempty"`
	Rises       map[field.ID]slidingSum     `json:"rises,omitempty"`
	Counters    map[field.ID]counterReading `json:"counters,omitempty"`
}

type savedFault struct {
	Rule     string    `json:"rule"`
	Evidence string    `json:"evidence"`
	Action   string    `json:"action"`
	Since    time.Time `json:"since"`
	Level    float64   `json:"level,omitempty"`
	ByEvents bool      `json:"by_events,omitempty"`
}

type savedEvent struct {
	Time      time.Time        `json:"time"`
	PCI       string           `json:"pci"`
	Partition int32            `json:"partition"`
	Port      uint8            `json:"port,omitempty"`
	Kind      source.EventKind `json:"kind"`
	Code      uint64           `json:"code,omitempty"`
	Message   string           `json:"message"`
	Impact    source.Impact    `json:"impact"`
	Remedy    source.Remedy    `json:"remedy"`
	Count     uint64           `json:"count"`
	Source    string           `json:"source,omitempty"`
	Recovered bool             `json:"recovered,omitempty"`
	NodeWide  bool             `json:"node_wide,omitempty"`
	HiveWide  bool             `json:"hive_wide,omitempty"`
}

// readBootID returns what tells one boot from the next. It is empty if there is no host,
// as in the demo, and nothing is then saved.
func readBootID(hostRoot string) string {
	const path = "/proc/sys/kernel/random/boot_id"
	if hostRoot == "" {
		return ""
	}
	// A container that lacks the host's /proc still runs on the host's kernel.
	hosts, _ := sysfs.ReadText(filepath.Join(hostRoot, path))
	own, _ := sysfs.ReadText(path)
	return cmp.Or(hosts, own)
}

// restore takes up the saved events and, unless the node has rebooted, the saved faults.
func (m *Monitor) restore() error {
	boots, faultsErr := faultTable.All(m.opts.Store)
	lists, eventsErr := eventTable.All(m.opts.Store)
	if boot := boots[recordKey]; boot.BootID == m.bootID {
		m.lastRecord = boot.LastRecord
		m.network.restore(boot)
		for name, saved := range boot.Subjects {
			if name == wholeNode {
				m.node.restore(saved)
			} else if address, err := device.ParseAddress(name); err == nil && m.evidenceOf(address) != nil {
				m.gpus[address].restore(saved)
			}
		}
	}
	var events []source.Event
	for _, s := range lists[recordKey] {
		address, _ := device.ParseAddress(s.PCI) // it was written from one
		events = append(events, source.Event{
			Time: s.Time, Device: device.Key{PCI: address, Partition: s.Partition, Port: s.Port}, Kind: s.Kind, Code: s.Code, Message: s.Message,
			Impact: s.Impact, Remedy: s.Remedy, Count: s.Count, Source: s.Source, Recovered: s.Recovered, NodeWide: s.NodeWide, HiveWide: s.HiveWide,
		})
	}
	m.opts.Engine.RestoreEvents(events, m.lastRecord)
	return errors.Join(faultsErr, eventsErr)
}

// restore leaves out the rules that only a later release knows.
func (e *evidence) restore(saved savedSubject) {
	e.uuid = saved.UUID
	e.found = saved.Found
	e.linksSeenUp = saved.LinksSeenUp
	e.asked = saved.Asked
	maps.Copy(e.rises, saved.Rises)
	maps.Copy(e.previous, saved.Counters)
	for _, f := range saved.Faults {
		if r := ruleNamed(f.Rule); r != nil {
			e.faults = append(e.faults, r.fault(outcome{evidence: f.Evidence, action: f.Action, level: f.Level, byEvents: f.ByEvents}, f.Since))
		}
	}
	e.restored = e.faults
	for name, seen := range saved.Events {
		if ruleNamed(name) != nil {
			e.events[name] = &seen
		}
	}
}

// savedBoot returns a copy that shares nothing with the monitor. The caller holds mu.
func (m *Monitor) savedBoot() savedBoot {
	boot := savedBoot{BootID: m.bootID, LastRecord: m.lastRecord, Subjects: map[string]savedSubject{wholeNode: m.node.saved()}}
	for address, e := range m.gpus {
		boot.Subjects[address.String()] = e.saved()
	}
	boot.Ports, boot.NICFailures = m.network.saved()
	return boot
}

func (e *evidence) saved() savedSubject {
	saved := savedSubject{
		UUID: e.uuid, Found: e.found, LinksSeenUp: e.linksSeenUp, Asked: e.asked,
		Events: map[string]recentEvents{}, Rises: map[field.ID]slidingSum{}, Counters: map[field.ID]counterReading{},
	}
	for _, f := range e.faults {
		saved.Faults = append(saved.Faults, savedFault{f.Rule, f.Evidence, f.Action, f.Since, f.Level, f.byEvents})
	}
	for name, seen := range e.events {
		copied := *seen
		copied.Sum = slices.Clone(seen.Sum)
		saved.Events[name] = copied
	}
	for id, sum := range e.rises {
		if id != field.PowerResidency && sum.within(e.now, e.spanOf(id)) > 0 {
			saved.Rises[id] = slices.Clone(sum)
		}
	}
	for _, id := range restartingFields {
		if c, known := e.previous[id]; known {
			saved.Counters[id] = c
		}
	}
	return saved
}

// savedEvents leaves out the records that have not been judged, which the next daemon will read.
func (m *Monitor) savedEvents(lastRecord uint64) []savedEvent {
	var saved []savedEvent
	for _, e := range m.opts.Engine.Events(0) {
		if e.Record <= lastRecord {
			saved = append(saved, savedEvent{
				Time: e.Time, PCI: e.Device.PCI.String(), Partition: e.Device.Partition, Port: e.Device.Port, Kind: e.Kind, Code: e.Code, Message: e.Message,
				Impact: e.Impact, Remedy: e.Remedy, Count: e.Count, Source: e.Source, Recovered: e.Recovered, NodeWide: e.NodeWide, HiveWide: e.HiveWide,
			})
		}
	}
	return saved[max(0, len(saved)-maxSavedEvents):]
}
