package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/fleet"
)

func fleetJobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "job ID",
		Short:   "Report on a batch job or a set of pods, over all its nodes",
		Example: "  rdcd fleet job 4242\n  rdcd fleet job 'pod/ml/train-*' --since 1d",
		Args:    cobra.ExactArgs(1),
	}
	readSpan := addSpanFlags(cmd)
	return prometheusCommand(cmd, func(ctx context.Context, q fleetQuery) error {
		span, err := readSpan()
		if err != nil {
			return err
		}
		j, err := q.Job(ctx, q.selection, span, q.args[0])
		if err != nil {
			return err
		}
		return writeFleet(q, j, fleetReport{
			func() string { return fleetJobText(j) }, func() [][]string { return fleetJobRows(j) }, j.Notes, j.Simulated,
		})
	})
}

func fleetJobText(j *fleet.Job) string {
	table := new(page)
	table.row()
	table.row("NODE", "GPUS", "GPU-HOURS", "IDLE", "ENERGY", "FINDINGS")
	gpus := 0
	for _, n := range j.Nodes {
		gpus += len(n.GPUs)
		table.row(slices.Concat([]string{n.Node, fmt.Sprint(len(n.GPUs))}, usageCells(n.Usage), []string{strings.Join(n.Findings, ", ")})...)
	}
	state := "ended"
	if j.Running {
		state = "running"
	}
	totals := usageCells(j.Usage)
	head := new(page)
	head.row("Job", j.ID+" ("+state+")")
	if strings.Contains(j.ID, "*") {
		head.row("Pods", fleet.Abridge(j.Workloads))
	}
	head.row("Time", formatSeconds(new(j.End.Sub(j.Start).Seconds()))+" from "+localTime(j.Start))
	head.row("Nodes", fmt.Sprint(len(j.Nodes)))
	head.row("GPUs", fmt.Sprint(gpus))
	head.row("GPU-hours", totals[0])
	head.row("Idle", totals[1])
	head.row("Energy", totals[2])
	for _, s := range j.HeldBackBy {
		head.row("Held back", fmt.Sprintf("%s GPU %s %s", s.Node, s.GPU, s.Evidence))
	}
	for _, f := range j.Faults {
		head.row("Fault", fmt.Sprintf("%s %s: %s (%s)", f.Node, problemDevice(f), f.Rule, f.Status))
	}
	return head.String() + table.String()
}

// fleetJobRows has a row for each GPU. A node's findings and faults are on each of its rows.
func fleetJobRows(j *fleet.Job) [][]string {
	rows := [][]string{slices.Concat([]string{"node", "gpu", "pci", "model"}, usageColumns,
		[]string{"utilization_ratio", "clock_hertz", "held_back", "faults", "findings"})}
	for _, n := range j.Nodes {
		for _, g := range n.GPUs {
			var evidence string
			for _, s := range j.HeldBackBy {
				if s.Node == n.Node && s.PCI == g.PCI {
					evidence = s.Evidence
				}
			}
			var rules []string
			for _, f := range j.Faults {
				if f.Node == n.Node && (f.Kind != "gpu" || f.PCI == g.PCI) {
					rules = append(rules, f.Rule)
				}
			}
			rows = append(rows, slices.Concat(csvTexts(n.Node, g.GPU, g.PCI, g.Model), usageValues(g.Usage),
				[]string{formatNumber(g.Utilization), formatNumber(g.Clock)},
				csvTexts(evidence, strings.Join(rules, " "), strings.Join(n.Findings, " "))))
		}
	}
	return rows
}
