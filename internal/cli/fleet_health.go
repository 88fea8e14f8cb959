package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/fleet"
)

func fleetHealthCommand() *cobra.Command {
	var strict bool
	var at string
	cmd := prometheusCommand(&cobra.Command{
		Use:   "health",
		Short: "List every sick GPU, NIC and silent node, and who runs there",
		Long: "Health exits with 0 if every node is fit for work, 1 if any has failed, and 2 if that is not known.\n" +
			"A warning exits with 0 unless --strict is given.",
		Args: cobra.ArbitraryArgs,
	}, func(ctx context.Context, q fleetQuery) error {
		if len(q.args) > 0 {
			return fmt.Errorf("unexpected argument %q; see `rdcd fleet health --help`", q.args[0])
		}
		moment, err := parseMomentOrNow("--at", at)
		if err != nil {
			return err
		}
		h, err := q.Health(ctx, q.selection, moment)
		if err != nil {
			return err
		}
		err = writeFleet(q, h, fleetReport{
			func() string { return fleetHealthText(h) }, func() [][]string { return problemRows(h.Problems) }, h.Notes, h.Simulated,
		})
		if code := fleetExitStatus(h, strict); err == nil && code != 0 {
			return ExitError{Code: code}
		}
		return err
	})
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 for a warning too")
	cmd.Flags().StringVar(&at, "at", "", "as it was at this `time`: a date and time, or an age such as 8h (default now)")
	exitUnknownOnError(cmd)
	return cmd
}

func fleetExitStatus(h *fleet.Health, strict bool) int {
	switch {
	case h.Status == fleet.Fail || h.Status == fleet.Warn && strict:
		return exitProblem
	case slices.ContainsFunc(h.Problems, func(p fleet.Problem) bool { return p.Status == fleet.Unknown }):
		return exitUnknown
	default:
		return 0
	}
}

// tally gives "1 fail, 199 pass".
func tally(counts map[string]int) string {
	var parts []string
	for _, status := range []string{fleet.Fail, fleet.Warn, fleet.Unknown, fleet.Pass} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", status))
		}
	}
	if len(parts) == 0 {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func fleetHealthText(h *fleet.Health) string {
	p := new(page)
	p.row(fmt.Sprintf("%s: nodes %s; GPUs %s", strings.ToUpper(h.Status), tally(h.Nodes), tally(h.GPUs)))
	if len(h.Problems) == 0 {
		return p.String()
	}
	p.row()
	p.row("STATUS", "NODE", "DEVICE", "RULE", "WORKLOADS")
	for _, problem := range h.Problems {
		rule := problem.Rule
		if !problem.LastSeen.IsZero() {
			rule += " for " + h.Time.Sub(problem.LastSeen).Round(time.Second).String()
		}
		p.row(problem.Status, problem.Node, problemDevice(problem), rule, fleet.Abridge(problem.Workloads))
	}
	return p.String()
}

func problemDevice(p fleet.Problem) string {
	if p.Kind == "node" {
		return "node"
	}
	return strings.Join(strings.Fields(strings.ToUpper(p.Kind)+" "+p.Device+" "+p.PCI), " ")
}

func problemRows(problems []fleet.Problem) [][]string {
	rows := [][]string{{"status", "node", "kind", "device", "pci", "rule", "last_seen", "workloads"}}
	for _, p := range problems {
		lastSeen := ""
		if !p.LastSeen.IsZero() {
			lastSeen = p.LastSeen.UTC().Format(time.RFC3339)
		}
		rows = append(rows, csvTexts(p.Status, p.Node, p.Kind, p.Device, p.PCI, p.Rule, lastSeen, strings.Join(p.Workloads, " ")))
	}
	return rows
}
