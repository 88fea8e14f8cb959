package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

// The exit statuses of a health check, as node-problem-detector and Nagios read them.
const (
	exitProblem = 1
	exitUnknown = 2
)

var healthComponents = []string{"device", "memory", "pcie", "links", "thermal", "power"}

func (in invocation) health() rdcdv1.HealthServiceClient {
	return rdcdv1.NewHealthServiceClient(in.GRPC)
}

func healthCommand() *cobra.Command {
	var strict, brief bool
	cmd := clientCommand(&cobra.Command{
		Use:   "health",
		Short: "Show which GPUs are unhealthy, and what to do about it",
		Long: "Health exits with 0 if the node is fit for work, 1 if it or a GPU has failed, and 2 if that is not known.\n" +
			"A warning exits with 0 unless --strict is given.",
		Args: cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		if len(in.args) > 0 {
			return fmt.Errorf("unexpected argument %q; see `rdcd health --help`", in.args[0])
		}
		reply, err := in.health().GetHealth(ctx, &rdcdv1.GetHealthRequest{})
		if err != nil {
			return err
		}
		report := newHealthReport(reply)
		switch out := in.cmd.OutOrStdout(); {
		case in.format == formatJSON:
			err = writeJSON(out, report, "  ")
		case brief:
			_, err = fmt.Fprintln(out, terminal.Printable(report.summary()))
		default:
			err = report.write(out)
		}
		if code := report.exitStatus(strict); err == nil && code != 0 {
			return ExitError{Code: code}
		}
		return err
	})
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 for a warning too")
	cmd.Flags().BoolVar(&brief, "brief", false, "print only the first line, which names the unhealthy GPUs")
	// A check that could not be made must not drain a node.
	check := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := check(cmd, args)
		if _, isVerdict := errors.AsType[ExitError](err); err == nil || isVerdict {
			return err
		}
		return ExitError{exitUnknown, err}
	}
	cmd.SetFlagErrorFunc(unknownVerdict)
	cmd.AddCommand(ackCommand())
	return cmd
}

func ackCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "ack GPU|node [RULE]",
		Short:   "Accept a GPU's present faults, until they clear or get worse",
		Example: "  rdcd health ack 0000:5c:00.0 pcie_narrow",
		Args:    cobra.RangeArgs(1, 2),
	}, []format{formatTable}, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		reply, err := in.health().Acknowledge(ctx, &rdcdv1.AcknowledgeRequest{Device: in.args[0], Rule: strings.Join(in.args[1:], "")})
		if err != nil {
			return err
		}
		p := new(page)
		for _, f := range reply.GetFaults() {
			p.row("acknowledged " + f.GetRule() + ": " + f.GetEvidence())
		}
		return p.write(in.cmd.OutOrStdout())
	})
}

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

func indexOf(id *rdcdv1.DeviceId) *uint32 {
	if id == nil {
		return nil
	}
	return id.Gpu
}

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
	table, notes := new(page), new(page)
	if len(r.GPUs) > 0 {
		table.row()
		table.row(strings.Fields(strings.ToUpper("gpu pci status " + strings.Join(healthComponents, " ")))...)
	}
	addFaultRows(notes, "node", r.Faults)
	for _, g := range r.GPUs {
		cells := []string{formatNumber(g.GPU), g.PCI, g.Status}
		for _, component := range healthComponents {
			cells = append(cells, g.Components[component])
		}
		table.row(cells...)
		if g.Reason != "" {
			notes.row("unknown", g.PCI, g.Reason)
		}
		addFaultRows(notes, g.PCI, g.Faults)
	}
	for _, spot := range r.BlindSpots {
		notes.row("blind", "node", spot)
	}
	text := terminal.Printable(r.summary()) + "\n" + table.String() + "\n" + notes.String()
	_, err := fmt.Fprintln(w, strings.TrimRight(text, "\n"))
	return err
}

func addFaultRows(p *page, subject string, faults []faultReport) {
	for _, f := range faults {
		severity := strings.ToUpper(f.Severity)
		if f.Acknowledged {
			severity = "acknowledged"
		}
		p.row(severity, subject, f.Rule+": "+f.Evidence)
		if f.Severity != "note" && !f.Acknowledged {
			p.row(" ", "what to do", f.Action)
		}
	}
}
