package health

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
)

const (
	// maxIncidents bounds the incidents. Past it the oldest warning goes, or else the oldest.
	maxIncidents = 64
	recordedSpan = time.Minute
	// minIncidentInterval keeps a fault that comes and goes from filling the store.
	minIncidentInterval = 10 * time.Minute

	maxRecordedEvents    = 32
	maxRecordedWorkloads = 16
)

var (
	incidentsLimit = limit.Limit{Name: "incidents", Fix: "save those that matter with `rdcd incidents --output json`"}
	detailLimit    = limit.Limit{Name: "incident_detail", Fix: "see `rdcd events` and `rdcd job list` for the rest"}
)

var recordedFields = []field.ID{
	field.Utilization, field.Power, field.Temperature, field.MemoryTemperature, field.GPUClock, field.MemoryUsed,
	field.ECCCorrectable, field.ECCUncorrectable, field.PCIeReplays,
}

// Incident is a GPU's last minute before it turned bad. It is also the stored
// record: its JSON names are part of the state's format.
type Incident struct {
	ID        uint64          `json:"id"`
	Time      time.Time       `json:"time"`
	PCI       string          `json:"pci"`
	Name      string          `json:"name,omitempty"`
	Failed    bool            `json:"failed,omitempty"`
	Faults    []RecordedFault `json:"faults"`
	Events    []RecordedEvent `json:"events,omitempty"`
	Workloads []job.Workload  `json:"workloads,omitempty"`
	Series    []Series        `json:"series,omitempty"`
}

// RecordedFault is a fault in an incident.
type RecordedFault struct {
	Rule     string `json:"rule"`
	Evidence string `json:"evidence"`
	Action   string `json:"action"`
}

// RecordedEvent is an event in an incident.
type RecordedEvent struct {
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Code    uint64    `json:"code,omitempty"`
	Message string    `json:"message,omitempty"`
}

// Series is a field's samples in an incident, in its own unit: the highest of each second.
type Series struct {
	Field field.ID `json:"field"`
	// Before gives each sample's seconds before the incident, oldest first.
	Before []int   `json:"before"`
	Values []int64 `json:"values"`
}

var incidentTable = state.Table[*Incident]{Name: "incidents"}

// incidents holds the incidents in memory, oldest first, and those that the store has.
type incidents struct {
	kept, stored []*Incident
}

func (n *incidents) load(store *state.Store) error {
	all, err := incidentTable.All(store)
	n.kept = slices.DeleteFunc(slices.Collect(maps.Values(all)), func(i *Incident) bool { return i == nil })
	slices.SortFunc(n.kept, func(a, b *Incident) int { return cmp.Compare(a.ID, b.ID) })
	n.stored = slices.Clone(n.kept)
	return err
}

func (n *incidents) changed() bool { return !slices.Equal(n.kept, n.stored) }

// isNew reports whether any of the rules has no recent incident on the GPU.
func (n *incidents) isNew(gpu device.Address, rules []string, now time.Time) bool {
	return slices.ContainsFunc(rules, func(rule string) bool {
		return !slices.ContainsFunc(n.kept, func(i *Incident) bool {
			return i.PCI == gpu.String() && now.Sub(i.Time).Abs() < minIncidentInterval &&
				slices.ContainsFunc(i.Faults, func(f RecordedFault) bool { return f.Rule == rule })
		})
	})
}

func (n *incidents) add(incident *Incident, limits *limit.Reporter) {
	incident.ID = 1
	if len(n.kept) > 0 {
		incident.ID = n.kept[len(n.kept)-1].ID + 1
	}
	if len(n.kept) >= maxIncidents {
		at := max(0, slices.IndexFunc(n.kept, func(i *Incident) bool { return !i.Failed }))
		limits.Reached(incidentsLimit, "incident %d was removed, since %d are kept", n.kept[at].ID, maxIncidents)
		n.kept = slices.Delete(n.kept, at, at+1)
	}
	n.kept = append(n.kept, incident)
}

func storeIncidents(tx *state.Tx, stored, kept []*Incident) {
	for _, incident := range stored {
		if !slices.Contains(kept, incident) {
			incidentTable.Delete(tx, strconv.FormatUint(incident.ID, 10))
		}
	}
	for _, incident := range kept {
		if !slices.Contains(stored, incident) {
			incidentTable.Put(tx, strconv.FormatUint(incident.ID, 10), incident)
		}
	}
}

// Incidents returns the incidents, oldest first. Callers do not modify them.
func (m *Monitor) Incidents() []*Incident {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.incidents.kept)
}

func (m *Monitor) record(g *GPU, now time.Time) *Incident {
	incident := &Incident{Time: now, PCI: g.PCI.String(), Failed: g.Status == Fail}
	if g.Slot != nil {
		incident.Name = g.Slot.Name
	}
	for _, f := range g.Faults {
		if f.Counts() {
			incident.Faults = append(incident.Faults, RecordedFault{f.Rule, f.Evidence, f.Action})
		}
	}
	for _, e := range m.opts.Engine.Events(0) {
		if e.Device.PCI == g.PCI && !e.Past && now.Sub(e.Time) <= recordedSpan {
			incident.Events = append(incident.Events, RecordedEvent{e.Time, string(e.Kind), e.Code, e.Message})
		}
	}
	if n := len(incident.Events); n > maxRecordedEvents {
		incident.Events = incident.Events[n-maxRecordedEvents:]
		m.opts.Engine.Limits().Reached(detailLimit, "an incident on %s has only the last %d of its %d events", g.PCI, maxRecordedEvents, n)
	}
	if e := m.gpus[g.PCI]; e != nil {
		if len(e.workloads) >= maxRecordedWorkloads {
			m.opts.Engine.Limits().Reached(detailLimit, "an incident on %s names %d workloads, and there may have been more", g.PCI, maxRecordedWorkloads)
		}
		incident.Workloads = e.recentWorkloads()
	}
	for _, id := range recordedFields {
		if s := m.series(source.Pair{Device: device.GPU(g.PCI), Field: id}, now); len(s.Values) > 0 {
			incident.Series = append(incident.Series, s)
		}
	}
	return incident
}

func (m *Monitor) series(pair source.Pair, now time.Time) Series {
	s := Series{Field: pair.Field}
	readings, _, _ := m.opts.Engine.History(pair, now.Add(-recordedSpan), 1<<14) // the field is known
	for _, r := range readings {
		before := max(0, int(now.Sub(r.Time).Seconds()))
		last := len(s.Before) - 1
		switch {
		case !r.Value.Present():
		case last >= 0 && s.Before[last] == before:
			s.Values[last] = max(s.Values[last], r.Value.Int())
		default:
			s.Before = append(s.Before, before)
			s.Values = append(s.Values, r.Value.Int())
		}
	}
	return s
}

// trackWorkloads remembers who is on each GPU, since a fault often kills them before it shows.
func (m *Monitor) trackWorkloads(now time.Time) {
	for _, e := range m.gpus {
		maps.DeleteFunc(e.workloads, func(_ job.Workload, seen time.Time) bool { return now.Sub(seen) > recordedSpan })
	}
	for _, use := range m.opts.Workloads() {
		e := m.gpus[use.Device.PCI]
		w := job.Workload(use.Workload)
		if e != nil && w != (job.Workload{}) && (len(e.workloads) < maxRecordedWorkloads || !e.workloads[w].IsZero()) {
			e.workloads[w] = now
		}
	}
}

func (e *evidence) recentWorkloads() []job.Workload {
	return slices.SortedFunc(maps.Keys(e.workloads), func(a, b job.Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.JobID, b.JobID), cmp.Compare(a.User, b.User))
	})
}
