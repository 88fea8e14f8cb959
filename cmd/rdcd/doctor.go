package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/cli"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/doctor"
	"github.com/rdcd/rdcd/internal/doctor/bundle"
	"github.com/rdcd/rdcd/internal/logging"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
)

// Doctor's exit statuses.
const (
	exitUnmonitorable = 1
	exitNoVerdict     = 2
)

func noVerdict(cause error) error { return cli.ExitError{Code: exitNoVerdict, Cause: cause} }

// readingSettings are those of the daemon that doctor has flags for.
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
	daemon := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.Register(daemon)
	cmd.Flags().SetNormalizeFunc(daemon.GetNormalizeFunc())
	for _, name := range readingSettings {
		cmd.Flags().AddFlag(daemon.Lookup(name))
	}
	daemon.Lookup("log-level").Usage = "debug also shows the sources' log, with what the libraries print"
	daemon.Lookup("grpc-socket").Usage = "Unix socket of a daemon whose pause is honoured; by default looked for under host-root"
	cmd.Flags().StringVarP(&flags.output, "output", "o", "table", "`format` to print in: table, json")
	cmd.Flags().StringVar(&flags.bundle, "bundle", "", "also write a .tar.gz `file` without serial numbers or host names, which --host-root replays")
	cmd.Flags().BoolVar(&flags.active, "active", false, "also allocate a little memory on each GPU and take a profiler sample; wakes a suspended GPU")
	cmd.SetFlagErrorFunc(usage)
	return cmd
}

func (f *doctorFlags) check(given *pflag.FlagSet, args []string) error {
	switch f.output = strings.ToLower(f.output); {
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

// runDoctor prints only once all is tidied up, since a closed pipe ends the process.
func runDoctor(cmd *cobra.Command, flags doctorFlags) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	cfg, err := config.Load(cmd.Flags(), os.Environ())
	if err != nil {
		return noVerdict(err)
	}
	report, err := examine(ctx, cfg, flags)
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

// examine returns the report even if its bundle cannot be written.
func examine(ctx context.Context, given config.Config, flags doctorFlags) (*doctor.Report, error) {
	if given.Demo {
		return nil, errors.New("demo is set, but doctor examines only real nodes; unset it")
	}
	if flags.bundle != "" {
		if err := bundle.CheckDestination(flags.bundle); err != nil {
			return nil, fmt.Errorf("--bundle: %w", err)
		}
	}
	cfg, cleanup, err := replayed(given)
	if err != nil {
		return nil, err
	}
	defer cleanup()
	log := zap.NewNop()
	if cfg.LogLevel == zap.DebugLevel {
		var flush func()
		log, flush = logging.New(os.Stderr, cfg.LogLevel, cfg.LogFormat == config.LogJSON)
		defer flush()
	}
	options, err := doctorOptions(cfg, flags.active, log)
	if err != nil {
		return nil, err
	}
	if cfg.HostRoot != given.HostRoot {
		options.Bundle = given.HostRoot
	}
	result, err := doctor.Examine(ctx, options)
	if err == nil && flags.bundle != "" {
		if err = saveBundle(ctx, flags.bundle, cfg.HostRoot, result); err != nil {
			err = fmt.Errorf("--bundle: %w", err)
		}
	}
	return result.Report, err
}

func doctorOptions(cfg config.Config, active bool, log *zap.Logger) (doctor.Options, error) {
	n, err := newNode(cfg, probeOptions{active: active}, log)
	if err != nil {
		return doctor.Options{}, err
	}
	return doctor.Options{
		Version: version(), HostRoot: cfg.HostRoot, PauseFile: cfg.PauseFile, Socket: daemonSocket(cfg), Active: active,
		Sources: n.sources,
	}, nil
}

// daemonSocket falls back on the clients' variable, if that names a socket.
func daemonSocket(cfg config.Config) string {
	if server := strings.TrimPrefix(os.Getenv("RDCD_SERVER"), "unix:"); cfg.GRPCSocket == "" && filepath.IsAbs(server) {
		return filepath.Clean(server)
	}
	return cfg.GRPCSocket
}

func saveBundle(ctx context.Context, name, hostRoot string, result *doctor.Result) error {
	capture, err := bundle.Take(ctx, hostRoot, doctor.HostFiles(hostRoot))
	if err != nil {
		return err
	}
	report := bundle.Report{Version: version(), JSON: result.JSON(), Text: result.Text()}
	report.Private.IDs, report.Private.Serials = result.Identifiers()
	report.Private.Hosts, report.Private.Users = bundle.LocalNames(hostRoot)
	return capture.Save(name, report)
}

// replayed unpacks a host root that is a file. It then disables every source
// but amdgpu, since the others would describe this machine and not that one.
func replayed(cfg config.Config) (_ config.Config, cleanup func(), _ error) {
	if !cfg.IsReplay() {
		return cfg, func() {}, nil
	}
	root, cleanup, err := bundle.Unpack(cfg.HostRoot)
	if err != nil {
		return cfg, nil, fmt.Errorf("host-root: %w", err)
	}
	cfg.HostRoot, cfg.DisabledSources = root, slices.Clone(cfg.DisabledSources)
	n, _ := newNode(cfg, probeOptions{}, zap.NewNop()) // the caller's own node fails in the same way
	for _, s := range n.sources {
		if name := s.Describe().Name; name != amdgpu.Name {
			cfg.DisabledSources = append(cfg.DisabledSources, name)
		}
	}
	return cfg, cleanup, nil
}
