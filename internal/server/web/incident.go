package web

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/workload"
)

const maxIncidentRows = 10

// incidentMeasures are the charts of an incident.
var incidentMeasures = []measure{
	{title: "Utilisation", class: "load", field: field.Utilization, top: 1, format: percent},
	{title: "Power", class: "power", field: field.Power, top: 10, format: watts},
	{title: "Temperature", class: "heat", field: field.Temperature, top: 100, format: celsius},
	{title: "Memory", class: "memory", field: field.MemoryUsed, top: 1 << 30, format: size},
	{title: "Clock", class: "load", field: field.GPUClock, top: 1e9, format: megahertz},
	{title: "Memory temperature", class: "heat", field: field.MemoryTemperature, top: 100, format: celsius},
	{title: "Corrected errors", class: "power", field: field.ECCCorrectable, top: 1, format: count},
	{title: "Uncorrectable errors", class: "power", field: field.ECCUncorrectable, top: 1, format: count},
	{title: "PCIe replays", class: "memory", field: field.PCIeReplays, top: 1, format: count},
}

type incidentRow struct {
	ID                        uint64
	Place, Status, Age, Rules string
}

// incidentRows gives the latest incidents, the newest first.
func incidentRows(incidents []*health.Incident, slots []device.Slot, now time.Time) (rows []incidentRow) {
	for _, incident := range slices.Backward(incidents[max(0, len(incidents)-maxIncidentRows):]) {
		var rules []string
		for _, f := range incident.Faults {
			rules = append(rules, f.Rule)
		}
		rows = append(rows, incidentRow{
			ID: incident.ID, Place: deviceTitle(slots, incident.PCI, device.Whole), Status: incidentStatus(incident),
			Age: age(now.Sub(incident.Time)), Rules: list(rules),
		})
	}
	return rows
}

func incidentStatus(incident *health.Incident) string {
	if incident.Failed {
		return "fail"
	}
	return "warn"
}

// linkIncidents gives each fault the first incident that recorded it. A fault that
// soon came back has no incident of its own, and gets the latest earlier one.
func linkIncidents(gpus []gpu, incidents []*health.Incident) {
	for i := range gpus {
		for j := range gpus[i].Faults {
			f := &gpus[i].Faults[j]
			hasRule := func(recorded health.RecordedFault) bool { return recorded.Rule == f.Rule }
			for _, incident := range incidents {
				if incident.PCI != gpus[i].PCI || !slices.ContainsFunc(incident.Faults, hasRule) {
					continue
				}
				f.Incident = incident.ID
				if !incident.Time.Before(f.Since) {
					break
				}
			}
		}
	}
}

func (p *Page) incidentReport(id string) *report {
	incidents := p.opts.Incidents()
	at := slices.IndexFunc(incidents, func(i *health.Incident) bool { return strconv.FormatUint(i.ID, 10) == id })
	if at < 0 {
		return missingReport(fmt.Sprintf("No incident %q is kept", id))
	}
	incident := incidents[at]
	place := deviceTitle(p.opts.Engine.Devices(), incident.PCI, device.Whole)
	r := &report{
		Title: fmt.Sprintf("Incident %d on %s", incident.ID, place), Status: incidentStatus(incident), Final: true,
		Facts: []fact{{"Time", dateTime(incident.Time)}}, Events: incident.Events,
		Legend: "The minute before the fault. A point is the highest sample of its second.",
		axis:   timeAxis{End: incident.Time, Span: time.Minute, Step: time.Second},
	}
	var marks []mark
	for _, e := range incident.Events {
		marks = r.axis.addMark(marks, e.Time, "event", eventName(e.Kind, e.Code))
	}
	for _, f := range incident.Faults {
		r.Problems = append(r.Problems, problem{f.Rule, f.Evidence, f.Action})
		marks = r.axis.addMark(marks, incident.Time, r.Status, f.Rule)
	}
	for _, recorded := range incident.Workloads {
		w := workload.Workload(recorded)
		r.Workloads = append(r.Workloads, workloadRow{Name: name(w), Job: jobID(w, "")})
	}
	r.Devices = []reportedDevice{{
		Title: place, PCI: incident.PCI, Facts: []fact{{"Model", cmp.Or(incident.Name, "unknown")}}, Charts: incidentCharts(incident, r.axis, marks),
	}}
	return r
}

func incidentCharts(incident *health.Incident, axis timeAxis, marks []mark) (charts []chart) {
	for _, m := range incidentMeasures {
		at := slices.IndexFunc(incident.Series, func(s health.Series) bool { return s.Field == m.field })
		if at < 0 {
			continue
		}
		series := incident.Series[at]
		f, _ := field.ByID(m.field) // every measure is in the catalogue
		t := &trace{maxGap: 3 * max(time.Second, f.Interval)}
		var last float64
		for i := range min(len(series.Before), len(series.Values)) {
			last = f.Unit.Base(float64(series.Values[i]))
			t.addValue(incident.Time.Add(-time.Duration(series.Before[i])*time.Second), last)
		}
		if len(t.runs) == 0 {
			continue
		}
		c := newChart(&m, t, axis, max(m.top, t.peak), marks)
		c.Value = m.format(last)
		charts = append(charts, c)
	}
	return charts
}
