package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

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
	exitUnknownOnError(cmd)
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
