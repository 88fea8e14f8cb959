package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/fleet"
)

func fleetWasteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "waste",
		Short:   "Add up the GPU-hours held and left idle, and the energy, by workload or team",
		Example: "  rdcd fleet waste --since 7d --by user\n  rdcd fleet waste --since 2026-11-01 --until 2026-12-01 --by team --output csv",
		Args:    cobra.NoArgs,
	}
	readSpan := addSpanFlags(cmd)
	by := cmd.Flags().String("by", "workload", "what to group by: workload, user, namespace, account, node, or a pod's or series' `label`")
	return prometheusCommand(cmd, func(ctx context.Context, q fleetQuery) error {
		span, err := readSpan()
		if err != nil {
			return err
		}
		w, err := q.Waste(ctx, q.selection, span, *by)
		if err != nil {
			return err
		}
		return writeFleet(q, w, fleetReport{
			func() string { return wasteText(w) }, func() [][]string { return wasteRows(w) }, w.Notes, w.Simulated,
		})
	})
}

func wasteText(w *fleet.Waste) string {
	p := new(page)
	p.row("From " + localTime(w.Since) + " to " + localTime(w.Until))
	p.row()
	if len(w.Groups) == 0 {
		p.row("No workload is known to have held a GPU.")
		return p.String()
	}
	p.row(strings.ToUpper(w.By), "GPU-HOURS", "IDLE", "ENERGY")
	for _, g := range w.Groups {
		p.row(slices.Insert(usageCells(g.Usage), 0, g.Name)...)
	}
	p.row(slices.Insert(usageCells(w.Total), 0, "total")...)
	return p.String()
}

func wasteRows(w *fleet.Waste) [][]string {
	rows := [][]string{slices.Concat(csvTexts(w.By), usageColumns)}
	for _, g := range w.Groups {
		rows = append(rows, slices.Concat(csvTexts(g.Name), usageValues(g.Usage)))
	}
	return rows
}
