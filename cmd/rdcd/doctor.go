package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdcd/rdcd/internal/cli"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/daemon"
)

// Doctor's exit statuses.
const (
	exitUnmonitorable = 1
	exitNoVerdict     = 2
)

func noVerdict(cause error) error { return cli.ExitError{Code: exitNoVerdict, Cause: cause} }

// readingSettings are the daemon's settings that doctor takes too.
var readingSettings = []string{
	"config", "host-root", "rocm-path", "rocm-libraries", "rocm-open-mode", "modules", "disabled-sources",
	"profiler-rate-unit", "worker-memory", "pause-file", "grpc-socket", "kubelet-socket", "job-mapping-dirs", "log-level",
}

type doctorFlags struct {
	output, bundle string
	active         bool
}

func doctorCommand() *cobra.Command {
	var flags doctorFlags
	usage := func(cmd *cobra.Command, err error) error {
		return noVerdict(fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath()))
	}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check whether this node can be monitored, without a daemon",
		Long: "Doctor reports on this node's drivers, permissions, libraries and GPUs, with a fix for each problem.\n" +
			"It exits with 0 if the node can be monitored, 1 if it cannot, and 2 if it could not do what was asked.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(cmd.Flags(), args); err != nil {
				return usage(cmd, err)
			}
			return runDoctor(cmd, flags)
		},
	}
	settings := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.Register(settings)
	cmd.Flags().SetNormalizeFunc(settings.GetNormalizeFunc())
	for _, name := range readingSettings {
		cmd.Flags().AddFlag(settings.Lookup(name))
	}
	settings.Lookup("log-level").Usage = "debug also shows the sources' log, with what the libraries print"
	settings.Lookup("grpc-socket").Usage = "Unix socket of a daemon whose pause is honoured; by default looked for under host-root"
	cmd.Flags().StringVarP(&flags.output, "output", "o", "table", "`format` to print in: table, json")
	cmd.Flags().StringVar(&flags.bundle, "bundle", "", "also write a .tar.gz `file` without serial numbers or host names, which --host-root replays")
	cmd.Flags().BoolVar(&flags.active, "active", false, "also allocate a little memory on each GPU and take a profiler sample; wakes a suspended GPU")
	cmd.SetFlagErrorFunc(usage)
	return cmd
}

func (f *doctorFlags) check(given *pflag.FlagSet, args []string) error {
	f.output = strings.ToLower(f.output)
	switch {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q; a bundle is written by --bundle and read by --host-root", args[0])
	case f.output != "table" && f.output != "json":
		return fmt.Errorf("--output is %q; use one of table, json", f.output)
	case given.Changed("bundle") && (f.bundle == "" || f.bundle == "-"):
		return errors.New("--bundle needs the name of a file, such as node.tar.gz")
	default:
		return nil
	}
}

// runDoctor prints only after the clean-up, since writing to a closed pipe ends the process.
func runDoctor(cmd *cobra.Command, flags doctorFlags) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	cfg, err := config.Load(cmd.Flags(), os.Environ())
	if err != nil {
		return noVerdict(err)
	}
	report, err := daemon.Examine(ctx, cfg, daemon.DoctorOptions{Version: version(), Bundle: flags.bundle, Active: flags.active})
	if ctx.Err() != nil {
		return noVerdict(errors.New("interrupted"))
	}
	if report != nil {
		text := report.Text
		if flags.output == "json" {
			text = report.JSON
		}
		_, printErr := io.WriteString(cmd.OutOrStdout(), text())
		err = errors.Join(err, printErr)
	}
	if err != nil {
		return noVerdict(err)
	}
	if flags.bundle != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %q, without serial numbers, unique ids or host and user names.\n", flags.bundle)
	}
	if !report.Monitorable {
		return cli.ExitError{Code: exitUnmonitorable}
	}
	return nil
}
