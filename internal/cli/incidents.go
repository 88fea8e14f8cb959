package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func incidentsCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "incidents [ID]",
		Short: "Show the minute before a GPU turned bad",
		Long:  "Without an id, incidents lists them all and shows the latest.",
		Args:  cobra.MaximumNArgs(1),
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		reply, err := in.health().ListIncidents(ctx, &rdcdv1.ListIncidentsRequest{})
		if err != nil {
			return err
		}
		all := reply.GetIncidents()
		if len(in.args) > 0 {
			all = slices.DeleteFunc(all, func(i *rdcdv1.Incident) bool { return fmt.Sprint(i.GetId()) != in.args[0] })
			if len(all) == 0 {
				return fmt.Errorf("there is no incident %q; `rdcd incidents` lists them", in.args[0])
			}
		}
		if in.format == formatTable {
			return writeIncidents(in.cmd.OutOrStdout(), all, reply.GetSimulated())
		}
		reports := make([]incidentReport, len(all))
		for i, incident := range all {
			reports[i] = newIncidentReport(incident, reply.GetSimulated())
		}
		return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
	})
}

func writeIncidents(w io.Writer, all []*rdcdv1.Incident, simulated bool) error {
	list := newPage(simulated)
	if len(all) == 0 {
		list.row("No GPU has turned bad.")
		return list.write(w)
	}
	list.row("ID", "TIME", "PCI", "STATUS", "FAULTS")
	for _, i := range all {
		var rules []string
		for _, f := range i.GetFaults() {
			rules = append(rules, f.GetRule())
		}
		list.row(fmt.Sprint(i.GetId()), localTime(i.GetTime().AsTime()), i.GetDevice().GetPci(), healthWord(i.GetStatus()), strings.Join(rules, ","))
	}
	latest := all[len(all)-1]
	_, err := io.WriteString(w, list.String()+"\n"+incidentFacts(latest).String()+"\n"+incidentSamples(latest).String())
	return err
}

func incidentFacts(i *rdcdv1.Incident) *page {
	p := new(page)
	p.row("Incident", fmt.Sprint(i.GetId(), " on ", i.GetDevice().GetPci(), " ", i.GetName()))
	for _, f := range i.GetFaults() {
		p.row("Fault", f.GetRule()+": "+f.GetEvidence())
		p.row("What to do", f.GetAction())
	}
	for _, w := range i.GetWorkloads() {
		p.row("Workload", cmp.Or(workloadName(w), "user "+w.GetUser()))
	}
	for _, e := range i.GetEvents() {
		p.row("Event", localTime(e.GetTime().AsTime())+" "+e.GetKind()+": "+e.GetMessage())
	}
	return p
}

// incidentSamples has a row for each field, with the highest sample of each ten seconds.
func incidentSamples(i *rdcdv1.Incident) *page {
	const step, steps = 10, 6
	p := new(page)
	if len(i.GetSeries()) > 0 {
		p.row("HIGHEST IN", "-60 s", "-50 s", "-40 s", "-30 s", "-20 s", "-10 s")
	}
	for _, s := range i.GetSeries() {
		highest := map[int]int64{}
		cells := make([]string, steps)
		for n, before := range s.GetSecondsBefore()[:min(len(s.GetValues()), len(s.GetSecondsBefore()))] {
			column := steps - 1 - min(int(before)/step, steps-1)
			if old, seen := highest[column]; !seen || s.GetValues()[n] > old {
				highest[column] = s.GetValues()[n]
				cells[column] = readableInteger(s.GetValues()[n], s.GetUnit())
			}
		}
		p.row(append([]string{s.GetFieldName()}, cells...)...)
	}
	return p
}

func readableInteger(n int64, unit string) string {
	scales := map[string]struct {
		per  float64
		unit string
	}{"µW": {1e6, "W"}, "m°C": {1e3, "°C"}, "Hz": {1e6, "MHz"}, "B": {1 << 20, "MiB"}}
	if s, ok := scales[unit]; ok {
		return fmt.Sprintf("%.0f %s", float64(n)/s.per, s.unit)
	}
	return strings.TrimSpace(strconv.FormatInt(n, 10) + " " + unit)
}

type incidentReport struct {
	ID        uint64                `json:"id"`
	Time      time.Time             `json:"time"`
	GPU       *uint32               `json:"gpu,omitempty"`
	PCI       string                `json:"pci"`
	Name      string                `json:"name,omitempty"`
	Status    string                `json:"status"`
	Faults    []faultReport         `json:"faults"`
	Events    []incidentEventReport `json:"events,omitempty"`
	Workloads []workloadReport      `json:"workloads,omitempty"`
	Series    []seriesReport        `json:"series,omitempty"`
	Simulated bool                  `json:"simulated,omitempty"`
}

type incidentEventReport struct {
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Code    uint64    `json:"code,omitempty"`
	Message string    `json:"message,omitempty"`
}

type seriesReport struct {
	Field         string   `json:"field"`
	Unit          string   `json:"unit,omitempty"`
	SecondsBefore []uint32 `json:"seconds_before"`
	Values        []int64  `json:"values"`
}

func newIncidentReport(i *rdcdv1.Incident, simulated bool) incidentReport {
	r := incidentReport{
		ID: i.GetId(), Time: i.GetTime().AsTime(), GPU: indexOf(i.GetDevice()), PCI: i.GetDevice().GetPci(), Name: i.GetName(),
		Status: healthWord(i.GetStatus()), Faults: newFaultReports(i.GetFaults()), Simulated: simulated,
	}
	for _, e := range i.GetEvents() {
		r.Events = append(r.Events, incidentEventReport{e.GetTime().AsTime(), e.GetKind(), e.GetCode(), e.GetMessage()})
	}
	for _, w := range i.GetWorkloads() {
		r.Workloads = append(r.Workloads, newWorkloadReport(w))
	}
	for _, s := range i.GetSeries() {
		r.Series = append(r.Series, seriesReport{s.GetFieldName(), s.GetUnit(), s.GetSecondsBefore(), s.GetValues()})
	}
	return r
}
