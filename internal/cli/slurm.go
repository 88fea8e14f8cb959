package cli

import (
	"context"
	"errors"
	"fmt"
	"log/syslog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/slurm"
	"github.com/rdcd/rdcd/internal/terminal"
	"github.com/rdcd/rdcd/internal/workload/allocation"
)

// exitRefused is the one status of a prolog that its script passes on to Slurm.
const exitRefused = 3

// slurmHook is one run of a command that slurmd calls. It must do its part while
// the daemon is down, so it connects only when it needs to.
type slurmHook struct {
	cmd     *cobra.Command
	target  client.Target
	prefix  string
	dir     allocation.Dir
	reports string
}

func slurmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "slurm",
		Short: "Be Slurm's prolog, epilog or health check",
		Long:  "The scripts in deploy/slurm call these. Errors go to the system log too, since Slurm keeps no output of a script.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(prologCommand(), epilogCommand(), healthcheckCommand())
	return cmd
}

func (h *slurmHook) command(use, short string, run func(context.Context) error) {
	h.cmd = &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, SilenceUsage: true}
	addTargetFlags(h.cmd.Flags(), &h.target)
	h.cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := run(cmd.Context())
		if err != nil {
			logToSystem(use, err)
		}
		return err
	}
}

func (h *slurmHook) addDirFlag() {
	h.cmd.Flags().StringVar((*string)(&h.dir), "allocation-dir", allocation.DefaultDir, "`directory` of the allocations; the daemon reads the default one under its host-root")
}

func (h *slurmHook) addPrefixFlag() {
	h.cmd.Flags().StringVar(&h.prefix, "slurm-prefix", "", "`directory` that has Slurm's bin and sbin, if they are not found")
}

func logToSystem(hook string, problem error) {
	if log, err := syslog.New(syslog.LOG_ERR|syslog.LOG_DAEMON, "rdcd"); err == nil {
		fmt.Fprintf(log, "slurm %s: %v", hook, problem)
		log.Close()
	}
}

func (h *slurmHook) withDaemon(ctx context.Context, call func(*client.Conn) error) error {
	conn, err := h.target.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.PreferSocket(ctx)
	return conn.Explain(call(conn))
}

// failure returns the reason for which to drain the node, or "" if it has not failed.
func (h *slurmHook) failure(ctx context.Context) (reason string, _ error) {
	err := h.withDaemon(ctx, func(conn *client.Conn) error {
		reply, err := rdcdv1.NewHealthServiceClient(conn.GRPC).GetHealth(ctx, &rdcdv1.GetHealthRequest{})
		if report := newHealthReport(reply); err == nil && report.exitStatus(false) == exitProblem {
			reason = "rdcd: " + terminal.Printable(report.summary())
		}
		return err
	})
	return reason, err
}

func healthcheckCommand() *cobra.Command {
	h := new(slurmHook)
	h.command("healthcheck", "Drain this node if it or a GPU has failed", func(ctx context.Context) error {
		reason, err := h.failure(ctx)
		if err != nil {
			// Unknown health drains nothing, and is no failure of this command.
			logToSystem("healthcheck", err)
			h.cmd.PrintErrln("rdcd:", err)
			return nil
		}
		if reason == "" {
			return nil
		}
		if err := slurm.ThisNode(h.prefix).Drain(ctx, reason, h.cmd.OutOrStdout()); err != nil {
			return fmt.Errorf("the node is NOT drained, in spite of %q: %w", reason, err)
		}
		return nil
	})
	h.addPrefixFlag()
	return h.cmd
}

func prologCommand() *cobra.Command {
	h := new(slurmHook)
	refuse := switchFlag{name: "refuse-failed"}
	arrayIDs := switchFlag{name: "array-ids", on: true}
	h.command("prolog", "Record which GPUs the starting job was given", func(ctx context.Context) error {
		if os.Getenv("SLURM_JOB_GPUS") == "" {
			return nil
		}
		node := slurm.ThisNode(h.prefix)
		if refuse.on {
			// A daemon that does not answer refuses nothing. Its error is reported below.
			if reason, _ := h.failure(ctx); reason != "" {
				refusal := fmt.Errorf("job %s is refused: %s", os.Getenv("SLURM_JOB_ID"), reason)
				return ExitError{exitRefused, errors.Join(refusal, node.Drain(ctx, reason, h.cmd.OutOrStdout()))}
			}
		}
		return errors.Join(refuse.err, arrayIDs.err, h.begin(ctx, node, arrayIDs.on))
	})
	h.addDirFlag()
	h.addPrefixFlag()
	refuse.addTo(h.cmd, "on a node that has failed, drain it and exit with 3, so that the job is requeued")
	arrayIDs.addTo(h.cmd, "ask the controller for an array task's id, such as 4_0")
	return h.cmd
}

// switchFlag is a boolean that keeps its default and an error after a bad value, since
// a mistake in an option must not cost every job its record.
type switchFlag struct {
	name string
	on   bool
	err  error
}

func (f *switchFlag) addTo(cmd *cobra.Command, usage string) {
	cmd.Flags().VarPF(f, f.name, "", usage).NoOptDefVal = "true"
}

func (f *switchFlag) Type() string   { return "bool" }
func (f *switchFlag) String() string { return strconv.FormatBool(f.on) }

func (f *switchFlag) Set(text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		f.on = true
	case "false", "no", "off", "0":
		f.on = false
	default:
		f.err = fmt.Errorf("--%s is %q, and is taken as %t; write true or false", f.name, text, f.on)
	}
	return nil
}

// begin records the allocation with whatever could be learnt, and then reports what could not.
func (h *slurmHook) begin(ctx context.Context, node slurm.Node, arrayIDs bool) error {
	a := allocation.Allocation{
		JobID: os.Getenv("SLURM_JOB_ID"), User: os.Getenv("SLURM_JOB_USER"), Account: os.Getenv("SLURM_JOB_ACCOUNT"),
		Partition: os.Getenv("SLURM_JOB_PARTITION"), Node: node.Name,
	}
	a.Restarts, _ = strconv.Atoi(os.Getenv("SLURM_JOB_RESTART_COUNT")) // unset for a first attempt
	var err, filesErr, arrayErr error
	if a.GPUs, err = slurm.ParseGPUs(os.Getenv("SLURM_JOB_GPUS")); err != nil {
		return err
	}
	if err := node.AddFiles(ctx, a.GPUs); err != nil {
		filesErr = fmt.Errorf("job %s's GPUs are taken to be numbered by PCI address: %w", a.JobID, err)
	}
	if arrayIDs {
		a.ArrayID, arrayErr = node.ArrayID(ctx, a.JobID)
	}
	_, staleErr := h.end(a.JobID) // an attempt whose epilog never ran
	a.Start = time.Now()
	if err := h.dir.Write(a); err != nil {
		return err
	}
	syncErr := h.withDaemon(ctx, func(conn *client.Conn) error {
		_, err := jobService(conn).SyncJob(ctx, &rdcdv1.SyncJobRequest{Id: slurmRecordID(a.JobID)})
		return err
	})
	return errors.Join(filesErr, arrayErr, staleErr, syncErr)
}

func slurmRecordID(jobID string) string { return "slurm/" + jobID }
