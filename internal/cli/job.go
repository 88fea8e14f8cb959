package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/terminal"
)

const gpusHelp = "the job's GPUs or partitions, such as 0,1.2 or PCI addresses; all GPUs by default"

func jobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "job",
		Short: "Report what jobs consumed, and how long their GPUs sat idle",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(jobListCommand(), jobGetCommand(), jobStartCommand(), jobStopCommand(), jobRemoveCommand(), jobRunCommand())
	return cmd
}

func jobService(c *client.Conn) rdcdv1.JobServiceClient { return rdcdv1.NewJobServiceClient(c.GRPC) }

func jobGetCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "get ID",
		Short:   "Show a job's report",
		Example: "  rdcd job get slurm/4242\n  rdcd job get pod/ml/train-0 --output json",
		Args:    cobra.ExactArgs(1),
	}, allFormats, func(ctx context.Context, in invocation) error {
		reply, err := jobService(in.Conn).GetJob(ctx, &rdcdv1.GetJobRequest{Id: in.args[0]})
		if err != nil {
			return err
		}
		return writeJob(in.cmd.OutOrStdout(), in.format, reply.GetJob())
	})
}

func jobStartCommand() *cobra.Command {
	var gpus []string
	cmd := clientCommand(&cobra.Command{
		Use:   "start ID",
		Short: "Start to account for a job",
		Args:  cobra.ExactArgs(1),
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		warnIfUnsaved(in.cmd.ErrOrStderr(), in.Status)
		reply, err := jobService(in.Conn).StartJob(ctx, &rdcdv1.StartJobRequest{Id: in.args[0], Devices: gpus})
		if err != nil {
			return err
		}
		if in.format == formatJSON {
			return writeJob(in.cmd.OutOrStdout(), in.format, reply.GetJob())
		}
		_, err = fmt.Fprintln(in.cmd.OutOrStdout(), "started", terminal.Printable(in.args[0]))
		return err
	})
	cmd.Flags().StringSliceVar(&gpus, "gpus", nil, gpusHelp)
	return cmd
}

func jobStopCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "stop ID",
		Short: "End a job, and show its report",
		Args:  cobra.ExactArgs(1),
	}, allFormats, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		warnIfUnsaved(in.cmd.ErrOrStderr(), in.Status)
		reply, err := jobService(in.Conn).StopJob(ctx, &rdcdv1.StopJobRequest{Id: in.args[0]})
		if err != nil {
			return err
		}
		return writeJob(in.cmd.OutOrStdout(), in.format, reply.GetJob())
	})
}

func jobRemoveCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "remove ID...",
		Short: "Forget jobs, running or not",
		Args:  cobra.MinimumNArgs(1),
	}, []format{formatTable}, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		warnIfUnsaved(in.cmd.ErrOrStderr(), in.Status)
		for _, id := range in.args {
			if _, err := jobService(in.Conn).RemoveJob(ctx, &rdcdv1.RemoveJobRequest{Id: id}); err != nil {
				return err
			}
		}
		return nil
	})
}

// warnIfUnsaved tells the caller that the daemon cannot save jobs, since it may accept them even so.
func warnIfUnsaved(stderr io.Writer, status *rdcdv1.GetStatusResponse) {
	for _, f := range status.GetFindings() {
		if strings.HasPrefix(f.GetCode(), "state_") && f.GetSeverity() == rdcdv1.FindingSeverity_FINDING_SEVERITY_WARNING {
			fmt.Fprintln(stderr, "rdcd: warning:", terminal.Printable(f.GetText()))
		}
	}
}
