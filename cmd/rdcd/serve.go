package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/semaphore"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/footprint"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/logging"
	"github.com/rdcd/rdcd/internal/rdc"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/rdc/policy"
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
	"github.com/rdcd/rdcd/internal/server/metrics"
	"github.com/rdcd/rdcd/internal/server/web"
	"github.com/rdcd/rdcd/internal/service"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/state/statesource"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// daemon is the parts of a running rdcd.
type daemon struct {
	// given is the settings as loaded at the start, and cfg those with a bundle unpacked.
	given, cfg config.Config
	load       func() (config.Config, error)
	level      zap.AtomicLevel
	log        *zap.Logger

	node     node
	store    *state.Store
	engine   *telemetry.Engine
	groups   *group.Registry
	jobs     *job.Ledger
	policies *policy.Registry
	health   *health.Monitor
	plugin   *grpcserver.PluginServer // may be nil
	page     *web.Page
	metrics  *metrics.Exporter
	http     *metrics.Server
	grpc     *grpcserver.Server
	control  *powercap.Controller
}

// serve runs the daemon until ctx ends. Whatever can fail does so before the
// first source starts and the first line is logged.
func serve(ctx context.Context, load func() (config.Config, error)) error {
	given, err := load()
	if err != nil {
		return err
	}
	// Unless it is asked for, a closed log pipe kills the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	level := zap.NewAtomicLevelAt(given.LogLevel)
	log, flush := logging.New(os.Stderr, level, given.LogFormat == config.LogJSON)
	defer flush()
	manager := service.New(log)

	cfg, cleanup, err := replayed(given)
	if err != nil {
		return err
	}
	defer cleanup()
	d := &daemon{given: given, cfg: cfg, load: load, level: level, log: log, store: state.Open(cfg.StateDir, log)}
	defer d.store.Close()
	if err := d.assemble(); err != nil {
		return err
	}
	if err := d.listen(); err != nil {
		return err
	}
	defer log.Info("stopped")
	return d.run(ctx, manager)
}

func (d *daemon) assemble() (err error) {
	if d.node, err = newNode(d.cfg, probeOptions{slots: semaphore.NewWeighted(1)}, d.log); err != nil {
		return err
	}
	d.node.sources = append(d.node.sources, statesource.Source{Store: d.store})
	d.engine = d.node.engine(d.cfg, d.log)
	d.groups = group.New(d.engine, d.store, d.log)
	d.jobs = job.New(d.engine, d.store, d.node.uses, d.log)
	d.control = d.controller()
	d.policies = policy.New(d.engine, d.groups, d.store, d.log)
	watched := health.Options{Engine: d.engine, Store: d.store, Workloads: d.node.uses, Thresholds: thresholds(d.cfg), ExpectedGPUs: d.cfg.ExpectedGPUs, Log: d.log}
	if !d.cfg.Demo {
		watched.HostRoot = d.cfg.HostRoot
	}
	if d.health, err = health.New(watched); err != nil {
		return err
	}
	shown := web.Options{Engine: d.engine, Health: d.health.Report, Workloads: d.node.uses, Version: version(), Demo: d.cfg.Demo}
	if d.page, err = web.New(shown, d.exported(d.cfg).NodeName, d.cfg.Interval); err != nil {
		return err
	}
	d.metrics, err = metrics.New(d.engine, d.exported(d.cfg))
	return err
}

func thresholds(cfg config.Config) health.Thresholds {
	t, _ := health.ParseThresholds(cfg.HealthThresholds) // loading has checked them
	return t
}

func (d *daemon) exported(cfg config.Config) metrics.Options {
	hostname, _ := os.Hostname() // without one the label is left out
	return metrics.Options{
		Fields: cfg.Fields, Interval: cfg.Interval, Window: cfg.Window,
		Profiles: cfg.NameProfiles, Labels: cfg.Labels, NodeName: cmp.Or(cfg.NodeName, hostname),
		WorkloadLabels: cfg.WorkloadLabels, Workloads: d.node.uses, Health: d.health.Report, Demo: d.cfg.Demo, Version: version(),
	}
}

func (d *daemon) listen() (err error) {
	cfg := d.cfg
	if d.http, err = metrics.Listen(cfg.MetricsAddress, cfg.WebConfigFile, d.log); err != nil {
		return err
	}
	d.grpc, err = grpcserver.Listen(grpcserver.Options{
		Engine: d.engine, Workloads: d.node.uses, Jobs: d.jobs, Health: d.health, Address: cfg.GRPCAddress, Socket: cfg.GRPCSocket,
		TLSCert: cfg.TLSCert, TLSKey: cfg.TLSKey, TLSClientCA: cfg.TLSClientCA, AllowPlaintext: cfg.AllowPlaintext || cfg.Unauthenticated,
		Stock:     &rdc.Options{Engine: d.engine, Groups: d.groups, Policies: d.policies, Health: d.health, Jobs: d.jobs, Control: d.control, Version: version(), Log: d.log},
		StockOpen: cfg.Unauthenticated,
		Version:   version(), Simulated: cfg.Demo, Log: d.log,
	})
	if err != nil {
		d.http.Close()
		return err
	}
	if cfg.AMDHealthSocket != "" {
		if d.plugin, err = grpcserver.ListenForPlugin(cfg.AMDHealthSocket, cfg.HostRoot, d.engine.Devices, d.health.Report, d.log); err != nil {
			d.http.Close()
			d.grpc.Close()
			return err
		}
	}
	d.log.Info("listening", zap.Stringer("metrics", d.http.Addr()), zap.Stringer("grpc", d.grpc.Addr()),
		zap.String("socket", d.grpc.Socket()), zap.String("version", version()))
	if cfg.SkippedCerts != "" {
		d.log.Warn("serving without TLS: this user cannot read the certificates", zap.String("cause", cfg.SkippedCerts))
	}
	if cfg.Unauthenticated && !config.IsLoopback(cfg.GRPCAddress) {
		d.log.Warn("whoever can reach this node may use the stock service; run `rdcd certs` and drop -u, or add -a 127.0.0.1")
	}
	if cfg.Demo {
		d.log.Warn("this is the demo: every GPU and value is simulated")
	}
	if cfg.HostRoot != d.given.HostRoot {
		d.log.Warn("this is a replay: every value is a recorded one", zap.String("bundle", d.given.HostRoot))
	}
	return nil
}

func (d *daemon) run(ctx context.Context, manager *service.Service) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { d.engine.Run(ctx); return nil })
	tasks.Go(func() error { d.groups.Run(ctx); return nil })
	tasks.Go(func() error { d.jobs.Run(ctx); return nil })
	tasks.Go(func() error { d.control.Run(ctx); return nil })
	tasks.Go(func() error { d.health.Run(ctx); return nil })
	tasks.Go(func() error { footprint.KeepTrimmed(ctx); return nil })
	if d.plugin != nil {
		tasks.Go(func() error { return d.plugin.Serve(ctx) })
	}
	tasks.Go(func() error { return d.http.Serve(ctx, d.metrics, d.page) })
	tasks.Go(func() error { return d.grpc.Serve(ctx) })
	tasks.Go(func() error {
		manager.Run(ctx, service.Hooks{Ready: d.http.Ready(), Progressing: func() bool { return !d.engine.Stats().Stalled }, Reload: d.reload})
		return nil
	})
	return tasks.Wait()
}

func (d *daemon) reload() error {
	next, err := d.load()
	if err != nil {
		return err
	}
	if err := d.metrics.Configure(d.exported(next)); err != nil {
		return err
	}
	d.health.Configure(thresholds(next), next.ExpectedGPUs)
	if err := d.page.Configure(d.exported(next).NodeName, next.Interval); err != nil {
		return err
	}
	d.level.SetLevel(next.LogLevel)
	if names := config.NeedRestart(d.given, next); len(names) > 0 {
		d.log.Warn("these settings take effect only at a restart", zap.Strings("settings", names))
	}
	return nil
}
