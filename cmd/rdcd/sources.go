package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/footprint"
	"github.com/rdcd/rdcd/internal/hip"
	"github.com/rdcd/rdcd/internal/module"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
	"github.com/rdcd/rdcd/internal/source/hsa"
	"github.com/rdcd/rdcd/internal/source/hsail"
	"github.com/rdcd/rdcd/internal/source/kfd"
	"github.com/rdcd/rdcd/internal/source/kmsg"
	"github.com/rdcd/rdcd/internal/source/levelzero"
	"github.com/rdcd/rdcd/internal/source/rocm"
	"github.com/rdcd/rdcd/internal/source/sim"
	"github.com/rdcd/rdcd/internal/worker"
)

// openers makes each kind of source inside a worker, but for those of vendors.
var openers = map[string]opener{
	"hip":       configured(hip.Open),
	"hsa":       configured(hsa.Open),
	"comgr":     configured(hsail.OpenComgr),
	"hsail":     configured(hsail.Open),
	"kfd":       configured(kfd.Open),
	"levelzero": configured(levelzero.Open),
	"rocm":      configured(rocm.Open),
	"module":    configured(module.Open),
	"sim":       configured(sim.Open),
}

// sources lists the daemon's sources, the most preferred first, and names those
// whose devices are numbered together at start.
func sources(cfg config.Config, log *zap.Logger) (all []source.Source, awaited []string) {
	add := func(spec worker.Spec) {
		spec.MemoryLimit = uint64(cfg.WorkerMemory)
		all = append(all, worker.New(spec, log))
	}
	if cfg.Demo {
		boot := time.Now()
		add(worker.Spec{Name: "sim", Kind: "sim", Config: encode(sim.Config{Name: "sim", Boot: boot})})
		add(worker.Spec{Name: "sim-profiler", Kind: "sim", HoldsGPUs: true, Config: encode(sim.Config{Name: "sim-profiler", Boot: boot, Profiler: true})})
		return all, []string{"sim"}
	}
	all, awaited = append(all, amdgpu.New(cfg.HostRoot, log)), []string{amdgpu.Name}
	for _, v := range vendors {
		add(worker.Spec{Name: v.name, Kind: v.name, HoldsGPUs: true, Discovers: true, ListsProcesses: v.listsProcesses, Config: []byte("{}")})
		awaited = append(awaited, v.name)
	}
	for _, m := range append([]config.Module{{Name: module.DefaultName}}, cfg.Modules...) {
		c := module.Config{Name: m.Name, Path: m.Path, ROCmPath: cfg.ROCmPath, RateUnit: string(cfg.ProfilerRateUnit)}
		add(worker.Spec{Name: m.Name, Kind: "module", HoldsGPUs: true, Vendor: device.AMD, Expected: profilerFields(), Config: encode(c)})
	}
	add(worker.Spec{Name: kfd.Name, Kind: "kfd", HoldsGPUs: true, Config: encode(kfd.Config{HostRoot: cfg.HostRoot})})
	all = append(all, kmsg.New(cfg.HostRoot, log))
	for _, survey := range worker.NewSurveys(surveys(cfg, false), log) {
		all = append(all, survey)
	}
	return all, awaited
}

// surveys lists the workers that are asked once and then end. With active they
// also allocate a little memory on each GPU.
func surveys(cfg config.Config, active bool) []worker.Spec {
	specs := []worker.Spec{
		{Name: hsa.Name, Vendor: device.AMD, Config: encode(hsa.Config{ROCmPath: cfg.ROCmPath})},
		{Name: hip.Name, Vendor: device.AMD, Config: encode(hip.Config{ROCmPath: cfg.ROCmPath, Active: active})},
		{Name: levelzero.Name, Vendor: device.Intel, Config: encode(levelzero.Config{Active: active})},
		{Name: rocm.Name, Vendor: device.AMD, Config: encode(rocm.Config{ROCmPath: cfg.ROCmPath, Libraries: cfg.ROCmLibraries, OpenMode: cfg.ROCmOpenMode})},
		{Name: hsail.ComgrName, Vendor: device.AMD, Config: encode(hsail.Config{ROCmPath: cfg.ROCmPath})},
		{Name: hsail.Name, Config: encode(hsail.Config{ROCmPath: cfg.ROCmPath})},
	}
	for i := range specs {
		specs[i].Kind, specs[i].MemoryLimit = specs[i].Name, uint64(cfg.WorkerMemory)
	}
	return specs
}

func profilerFields() (ids []field.ID) {
	for _, f := range field.All() {
		if strings.HasPrefix(f.Name, "RDC_FI_PROF_") {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

func encode[C any](c C) []byte {
	encoded, err := json.Marshal(c)
	if err != nil {
		panic(err) // a source's settings are plain data
	}
	return encoded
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
	if at := slices.IndexFunc(vendors, func(v vendor) bool { return v.name == kind }); at >= 0 {
		open, ok = vendors[at].open, true
	}
	if !ok {
		return nil, fmt.Errorf("unknown kind of source %q", kind)
	}
	defer footprint.Trim()
	return open(encoded, devices)
}
