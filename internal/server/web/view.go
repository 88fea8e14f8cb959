package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const maxEvents = 20

// view is all that page.html is given.
type view struct {
	Node, Version string
	Demo, Paused  bool
	Now           time.Time
	Axis          timeAxis
	// Report, if set, is shown in place of all that follows.
	Report *report

	Status, Summary string
	Faults          []fault
	// Started is the age of a daemon that is younger than the charts' span.
	Started       string
	Notices       []notice
	Incidents     []incidentRow
	NICs          []nicRow
	Tests         []testRow
	BlindSpots    []string
	GPUs          []gpu
	Workloads     []workloadRow
	MoreWorkloads int
	Events        []event
	Findings      []source.Finding
	// Unused are the sources that are not installed or are disabled: most of them, on any one node.
	Sources, Unused []sourceRow
}

type gpu struct {
	Title, PCI, Name, Mode string
	Status, Reason         string
	// Troubled lists the components that have an alarm.
	Troubled string
	// Notes are the faults whose severity is only informational.
	Faults, Notes []fault
	Charts        []chart
	Partitions    []partition
	Workloads     []workloadRow
	MoreWorkloads int
}

type partition struct {
	Label, Load, Memory string
	// Workload is the short form of FullName.
	Workload, FullName, Job string
	// Percent is the length of its bar, if HasLoad.
	Percent            int
	HasLoad, HasMemory bool
}

type fault struct {
	health.Fault
	Status, Age string
	// Incident is the id of the one that recorded the fault, or 0.
	Incident uint64
}

type event struct {
	telemetry.Event
	Place, Age string
}

type sourceRow struct {
	source.Description
	Status string
}

var sourceStatus = map[source.State]string{
	source.Ready: "pass", source.NotLoadable: "fail", source.NoEntryPoint: "fail", source.InitFailed: "fail", source.Restarting: "warn",
}

// header gives the part of the view that every page has. The caller holds the mutex.
func (p *Page) header(now time.Time) *view {
	return &view{
		Node: cmp.Or(p.node, "this node"), Version: p.opts.Version, Demo: p.opts.Demo, Paused: p.opts.Engine.PauseState().Paused, Now: now.UTC(),
	}
}

func (p *Page) view() *view {
	engine := p.opts.Engine
	report := p.opts.Health()
	var rows []row
	byKey := map[device.Key]row{}
	for r := range slices.Chunk(p.watch.Latest(nil), len(watchedFields)) {
		rows = append(rows, r)
		byKey[r[0].Device.Key] = r
	}
	now := time.Now()
	v := p.header(now)
	v.Axis = timeAxis{End: now, Span: span, Step: max(step, p.interval)}
	v.Status = report.Status.String()
	v.Faults = faults(report.Faults, now)
	v.BlindSpots = report.BlindSpots
	v.Findings = slices.Concat(engine.Findings(), p.opts.Findings())
	v.Events = events(engine, byKey, now)
	if uptime := now.Sub(p.started); uptime < span {
		v.Started = age(uptime)
	}
	placements := p.placements(byKey, now)
	v.Workloads, v.MoreWorkloads = workloadRows(placements, maxWorkloads)
	allEvents := engine.Events(0)
	charts := p.liveCharts(rows, v.Axis, func(slot *device.Slot) []mark { return p.marks(v.Axis, slot, report, allEvents) })
	v.GPUs = gpus(rows, report, placements, charts, now)
	incidents := p.opts.Incidents()
	linkIncidents(v.GPUs, incidents)
	v.Incidents = incidentRows(incidents, engine.Devices(), now)
	v.NICs = nicRows(p.opts.NICs())
	v.Tests = p.testRows(now)
	v.Summary = summary(report, v.GPUs)
	for _, s := range engine.Sources() {
		list := &v.Sources
		if s.State == source.NotInstalled || s.State == source.Disabled {
			list = &v.Unused
		}
		*list = append(*list, sourceRow{s.Description, cmp.Or(sourceStatus[s.State], "unknown")})
	}
	v.Notices = notices(v)
	return v
}

// marks gives the daemon's start, and a GPU's latest events and its alarms.
func (p *Page) marks(axis timeAxis, slot *device.Slot, report *health.Report, events []telemetry.Event) []mark {
	var marks []mark
	place := "GPU " + label(slot) + ": "
	for i := range events {
		if e := &events[i]; e.Device.PCI == slot.PCI || e.NodeWide {
			marks = axis.addMark(marks, e.Time, "event", place+eventName(string(e.Kind), e.Code))
		}
	}
	marks = marks[max(0, len(marks)-maxEvents):]
	// The gravest is drawn last, on top of any of the same moment.
	for _, f := range slices.Backward(faults(report.Of(slot.PCI).Faults, axis.End)) {
		if f.Severity >= health.Warn {
			marks = axis.addMark(marks, f.Since, f.Severity.String(), place+f.Rule)
		}
	}
	return axis.addMark(marks, p.started, "start", "rdcd started")
}

func eventName(kind string, code uint64) string {
	if code == 0 {
		return kind
	}
	return fmt.Sprint(kind, " ", code)
}

func gpus(rows []row, report *health.Report, placements []placement, charts map[device.Key][]chart, now time.Time) (gpus []gpu) {
	on := map[device.Key][]placement{}
	for _, h := range placements {
		on[h.Device] = append(on[h.Device], h)
		if whole := device.GPU(h.Device.PCI); h.Device != whole {
			on[whole] = append(on[whole], h)
		}
	}
	for _, r := range rows {
		slot := r[0].Device
		if slot.IsPartition() {
			g := &gpus[len(gpus)-1]
			g.Partitions = append(g.Partitions, newPartition(r, on[slot.Key]))
			continue
		}
		g := gpuFromVerdict(report.Of(slot.PCI), now)
		g.Title = "GPU " + label(slot)
		g.Name = slot.Name
		g.Mode = strings.TrimSpace(slot.ComputePartition + " " + slot.MemoryPartition)
		g.Workloads, g.MoreWorkloads = workloadRows(on[slot.Key], maxWorkloadsPerGPU)
		g.Charts = charts[slot.Key]
		gpus = append(gpus, g)
	}
	for i := range report.GPUs {
		verdict := &report.GPUs[i]
		if verdict.Slot == nil && !slices.ContainsFunc(gpus, func(g gpu) bool { return g.PCI == verdict.PCI.String() }) {
			gpus = append(gpus, gpuFromVerdict(verdict, now))
		}
	}
	return gpus
}

// gpuFromVerdict fills in what health knows, which covers GPUs that no source reads.
func gpuFromVerdict(verdict *health.GPU, now time.Time) gpu {
	g := gpu{Title: "GPU", PCI: verdict.PCI.String(), Status: verdict.Status.String(), Reason: verdict.Reason}
	for _, f := range faults(verdict.Faults, now) {
		if f.Severity == health.Pass {
			g.Notes = append(g.Notes, f)
		} else {
			g.Faults = append(g.Faults, f)
		}
	}
	if verdict.Excused {
		g.Status = "excused"
	}
	var troubled []string
	for _, c := range health.Components {
		if verdict.Components[c] >= health.Warn {
			troubled = append(troubled, string(c))
		}
	}
	g.Troubled = strings.Join(troubled, ", ")
	return g
}

// faults puts the alarms first, and the gravest of them first.
func faults(all []health.Fault, now time.Time) (shown []fault) {
	weight := func(f fault) health.Status {
		if f.Counts() {
			return f.Severity
		}
		return health.Pass
	}
	for _, f := range all {
		status := f.Severity.String()
		if f.Acknowledged {
			status = "acknowledged"
		}
		shown = append(shown, fault{Fault: f, Status: status, Age: age(now.Sub(f.Since))})
	}
	slices.SortStableFunc(shown, func(a, b fault) int { return cmp.Compare(weight(b), weight(a)) })
	return shown
}

// summaryWords has each status of a GPU with its words in the headline, the gravest first.
var summaryWords = [][2]string{
	{"fail", "failing"}, {"warn", "with a warning"}, {"unknown", "unknown"}, {"excused", "excused"},
	{"acknowledged", "with an acknowledged fault"}, {"pass", "healthy"},
}

func summary(report *health.Report, gpus []gpu) string {
	counts := map[string]int{}
	for i := range gpus {
		if gpus[i].Status == "pass" && slices.ContainsFunc(gpus[i].Faults, func(f fault) bool { return f.Acknowledged }) {
			counts["acknowledged"]++
		} else {
			counts[gpus[i].Status]++
		}
	}
	var parts []string
	for _, kind := range summaryWords {
		n := counts[kind[0]]
		noun := ""
		if parts == nil {
			noun = "GPUs "
			if n == 1 {
				noun = "GPU "
			}
		}
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s%s", n, noun, kind[1]))
		}
	}
	if slices.ContainsFunc(report.Faults, func(f health.Fault) bool { return f.Counts() }) {
		parts = append(parts, "a fault of the node")
	}
	return strings.Trim(strings.Join(parts, ", ")+": "+report.Reason, ": ")
}

func newPartition(r row, placements []placement) partition {
	load, used := r.of(field.Utilization), r.of(field.MemoryUsed)
	part := partition{Label: label(load.Device), Load: load.Value.Reason().String(), Memory: used.Value.Reason().String()}
	if v, ok := inBaseUnits(load); ok {
		part.Load = percent(v)
		part.Percent = int(100 * v)
		part.HasLoad = true
	}
	if v, ok := inBaseUnits(used); ok {
		part.Memory = size(v)
		part.HasMemory = true
	}
	if len(placements) > 0 {
		first := placements[0]
		part.Workload = shortName(first.Workload)
		part.FullName = name(first.Workload)
		part.Job = jobID(first.Workload, first.Details.Scheduler)
	}
	if len(placements) > 1 {
		part.Workload += fmt.Sprintf(" +%d", len(placements)-1)
	}
	return part
}

// events gives the newest first.
func events(engine *telemetry.Engine, rows map[device.Key]row, now time.Time) (shown []event) {
	last := engine.LastEvent()
	for _, e := range slices.Backward(engine.Events(last - min(last, maxEvents))) {
		place := e.Device.String()
		if e.NodeWide && e.Device.PCI == (device.Address{}) {
			place = "node"
		} else if r, ok := rows[e.Device]; ok {
			place = "GPU " + label(r[0].Device)
		}
		shown = append(shown, event{e, place, age(now.Sub(e.Time))})
	}
	return shown
}

// label gives "3" for a GPU and "3.1" for a partition, as the command line does.
func label(s *device.Slot) string {
	if s.IsPartition() {
		return fmt.Sprintf("%d.%d", s.Index, s.Partition)
	}
	return fmt.Sprint(s.Index)
}

func age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}
