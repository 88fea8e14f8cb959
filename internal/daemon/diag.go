package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/hip"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/cuda"
	"github.com/rdcd/rdcd/internal/source/sim"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/worker"
)

// testerMemory allows for a runtime's contexts on every GPU, and for its compiler.
const testerMemory = 8 << 30

// testers returns the function that makes the worker in which a vendor's GPUs are tested.
func testers(cfg config.Config, demoBoot time.Time, log *zap.Logger) func(device.Vendor) source.Component {
	specs := map[device.Vendor]worker.Spec{
		device.AMD:    {Name: hip.TesterName, Config: encode(hip.Config{ROCmPath: cfg.ROCmPath})},
		device.NVIDIA: {Name: cuda.Name, Config: encode(cuda.Config{})},
	}
	if cfg.Demo {
		specs[device.AMD] = worker.Spec{Name: sim.TesterName, Config: encode(sim.Config{Boot: demoBoot})}
	}
	return func(vendor device.Vendor) source.Component {
		spec, supported := specs[vendor]
		if !supported {
			return nil
		}
		spec.Kind = spec.Name
		spec.MemoryLimit = max(testerMemory, uint64(cfg.WorkerMemory))
		return worker.New(spec, log)
	}
}

func (n node) diagRunner(cfg config.Config, engine *telemetry.Engine, store *state.Store, log *zap.Logger) *diag.Runner {
	thresholds, _ := diag.DefaultThresholds.With(cfg.DiagThresholds) // loading has checked them
	return diag.New(diag.Options{
		Engine: engine, Store: store, Workloads: n.uses, NewTester: testers(cfg, n.started, log), Thresholds: thresholds, Log: log,
	})
}

// RunTests answers a request to test GPUs with no daemon: it runs the sources for as
// long as that takes, and saves nothing.
func RunTests(ctx context.Context, cfg config.Config, request *rdcdv1.RunTestsRequest, send func(*rdcdv1.RunTestsResponse) error) error {
	if cfg.IsReplay() {
		return errors.New("host-root is a bundle, which has no GPU to test; unset it")
	}
	log := zap.NewNop()
	n, err := newNode(cfg, probeOptions{}, log)
	if err != nil {
		return err
	}
	// A probe or a profiler would only open the GPUs, and count as a process on them.
	n.sources = slices.DeleteFunc(n.sources, func(s source.Component) bool {
		worker := s.Capabilities().Worker
		return worker != nil && !slices.Contains(n.awaited, s.Describe().Name)
	})
	engine := n.engine(cfg, log)
	store := state.Open("", log)
	defer store.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { engine.Run(ctx) })
	opts := grpcserver.Options{Engine: engine, Diag: n.diagRunner(cfg, engine, store, log), Simulated: cfg.Demo}
	return grpcserver.RunTestsDirectly(ctx, opts, request, send)
}
