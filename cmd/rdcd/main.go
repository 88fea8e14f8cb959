// Command rdcd is a GPU telemetry daemon, and the client for it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/cli"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/daemon"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/worker"
)

func main() {
	state.RunCheckIfChild()
	if len(os.Args) > 1 && os.Args[1] == worker.Command {
		daemon.LimitProcessors()
		os.Exit(worker.Serve(daemon.OpenInWorker))
	}
	root := rootCommand()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	exit, ok := errors.AsType[cli.ExitError](err)
	if !ok {
		exit = cli.ExitError{Code: 1, Cause: err}
	}
	if exit.Cause != nil {
		fmt.Fprintln(os.Stderr, "rdcd:", strings.Join(strings.Fields(exit.Error()), " "))
	}
	os.Exit(exit.Code)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rdcd",
		Short: "Serve GPU telemetry over gRPC and to Prometheus",
		Long: "With no command, rdcd runs the daemon. Each flag can also be set by a variable (--host-root by\n" +
			"RDCD_HOST_ROOT) or a key in the file that --config names.",
		Version:       versionLine(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon.LimitProcessors()
			load := func() (config.Config, error) { return config.Load(cmd.Flags(), os.Environ()) }
			return daemon.Run(cmd.Context(), version(), load)
		},
	}
	config.Register(root.Flags())
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(cli.Commands()...)
	root.AddCommand(cli.DiagCommand(runTestsStandalone), certsCommand(), configCommand(), doctorCommand(), manualCommand(), versionCommand())
	return root
}
