package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/discovery"
	"github.com/rdcd/rdcd/internal/exporter"
	"github.com/rdcd/rdcd/internal/logging"
	"github.com/rdcd/rdcd/internal/rpc"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// serve runs the daemon until ctx ends. Whatever can fail does so before the
// first source starts and the first line is logged.
func serve(ctx context.Context, cfg config.Config) error {
	// Unless it is asked for, a closed log pipe kills the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log, flush := logging.New(os.Stderr, cfg.LogLevel, cfg.LogFormat == config.LogJSON)
	defer flush()

	givenRoot := cfg.HostRoot
	cfg, cleanup, err := replayed(cfg)
	if err != nil {
		return err
	}
	defer cleanup()

	all, awaited := sources(cfg, log)
	all, err = source.Disable(all, cfg.DisabledSources)
	if err != nil {
		return fmt.Errorf("disabled-sources: %w", err)
	}
	engine := telemetry.New(telemetry.Options{
		HistoryBytes: cfg.HistoryMemory, PauseFile: cfg.PauseFile, Awaited: awaited, Log: log,
		Inspect: func(all []source.Description) []source.Finding { return discovery.Compare(cfg.HostRoot, all) },
	}, all...)
	metrics, err := exporter.New(engine, exporter.Options{Fields: cfg.Fields, Interval: cfg.Interval, Window: cfg.Window, Demo: cfg.Demo, Version: version()})
	if err != nil {
		return err
	}
	httpServer, err := exporter.Listen(cfg.MetricsAddress, cfg.WebConfigFile, log)
	if err != nil {
		return err
	}
	defer httpServer.Close()
	grpcServer, err := rpc.Listen(rpc.Options{
		Engine: engine, Address: cfg.GRPCAddress, Socket: cfg.GRPCSocket,
		TLSCert: cfg.TLSCert, TLSKey: cfg.TLSKey, TLSClientCA: cfg.TLSClientCA, AllowPlaintext: cfg.AllowPlaintext,
		Version: version(), Simulated: cfg.Demo, Log: log,
	})
	if err != nil {
		return err
	}

	log.Info("listening", zap.Stringer("metrics", httpServer.Addr()), zap.Stringer("grpc", grpcServer.Addr()),
		zap.String("socket", grpcServer.Socket()), zap.String("version", version()))
	if cfg.Demo {
		log.Warn("this is the demo: every GPU and value is simulated")
	}
	if cfg.HostRoot != givenRoot {
		log.Warn("this is a replay: every value is a recorded one", zap.String("bundle", givenRoot))
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { engine.Run(ctx); return nil })
	tasks.Go(func() error { return httpServer.Serve(ctx, metrics) })
	tasks.Go(func() error { return grpcServer.Serve(ctx) })
	defer log.Info("stopped")
	return tasks.Wait()
}
