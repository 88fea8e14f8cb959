package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

var healthComponents = []string{"device", "memory", "pcie", "links", "thermal", "power"}

type healthReport struct {
	Status     string            `json:"status"`
	Reason     string            `json:"reason,omitempty"`
	Faults     []faultReport     `json:"faults,omitempty"`
	GPUs       []gpuHealthReport `json:"gpus"`
	BlindSpots []string          `json:"blind_spots,omitempty"`
	Simulated  bool              `json:"simulated,omitempty"`
}

type gpuHealthReport struct {
	GPU        *uint32           `json:"gpu,omitempty"`
	PCI        string            `json:"pci"`
	Status     string            `json:"status"`
	Reason     string            `json:"reason,omitempty"`
	Excused    bool              `json:"excused,omitempty"`
	Components map[string]string `json:"components"`
	Faults     []faultReport     `json:"faults,omitempty"`
}

type faultReport struct {
	Rule         string    `json:"rule"`
	Component    string    `json:"component,omitempty"`
	Severity     string    `json:"severity,omitempty"`
	Evidence     string    `json:"evidence"`
	Action       string    `json:"action"`
	Since        time.Time `json:"since,omitzero"`
	Acknowledged bool      `json:"acknowledged,omitempty"`
}

func healthWord(s rdcdv1.HealthStatus) string { return enumWord(s, "HEALTH_STATUS_") }

func newHealthReport(reply *rdcdv1.GetHealthResponse) healthReport {
	r := healthReport{
		Status: healthWord(reply.GetStatus()), Reason: reply.GetReason(), Faults: newFaultReports(reply.GetFaults()),
		GPUs: []gpuHealthReport{}, BlindSpots: reply.GetBlindSpots(), Simulated: reply.GetSimulated(),
	}
	for _, g := range reply.GetGpus() {
		gpu := gpuHealthReport{
			GPU: indexOf(g.GetDevice()), PCI: g.GetDevice().GetPci(), Status: healthWord(g.GetStatus()), Reason: g.GetReason(),
			Excused: g.GetExcused(), Components: map[string]string{}, Faults: newFaultReports(g.GetFaults()),
		}
		for component, status := range g.GetComponents() {
			gpu.Components[component] = healthWord(status)
		}
		r.GPUs = append(r.GPUs, gpu)
	}
	return r
}

func newFaultReports(faults []*rdcdv1.Fault) (reports []faultReport) {
	severities := map[string]string{"pass": "note", "warn": "warn", "fail": "fail"}
	for _, f := range faults {
		r := faultReport{
			Rule: f.GetRule(), Component: f.GetComponent(), Severity: severities[healthWord(f.GetSeverity())],
			Evidence: f.GetEvidence(), Action: f.GetAction(), Acknowledged: f.GetAcknowledged(),
		}
		if f.GetSince() != nil {
			r.Since = f.GetSince().AsTime()
		}
		reports = append(reports, r)
	}
	return reports
}

// exitStatus is unknown while any GPU is, even if another has a warning.
func (r *healthReport) exitStatus(strict bool) int {
	if r.Status == "fail" || r.Status == "warn" && strict {
		return exitProblem
	}
	for _, g := range r.GPUs {
		if g.Status == "unknown" && !g.Excused {
			return exitUnknown
		}
	}
	if r.Status == "unknown" {
		return exitUnknown
	}
	return 0
}

// summary names the unhealthy GPUs in one line, the worst first, since schedulers keep only its start.
func (r *healthReport) summary() string {
	var parts []string
	for _, status := range []string{"fail", "warn", "unknown"} {
		for _, f := range r.Faults {
			if f.Severity == status && !f.Acknowledged {
				parts = append(parts, f.nodeSummary())
			}
		}
		for _, g := range r.GPUs {
			if g.Status == status && !g.Excused {
				parts = append(parts, g.PCI+" "+g.ruleNames())
			}
		}
	}
	if r.Reason != "" {
		parts = append(parts, r.Reason)
	}
	if len(parts) == 0 {
		parts = []string{"no GPU has a fault"}
	}
	if r.Simulated {
		parts = append(parts, "simulated")
	}
	return strings.ToUpper(r.Status) + ": " + strings.Join(parts, "; ")
}

// nodeSummary keeps a driver's long message out of the first line.
func (f *faultReport) nodeSummary() string {
	if f.Rule == "missing_gpus" {
		return f.Evidence
	}
	return "node " + f.Rule
}

func (g *gpuHealthReport) ruleNames() string {
	var rules []string
	for _, f := range g.Faults {
		if f.Severity == g.Status && !f.Acknowledged {
			rules = append(rules, f.Rule)
		}
	}
	if len(rules) == 0 {
		return g.Status
	}
	return strings.Join(rules, ",")
}

func (r *healthReport) write(w io.Writer) error {
	table := new(page)
	if len(r.GPUs) > 0 {
		table.row()
		table.row(strings.Fields(strings.ToUpper("gpu pci status " + strings.Join(healthComponents, " ")))...)
	}
	for _, g := range r.GPUs {
		cells := []string{formatNumber(g.GPU), g.PCI, g.Status}
		for _, component := range healthComponents {
			cells = append(cells, g.Components[component])
		}
		table.row(cells...)
	}
	details := new(page)
	for _, d := range r.details() {
		details.row(d.label, d.subject, d.text)
		if d.action != "" {
			details.row(" ", "what to do", d.action)
		}
	}
	text := terminal.Printable(r.summary()) + "\n" + table.String() + "\n" + details.String()
	_, err := fmt.Fprintln(w, strings.TrimRight(text, "\n"))
	return err
}

// healthDetail is an entry in the list below the table. Its action may be empty.
type healthDetail struct {
	label, subject, text, action string
}

// detailOrder has the labels of that list, the most severe first.
var detailOrder = []string{"FAIL", "WARN", "unknown", "acknowledged", "NOTE", "blind"}

// details lists the faults, unreadable GPUs and blind spots, the most severe first.
func (r *healthReport) details() []healthDetail {
	var details []healthDetail
	for _, f := range r.Faults {
		details = append(details, f.detail("node"))
	}
	for _, g := range r.GPUs {
		if g.Reason != "" {
			details = append(details, healthDetail{label: "unknown", subject: g.PCI, text: g.Reason})
		}
		for _, f := range g.Faults {
			details = append(details, f.detail(g.PCI))
		}
	}
	for _, spot := range r.BlindSpots {
		details = append(details, healthDetail{label: "blind", subject: "node", text: spot})
	}
	slices.SortStableFunc(details, func(a, b healthDetail) int {
		return slices.Index(detailOrder, a.label) - slices.Index(detailOrder, b.label)
	})
	return details
}

func (f *faultReport) detail(subject string) healthDetail {
	d := healthDetail{label: strings.ToUpper(f.Severity), subject: subject, text: f.Rule + ": " + f.Evidence}
	if f.Acknowledged {
		d.label = "acknowledged"
	} else if f.Severity != "note" {
		d.action = f.Action
	}
	return d
}
