package main

import (
	"encoding/json"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/amdgpu"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/module"
	"github.com/rdcd/rdcd/internal/sim"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/worker"
)

// openers makes each kind of source inside a worker.
var openers = map[string]opener{
	"module": configured(module.Open),
	"sim":    configured(func(c sim.Config, _ []device.Device) source.Source { return sim.New(c) }),
}

// sources lists the daemon's sources, the most preferred first, and names those
// whose devices are numbered together at start.
func sources(cfg config.Config, log *zap.Logger) (all []source.Source, awaited []string) {
	w := workers{memory: uint64(cfg.WorkerMemory), log: log}
	if cfg.Demo {
		boot := time.Now()
		return []source.Source{
			inWorker(w, "sim", "sim", leavesGPUs, sim.Config{Name: "sim", Boot: boot}),
			inWorker(w, "sim-profiler", "sim", holdsGPUs, sim.Config{Name: "sim-profiler", Boot: boot, Profiler: true}),
		}, []string{"sim"}
	}
	all = append(all, amdgpu.New(cfg.HostRoot, log))
	for _, m := range append([]config.Module{{Name: module.DefaultName}}, cfg.Modules...) {
		c := module.Config{Name: m.Name, Path: m.Path, ROCmPath: cfg.ROCmPath, RateUnit: string(cfg.ProfilerRateUnit)}
		all = append(all, inWorker(w, m.Name, "module", holdsGPUs, c))
	}
	return all, []string{amdgpu.Name}
}

const holdsGPUs, leavesGPUs = true, false

type workers struct {
	memory uint64
	log    *zap.Logger
}

func inWorker[C any](w workers, name, kind string, holds bool, c C) source.Source {
	encoded, err := json.Marshal(c)
	if err != nil {
		panic(err) // a source's settings are plain data
	}
	return worker.New(worker.Spec{Name: name, Kind: kind, Config: encoded, HoldsGPUs: holds, MemoryLimit: w.memory}, w.log)
}

type opener func(config []byte, devices []device.Device) (source.Source, error)

func configured[C any](open func(C, []device.Device) source.Source) opener {
	return func(encoded []byte, devices []device.Device) (source.Source, error) {
		var c C
		if err := json.Unmarshal(encoded, &c); err != nil {
			return nil, err
		}
		return open(c, devices), nil
	}
}

func openInWorker(kind string, encoded []byte, devices []device.Device) (source.Source, error) {
	open, ok := openers[kind]
	if !ok {
		return nil, fmt.Errorf("unknown kind of source %q", kind)
	}
	return open(encoded, devices)
}
