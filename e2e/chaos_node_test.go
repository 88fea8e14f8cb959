package e2e

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
)

const (
	chaosGPUs = 6
	// The NVML double's GPUs.
	nvidiaServer, nvidiaDesktop = "0001:3b:00.0", "0000:06:00.0"

	chaosPower       = "rdcd_gpu_power_watts"
	chaosTemperature = "rdcd_gpu_temperature_celsius"
	chaosMemory      = "rdcd_gpu_memory_used_bytes"
	chaosEnergy      = "rdcd_gpu_energy_joules_total"
	chaosErrors      = "rdcd_gpu_ecc_correctable_errors_total"
	chaosWaves       = "rdcd_gpu_profiler_started_waves"
)

func isNVIDIA(pci string) bool { return pci == nvidiaServer || pci == nvidiaDesktop }

// chaosNode has AMD GPUs in a made-up sysfs, and doubles of the profiler and of NVML.
type chaosNode struct {
	test     *testing.T
	oracle   *chaosOracle
	host     *amdgputest.Host
	rocm     *moduletest.Root
	nvml     nvmltest.Double
	gpus     []*chaosGPU
	ticks    int
	kfdNodes uint32
	// profilerDown is set while the module can give no value.
	profilerDown bool
}

type chaosGPU struct {
	*amdgputest.GPU // nil while unplugged
	number          int
	pci             string
	pluggedAt       int
	devices         []device.Device // the GPU, or its partitions
	spoilt          map[string]bool // files that a fault has taken over
}

func newChaosNode(t *testing.T, oracle *chaosOracle) *chaosNode {
	n := &chaosNode{
		test: t, oracle: oracle, host: amdgputest.NewHost(t),
		nvml: nvmltest.Build(t), rocm: moduletest.Build(t, moduletest.Options{}),
	}
	for i := range chaosGPUs {
		g := &chaosGPU{number: i + 1, pci: fmt.Sprintf("0000:%02x:00.0", 0x10+i), spoilt: map[string]bool{}}
		n.gpus = append(n.gpus, g)
		n.plug(g)
	}
	n.advance()
	return n
}

// startDaemon runs a build from buildWithHeapProbe.
func (n *chaosNode) startDaemon(build string) *daemon {
	// No other test runs beside one that is not parallel.
	defer func(released string) { binary = released }(binary)
	binary = build
	return startWith(n.test, []string{"LD_LIBRARY_PATH=" + n.nvml.Folder, "RDCD_DISABLED_SOURCES=levelzero,sysman,kfd"},
		"--host-root", n.host.Root, "--rocm-path", n.rocm.Path, "--interval", chaosTick.String(), "--fields", "default,802")
}

// readings gives values that tell the GPU and the tick apart, and the files that hold them.
func (g *chaosGPU) readings(tick int) (map[string]float64, amdgputest.Files) {
	const gfxErrors = 17
	age := tick - g.pluggedAt
	watts, millidegrees, used := 100*g.number+tick%100, 20_000+10_000*g.number+10*(tick%1000), g.number<<30+tick
	joules, memoryErrors := 1_000_000*g.number+200*age, 100_000*g.number+age
	values := map[string]float64{
		chaosPower: float64(watts), chaosTemperature: float64(millidegrees) / 1000, chaosMemory: float64(used),
		chaosEnergy: float64(joules), chaosErrors: float64(memoryErrors + gfxErrors),
	}
	return values, amdgputest.Files{
		"gpu_metrics": amdgputest.Table(1, 7, amdgputest.Members{
			gpumetrics.CurrentPower: {uint64(watts)}, gpumetrics.Energy: {uint64(joules) << 16},
		}),
		amdgputest.Hwmon + "power1_input": fmt.Sprintln(watts * 1_000_000),
		amdgputest.Hwmon + "temp2_input":  fmt.Sprintln(millidegrees),
		"mem_info_vram_used":              fmt.Sprintln(used),
		"ras/umc_err_count":               fmt.Sprintf("ue: 0\nce: %d\n", memoryErrors),
		"ras/gfx_err_count":               fmt.Sprintf("ue: 0\nce: %d\n", gfxErrors),
	}
}

// advance gives every reading of the node a new value.
func (n *chaosNode) advance() {
	n.ticks++
	for _, g := range n.gpus {
		if g.GPU == nil {
			continue
		}
		values, files := g.readings(n.ticks)
		for name, content := range files {
			if !g.spoilt[name] {
				g.Write(name, content)
			}
		}
		n.record(g, values)
	}
	joules := 5_000_000 + 100*n.ticks
	n.nvml.Set("energy", 1000*joules)
	n.oracle.becomes(quantity{chaosEnergy, nvidiaServer, ""}, float64(joules))
}

func (n *chaosNode) record(g *chaosGPU, values map[string]float64) {
	for metric, value := range values {
		n.oracle.becomes(quantity{metric, g.pci, ""}, value)
	}
}

// plug adds a GPU whose counters start afresh.
func (n *chaosNode) plug(g *chaosGPU) {
	g.pluggedAt = n.ticks
	values, files := g.readings(n.ticks)
	g.GPU = n.host.AddGPU(g.pci, amdgputest.MI300X(), files)
	n.record(g, values)
	n.oracle.resetCounters(g.pci)
	n.divide(g, "SPX")
}

func (n *chaosNode) unplug(g *chaosGPU) {
	g.Remove()
	g.GPU = nil
	g.devices = nil
	for q := range n.oracle.truths {
		if q.pci == g.pci {
			n.oracle.ends(q)
		}
	}
	n.tellProfiler()
}

var partitionCounts = map[string]int{"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}

func (n *chaosNode) divide(g *chaosGPU, mode string) {
	g.Repartition(mode)
	g.devices = nil
	for i := range partitionCounts[mode] {
		d := device.Device{Key: g.Key(), KFDNode: device.Some(n.kfdNodes + 1), KFDGPUID: 1000 + n.kfdNodes}
		if mode != "SPX" {
			d.Key = g.Partition(int32(i))
		}
		g.devices = append(g.devices, d)
		n.kfdNodes++
	}
	n.tellProfiler()
}

// undivide puts the node back in the shape in which it began.
func (n *chaosNode) undivide() {
	for _, g := range n.gpus {
		if len(g.devices) > 1 {
			n.divide(g, "SPX")
		}
	}
}

// tellProfiler shows the module the present devices, and records its values for them.
func (n *chaosNode) tellProfiler() {
	var all []device.Device
	for _, g := range n.gpus {
		all = append(all, g.devices...)
	}
	n.rocm.SetDevices(all, device.Key{})
	for q := range n.oracle.truths {
		if q.metric == chaosWaves {
			n.oracle.ends(q)
		}
	}
	if n.profilerDown {
		return
	}
	for _, d := range all {
		q := quantity{metric: chaosWaves, pci: d.PCI.String()}
		if d.Key != device.GPU(d.PCI) {
			q.partition = strconv.Itoa(int(d.Partition))
		}
		n.oracle.becomes(q, moduletest.Value(d, field.ActiveWaves))
	}
}
