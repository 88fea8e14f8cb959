// Package daemon assembles the parts of rdcd from its settings, and runs them. It is
// the only package that knows them all.
package daemon

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/rdc/policy"
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/server/deviceplugin"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
	"github.com/rdcd/rdcd/internal/server/httpserver"
	"github.com/rdcd/rdcd/internal/server/metrics"
	"github.com/rdcd/rdcd/internal/server/web"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/topology"
)

// daemon is the parts of a running rdcd.
type daemon struct {
	// given is the settings as loaded at the start, and cfg those with a bundle unpacked.
	given, cfg config.Config
	load       func() (config.Config, error)
	version    string
	level      zap.AtomicLevel
	log        *zap.Logger

	node     node
	store    *state.Store
	engine   *telemetry.Engine
	groups   *group.Registry
	jobs     *job.Tracker
	policies *policy.Registry
	diag     *diag.Runner
	fabric   *topology.Fabric
	health   *health.Monitor
	plugin   *deviceplugin.Server // may be nil
	page     *web.Page
	metrics  *metrics.Exporter
	http     *httpserver.Server
	grpc     *grpcserver.Server
	control  *powercap.Controller

	// refusedReload describes the last reload if it failed, and is otherwise nil.
	refusedReload atomic.Pointer[source.Finding]
}

// LimitProcessors runs Go code on one core at a time, unless GOMAXPROCS is set.
// That saves the wake-ups of idle threads, which would disturb the node's jobs.
func LimitProcessors() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// Run runs the daemon until ctx ends. It calls load at the start and for each reload.
// Whatever can fail does so before the first source starts and the first line is logged.
func Run(ctx context.Context, version string, load func() (config.Config, error)) error {
	collectSooner()
	given, err := load()
	if err != nil {
		return err
	}
	// Catch SIGPIPE, or a closed log pipe would kill the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	level := zap.NewAtomicLevelAt(given.LogLevel)
	log, flush := newLogger(os.Stderr, level, given.LogFormat == config.LogJSON)
	defer flush()
	manager := newService(log)

	cfg, cleanup, err := replayed(given)
	if err != nil {
		return err
	}
	defer cleanup()
	d := &daemon{given: given, cfg: cfg, load: load, version: version, level: level, log: log, store: state.Open(cfg.StateDir, log)}
	defer d.store.Close()
	if err := d.assemble(); err != nil {
		return err
	}
	if err := d.listen(); err != nil {
		return err
	}
	limitMemory(ctx, uint64(cfg.HistoryMemory), log)
	defer log.Info("stopped")
	return d.run(ctx, manager)
}

func (d *daemon) assemble() (err error) {
	if d.node, err = newNode(d.cfg, probeOptions{slots: semaphore.NewWeighted(1)}, d.log); err != nil {
		return err
	}
	d.node.sources = append(d.node.sources, stateComponent{Store: d.store})
	if err := d.addKubernetes(); err != nil {
		return err
	}
	d.engine = d.node.engine(d.cfg, d.log)
	d.diag = d.node.diagRunner(d.cfg, d.engine, d.store, d.log)
	d.fabric = topology.NewFabric(d.engine, pciBus(d.cfg))
	d.groups = group.New(d.engine, d.store, d.log)
	d.jobs = job.New(job.Options{
		Engine: d.engine, Store: d.store, Log: d.log, Uses: d.node.uses, Ended: d.node.ended, Refresh: d.node.refresh, UnderTest: d.diag.UnderTest, Fabric: d.fabric,
		Retention: d.cfg.JobRetention, StorageBytes: d.cfg.JobStorage, Exported: d.cfg.Fields, Interval: d.cfg.Interval,
	})
	d.control = d.controller()
	d.policies = policy.New(d.engine, d.groups, d.store, d.log)
	healthOptions := health.Options{
		Engine: d.engine, Store: d.store, Workloads: d.node.uses, TestFailure: d.diag.Failure,
		Thresholds: thresholds(d.cfg), ExpectedGPUs: d.cfg.ExpectedGPUs, ExpectedNICPorts: d.cfg.ExpectedNICPorts, Fabric: d.fabric, Log: d.log,
	}
	if !d.cfg.Demo {
		healthOptions.HostRoot = d.cfg.HostRoot
	}
	if d.health, err = health.New(healthOptions); err != nil {
		return err
	}
	pageOptions := web.Options{
		Engine: d.engine, Health: d.health.Report, Incidents: d.health.Incidents, Workloads: d.node.uses, Job: d.jobs.Get,
		NICs: d.fabric.NICs, LastTest: d.diag.Latest, Findings: d.findings, Version: d.version, Demo: d.cfg.Demo,
	}
	if d.page, err = web.New(pageOptions, d.metricsOptions(d.cfg).NodeName, d.cfg.Interval); err != nil {
		return err
	}
	d.metrics, err = metrics.New(d.engine, d.metricsOptions(d.cfg))
	return err
}

func thresholds(cfg config.Config) health.Thresholds {
	t, _ := health.ParseThresholds(cfg.HealthThresholds) // loading has checked them
	return t
}

func (d *daemon) metricsOptions(cfg config.Config) metrics.Options {
	hostname, _ := os.Hostname() // without one the label is left out
	return metrics.Options{
		Fields: cfg.Fields, Interval: cfg.Interval, Window: cfg.Window,
		Profiles: cfg.NameProfiles, Labels: cfg.Labels, NodeName: cmp.Or(cfg.NodeName, hostname),
		WorkloadLabels: cfg.WorkloadLabels, Workloads: d.node.uses, Jobs: d.jobs.Scrape, Health: d.health.Report, Diag: d.diag, Fabric: d.fabric, Findings: d.findings,
		Details: metrics.DetailOptions{PodUID: d.cfg.PodUID, Account: d.cfg.AccountLabel, PodLabels: d.cfg.PodLabels},
		Demo:    d.cfg.Demo, Version: d.version,
	}
}

func (d *daemon) listen() (err error) {
	cfg := d.cfg
	if d.http, err = httpserver.Listen(cfg.MetricsAddress, cfg.WebConfigFile, d.engine.Limits(), d.log); err != nil {
		return err
	}
	d.grpc, err = grpcserver.Listen(grpcserver.Options{
		Engine: d.engine, Workloads: d.node.uses, Jobs: d.jobs, Health: d.health, Diag: d.diag, Fabric: d.fabric, Address: cfg.GRPCAddress, Socket: cfg.GRPCSocket,
		TLSCert: cfg.TLSCert, TLSKey: cfg.TLSKey, TLSClientCA: cfg.TLSClientCA, AllowPlaintext: cfg.AllowPlaintext || cfg.Unauthenticated,
		Extension: d.rdcService(), Findings: d.findings,
		Version: d.version, Simulated: cfg.Demo, Log: d.log,
	})
	if err != nil {
		d.http.Close()
		return err
	}
	if cfg.AMDHealthSocket != "" {
		if d.plugin, err = deviceplugin.Listen(cfg.AMDHealthSocket, cfg.HostRoot, d.engine.Devices, d.health.Report, d.engine.Limits()); err != nil {
			d.http.Close()
			d.grpc.Close()
			return err
		}
	}
	d.log.Info("listening", zap.Stringer("metrics", d.http.Addr()), zap.Stringer("grpc", d.grpc.Addr()),
		zap.String("socket", d.grpc.Socket()), zap.String("version", d.version))
	if cfg.SkippedCerts != "" {
		d.log.Warn("serving without TLS: this user cannot read the certificates", zap.String("cause", cfg.SkippedCerts))
	}
	if cfg.Unauthenticated && !client.IsLoopback(cfg.GRPCAddress) {
		d.log.Warn("whoever can reach this node may use the RDC service; run `rdcd certs` and drop -u, or add -a 127.0.0.1")
	}
	if cfg.Demo {
		d.log.Warn("this is the demo: every GPU and value is simulated")
	}
	if d.isReplay() {
		d.log.Warn("this is a replay: every value is a recorded one", zap.String("bundle", d.given.HostRoot))
	}
	return nil
}

func (d *daemon) run(ctx context.Context, manager *service) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { d.engine.Run(ctx); return nil })
	tasks.Go(func() error { d.fabric.Run(ctx); return nil })
	tasks.Go(func() error { d.groups.Run(ctx); return nil })
	tasks.Go(func() error { d.jobs.Run(ctx); return nil })
	tasks.Go(func() error { d.control.Run(ctx); return nil })
	tasks.Go(func() error { d.health.Run(ctx); return nil })
	if d.plugin != nil {
		tasks.Go(func() error { return d.plugin.Serve(ctx) })
	}
	routes := httpserver.Routes{Metrics: d.metrics.Handler(), Page: d.page, Alive: d.progressing, WaitReady: d.metrics.WaitReady}
	tasks.Go(func() error { return d.http.Serve(ctx, routes) })
	tasks.Go(func() error { return d.grpc.Serve(ctx) })
	tasks.Go(func() error {
		manager.run(ctx, serviceHooks{ready: d.http.Ready(), progressing: d.progressing, reload: d.reload})
		return nil
	})
	return tasks.Wait()
}

// isReplay reports whether the host root is an unpacked bundle.
func (d *daemon) isReplay() bool { return d.cfg.HostRoot != d.given.HostRoot }

func (d *daemon) progressing() bool { return !d.engine.Stats().Stalled }
