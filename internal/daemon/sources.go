package daemon

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/hip"
	"github.com/rdcd/rdcd/internal/module"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
	"github.com/rdcd/rdcd/internal/source/cuda"
	"github.com/rdcd/rdcd/internal/source/hsa"
	"github.com/rdcd/rdcd/internal/source/kfd"
	"github.com/rdcd/rdcd/internal/source/kmsg"
	"github.com/rdcd/rdcd/internal/source/levelzero"
	"github.com/rdcd/rdcd/internal/source/rdma"
	"github.com/rdcd/rdcd/internal/source/rocm"
	"github.com/rdcd/rdcd/internal/source/sim"
	"github.com/rdcd/rdcd/internal/worker"
)

// openers makes each kind of source inside a worker, except those in vendors.
var openers = map[string]opener{
	"hip":       configured(hip.Open),
	"hsa":       configured(hsa.Open),
	"comgr":     configured(rocm.OpenComgr),
	"hsail":     configured(rocm.OpenHSAIL),
	"kfd":       configured(kfd.Open),
	"levelzero": configured(levelzero.Open),
	"rocm":      configured(rocm.Open),
	"module":    configured(module.Open),
	"sim":       configured(sim.Open),

	hip.TesterName: configured(hip.OpenTester),
	cuda.Name:      configured(cuda.Open),
	sim.TesterName: configured(sim.OpenTester),
}

// sources lists the daemon's sources, the most preferred first, and names those
// whose devices are numbered together at start. The demo's node boots at boot.
func sources(cfg config.Config, boot time.Time, probing probeOptions, log *zap.Logger) (all []source.Component, awaited []string) {
	add := func(spec worker.Spec) {
		spec.MemoryLimit = uint64(cfg.WorkerMemory)
		all = append(all, worker.New(spec, log))
	}
	if cfg.Demo {
		add(worker.Spec{Name: "sim", Kind: "sim", Config: encode(sim.Config{Name: "sim", Boot: boot})})
		add(worker.Spec{Name: "sim-profiler", Kind: "sim", HoldsGPUs: true, Config: encode(sim.Config{Name: "sim-profiler", Boot: boot, Profiler: true})})
		return append(all, sim.NICs(boot)), []string{"sim"}
	}
	all = append(all, amdgpu.New(cfg.HostRoot, log))
	awaited = []string{amdgpu.Name}
	for _, v := range vendors {
		add(worker.Spec{Name: v.name, Kind: v.name, HoldsGPUs: true, Discovers: true, Vendor: v.gpus, Config: []byte("{}")})
		awaited = append(awaited, v.name)
	}
	for _, m := range append([]config.Module{{Name: module.DefaultName}}, cfg.Modules...) {
		c := module.Config{Name: m.Name, Path: m.Path, ROCmPath: cfg.ROCmPath, RateUnit: string(cfg.ProfilerRateUnit)}
		add(worker.Spec{Name: m.Name, Kind: "module", HoldsGPUs: true, Vendor: device.AMD, Expected: profilerFields(), Config: encode(c)})
	}
	add(worker.Spec{Name: kfd.Name, Kind: "kfd", HoldsGPUs: true, Config: encode(kfd.Config{HostRoot: cfg.HostRoot})})
	all = append(all, kmsg.New(cfg.HostRoot, log), rdma.New(cfg.HostRoot))
	awaited = append(awaited, rdma.Name)
	for _, spec := range probes(cfg, probing.active) {
		spec.Kind = spec.Name
		spec.Probe = true
		spec.Slots = probing.slots
		add(spec)
	}
	return all, awaited
}

// probeOptions differ between the daemon and doctor.
type probeOptions struct {
	// active has the probes also allocate a little memory on each GPU.
	active bool
	// slots, if set, limits how many run at once.
	slots *semaphore.Weighted
}

// probes lists the workers that describe a library and then end.
func probes(cfg config.Config, active bool) []worker.Spec {
	return []worker.Spec{
		{Name: hsa.Name, Vendor: device.AMD, Config: encode(hsa.Config{ROCmPath: cfg.ROCmPath})},
		{Name: hip.Name, Vendor: device.AMD, Config: encode(hip.Config{ROCmPath: cfg.ROCmPath, Active: active})},
		{Name: levelzero.Name, Vendor: device.Intel, Config: encode(levelzero.Config{Active: active})},
		{Name: rocm.Name, Vendor: device.AMD, Config: encode(rocm.Config{ROCmPath: cfg.ROCmPath, Libraries: cfg.ROCmLibraries, OpenMode: cfg.ROCmOpenMode})},
		{Name: rocm.ComgrName, Vendor: device.AMD, Config: encode(rocm.Config{ROCmPath: cfg.ROCmPath})},
		{Name: rocm.HSAILName, Config: encode(rocm.Config{ROCmPath: cfg.ROCmPath})},
	}
}

func profilerFields() (ids []field.ID) {
	for _, f := range field.All() {
		if f.Profiler {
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

type opener func(config []byte, devices []device.Device) (source.Component, error)

func configured[C any](open func(C, []device.Device) source.Component) opener {
	return func(encoded []byte, devices []device.Device) (source.Component, error) {
		var c C
		if err := json.Unmarshal(encoded, &c); err != nil {
			return nil, err
		}
		return open(c, devices), nil
	}
}

// OpenInWorker makes the source that a worker process serves.
func OpenInWorker(kind string, encoded []byte, devices []device.Device) (source.Component, error) {
	open, ok := openers[kind]
	if at := slices.IndexFunc(vendors, func(v vendor) bool { return v.name == kind }); at >= 0 {
		open = vendors[at].open
		ok = true
	}
	if !ok {
		return nil, fmt.Errorf("unknown kind of source %q", kind)
	}
	return open(encoded, devices)
}
