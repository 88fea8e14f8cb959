package cli

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/fleet"
	"github.com/rdcd/rdcd/internal/terminal"
)

func fleetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Ask the site's Prometheus about all nodes: health, one job, or waste",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(fleetHealthCommand(), fleetJobCommand(), fleetWasteCommand())
	return cmd
}

// fleetQuery is what a fleet command has to work with.
type fleetQuery struct {
	*fleet.Prometheus
	selection fleet.Selection
	cmd       *cobra.Command
	args      []string
	format    format
}

// prometheusCommand gives cmd the flags for reaching a Prometheus, and makes it run with one.
func prometheusCommand(cmd *cobra.Command, run func(context.Context, fleetQuery) error) *cobra.Command {
	var t fleet.Target
	flags := cmd.Flags()
	flags.StringVar(&t.URL, "prometheus", "", "`URL` of the Prometheus that scrapes the nodes (default RDCD_PROMETHEUS)")
	flags.StringVar(&t.User, "user", "", "`name` for basic authentication")
	flags.StringVar(&t.PasswordFile, "password-file", "", "`file` with that user's password")
	flags.StringVar(&t.TokenFile, "token-file", "", "`file` with a bearer token")
	flags.StringArrayVar(&t.Headers, "header", nil, "a `header` to send, such as \"X-Scope-OrgID: gpus\"; may be repeated")
	flags.StringVar(&t.CA, "tls-ca", "", "PEM `file` of the authorities to trust (default the system's)")
	flags.StringVar(&t.Cert, "tls-cert", "", "PEM `file` with the client's certificate")
	flags.StringVar(&t.Key, "tls-key", "", "PEM `file` with its key")
	flags.StringVar(&t.ServerName, "tls-server-name", "", "`name` to expect in the server's certificate, if not its host")
	terms := flags.StringArray("select", nil, "only the series with this `LABEL=VALUE`, or !=, =~ or !~; may be repeated")
	timeout := flags.Duration("timeout", 5*time.Minute, "how long to wait for all answers")
	output := addOutputFlag(flags, allFormats)
	cmd.SilenceUsage = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		selection, err := fleet.ParseSelection(*terms)
		if err != nil {
			return err
		}
		prometheus, err := t.Connect()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return run(ctx, fleetQuery{prometheus, selection, cmd, args, output.value})
	}
	return cmd
}

// parseMomentOrNow is parseMoment to the millisecond, which is all that Prometheus keeps.
func parseMomentOrNow(flag, text string) (time.Time, error) {
	moment, err := parseMoment(flag, text)
	if moment == nil {
		return time.Now().Truncate(time.Millisecond), err
	}
	return moment.AsTime().Local().Truncate(time.Millisecond), nil
}

// addSpanFlags returns a function that reads them.
func addSpanFlags(cmd *cobra.Command) func() (fleet.Span, error) {
	since := cmd.Flags().String("since", "30d", "count from this `time`: a date, a date and time, or an age")
	until := cmd.Flags().String("until", "", "count up to this `time` (default now)")
	return func() (span fleet.Span, err error) {
		if span.Since, err = parseMomentOrNow("--since", *since); err != nil {
			return span, err
		}
		if span.Until, err = parseMomentOrNow("--until", *until); err != nil {
			return span, err
		}
		if now := time.Now().Truncate(time.Millisecond); span.Until.After(now) {
			span.Until = now
		}
		if span.Until.Sub(span.Since) < time.Second {
			return span, errors.New("--since must be in the past, and before --until")
		}
		return span, nil
	}
}

// fleetReport is an answer in the forms that are not JSON.
type fleetReport struct {
	text      func() string
	rows      func() [][]string
	notes     []string
	simulated bool
}

// writeFleet prints an answer. A CSV file has no place for notes, so they go to standard error.
func writeFleet[T fleet.Health | fleet.Job | fleet.Waste](q fleetQuery, answer *T, r fleetReport) error {
	out := q.cmd.OutOrStdout()
	var notes strings.Builder
	for _, note := range r.notes {
		fmt.Fprintln(&notes, "note:", terminal.Printable(note))
	}
	notice := ""
	if r.simulated {
		notice = "Simulated data: some of these nodes run rdcd's demo.\n"
	}
	switch q.format {
	case formatJSON:
		return writeJSON(out, answer, "  ")
	case formatCSV:
		fmt.Fprint(q.cmd.ErrOrStderr(), notice, notes.String())
		return csv.NewWriter(out).WriteAll(r.rows())
	default:
		_, err := io.WriteString(out, strings.TrimRight(notice+r.text()+"\n"+notes.String(), "\n")+"\n")
		return err
	}
}

var usageColumns = []string{"held_gpu_seconds", "idle_gpu_seconds", "attributed_energy_joules"}

func usageValues(u fleet.Usage) []string {
	return []string{formatNumber(&u.HeldSeconds), formatNumber(u.IdleSeconds), formatNumber(u.EnergyJoules)}
}

// usageCells gives the GPU-hours held, the idle ones, and the energy.
func usageCells(u fleet.Usage) []string {
	hours := func(seconds float64) string { return fmt.Sprintf("%.2f", seconds/time.Hour.Seconds()) }
	idle := notRead
	if u.IdleSeconds != nil && u.HeldSeconds > 0 {
		idle = fmt.Sprintf("%s (%.0f %%)", hours(*u.IdleSeconds), min(100, 100**u.IdleSeconds/u.HeldSeconds))
	}
	return []string{hours(u.HeldSeconds), idle, formatEnergy(u.EnergyJoules)}
}
