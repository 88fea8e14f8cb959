package metrics

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

func partition(gpu int, n int32) device.Key {
	return device.Key{PCI: sourcetest.GPU(gpu).PCI, Partition: n}
}

// mixedNode has a GPU in two partitions, and then a whole one that two pods share.
func mixedNode() (*sourcetest.Fake, Options) {
	var all []field.ID
	for _, f := range field.All() {
		all = append(all, f.ID)
	}
	src := sourcetest.New("fake", 2, all...)
	src.Change(func(d *source.Description) {
		d.Devices[0].ComputePartition, d.Devices[0].PartNumber = "DPX", "102-G30211-0C"
		d.Devices[1].UUID = "44054617353a63d0"
		d.Devices[1].PCIDeviceID = 0x74a1
		d.Devices[1].Name = "Board"
		d.Devices = append(d.Devices, device.Device{Key: partition(0, 0), Vendor: device.AMD}, device.Device{Key: partition(0, 1), Vendor: device.AMD})
	})
	for id, n := range map[field.ID]int64{
		field.Power: 412_500_000, field.Energy: 7_000_000, field.GPUClock: 2_100_000_000, field.Temperature: 61_000,
		field.MemoryUsed: 3 << 30, field.Utilization: 57, field.PCIeMaxSpeed: 32_000, field.TensorActive: 40,
	} {
		src.Set(sourcetest.Pair(0, id), source.Int(n))
		src.Set(sourcetest.Pair(1, id), source.Int(n))
	}
	pod := func(name string) workload.Workload {
		return workload.Workload{Namespace: "ml", Pod: name, Container: "main"}
	}
	uses := []workload.Use{
		{Device: partition(0, 1), Workload: workload.Workload{JobID: "77", User: "u1000"}, Processes: []workload.Process{{MemoryBytes: 5, HasMemory: true}, {MemoryBytes: 6, HasMemory: true}}},
		{Device: sourcetest.GPU(1), Workload: pod("b"), Allocated: true},
		{Device: sourcetest.GPU(1), Workload: pod("a"), Allocated: true},
	}
	return src, Options{
		Fields: []field.ID{field.Power, field.Energy, field.GPUClock}, NodeName: "node7",
		Labels: map[string]string{"cluster": "east"}, Workloads: func() []workload.Use { return uses },
	}
}

func TestASharedGPUNamesEveryWorkloadAndCountsItsEnergyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, opts := mixedNode()
		opts.WorkloadLabels = true
		s := scrape(t, export(t, opts, src))
		check(t,
			s.Check(1, "rdcd_gpu_workload_info", "pod", "a", "gpu", "1", "cluster", "east"),
			s.Check(0.5, "rdcd_gpu_workload_share_ratio", "pod", "b"),
			s.Check(0.5, "rdcd_gpu_workload_share_ratio", "job_id", "77", "partition", "1"),
			s.Check(11, "rdcd_gpu_workload_memory_bytes"),
			s.Check(7, "rdcd_gpu_energy_joules_total", "gpu", "1"),
			s.Check(412.5, "rdcd_gpu_power_watts", "pod", "a,b", "namespace", "ml"),
			s.Check(412.5, "rdcd_gpu_power_watts", "job_id", "77"),
			s.Check(1, "rdcd_gpu_clock_hertz", "partition", "0", "job_id", ""),
			s.Check(0, "rdcd_paused", "cluster", "east"))
	})
}

func TestTheSharesOfAFullGPUAddUpToOne(t *testing.T) {
	gpu := &deviceView{Slot: &device.Slot{Device: device.Device{Key: sourcetest.GPU(0)}}, uses: make([]*workload.Use, 1)}
	gpu.gpu = gpu
	for n := range 4 {
		gpu.partitions = append(gpu.partitions, &deviceView{Slot: &device.Slot{}, gpu: gpu, uses: make([]*workload.Use, n)})
	}
	sum := gpu.share()
	for _, p := range gpu.partitions {
		sum += p.share() * float64(len(p.uses))
	}
	if math.Abs(sum-1) > 1e-12 {
		t.Errorf("they add up to %v", sum)
	}
}

func TestProfilesHaveThePeersUnitsAndLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, opts := mixedNode()
		opts.Profiles, opts.Fields = []string{"amd-prefixed", "dcgm", "rdc"}, []field.ID{field.TensorActive}
		s := scrape(t, export(t, opts, src))
		check(t,
			s.Check(2, "amd_gpu_nodes_total", "hostname", "node7", "cluster_name", "east", "gpu_id", ""),
			s.Check(412.5, "amd_gpu_package_power", "gpu_id", "0", "gpu_partition_id", "0", "card_model", "102-G30211-0C", "gpu_compute_partition_type", "dpx"),
			s.Check(412.5, "amd_gpu_package_power"),
			s.Check(412.5, "amd_gpu_average_package_power", "gpu_id", "2", "gpu_partition_id", "NA", "card_model", "Board", "pod", "a,b",
				"gpu_uuid", "44ff74a1-0000-1000-8005-4617353a63d0"),
			s.Check(57, "amd_gpu_gfx_activity", "gpu_id", "0"),
			s.Check(1, "amd_gpu_gfx_busy_instantaneous", "gpu_id", "1", "job_id", "77", "job_user", "u1000"),
			s.Check(1, "amd_gpu_gfx_busy_instantaneous", "gpu_id", "2", "xcc_index", "7"),
			s.Check(3072, "amd_gpu_used_vram", "gpu_id", "2"), s.Check(32, "amd_pcie_max_speed", "gpu_id", "2"),
			s.Check(2100, "amd_gpu_clock", "gpu_id", "2", "clock_type", "system"), s.Check(1, "amd_gpu_ecc_correct_bif", "gpu_id", "2"),

			s.Check(7000, "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "gpu", "0", "hpc_job", "77"),
			s.Check(61, "DCGM_FI_DEV_GPU_TEMP", "gpu", "1", "Hostname", "node7", "pci_bus_id", "00000000:01:00.0"),
			s.Check(0.4, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "gpu", "1"),

			s.Check(3221.225472, "gpu_memory_usage", "gpu_index", "1"), s.Check(2100, "gpu_clock", "gpu_index", "0"))
		if len(s.Find("rdcd_gpu_info")) > 0 || len(s.Find("amd_gpu_gfx_activity")) != 2 {
			t.Error("rdcd's own names are served unasked, or a GPU's activity is repeated")
		}
		for _, id := range []field.ID{field.Occupancy, field.PCIeTx} {
			if src.Reads(sourcetest.Pair(1, id)) > 0 {
				t.Errorf("a profile had %v read, which --fields does not name", id)
			}
		}
	})
}

func TestOptionsThatCannotTakeEffectAreRefusedAndChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, good := mixedNode()
		x := export(t, good, src)
		for want, edit := range map[string]func(*Options){
			"both have a metric gpu_clock": func(o *Options) { o.Profiles = []string{"rdc", "amd"} },
			`no profile "dgcm"`:            func(o *Options) { o.Profiles = []string{"dgcm"} },
			`"pci" is a label that`:        func(o *Options) { o.Labels = map[string]string{"pci": "x"} },
			`"link" is a label that`:       func(o *Options) { o.Labels = map[string]string{"link": "x"} },
			`"gpu_id" is a label that`:     func(o *Options) { o.Profiles, o.Labels = []string{"amd"}, map[string]string{"gpu_id": "x"} },
			`"a-b" is no label name`:       func(o *Options) { o.Labels = map[string]string{"a-b": "x"} },
			"rack needs a value":           func(o *Options) { o.Labels = map[string]string{"rack": ""} },
		} {
			bad := good
			edit(&bad)
			if err := x.configure(bad); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
			check(t, scrape(t, x).Check(412.5, "rdcd_gpu_power_watts", "gpu", "1", "cluster", "east"))
		}
	})
}

func TestNoLabelOfOursCanBeTakenByAFixedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, opts := mixedNode()
		opts.Profiles = []string{"rdcd", "amd", "dcgm"}
		opts.Labels = nil
		opts.Demo = true
		x := export(t, opts, src)
		x.engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.Xid})
		names := map[string]bool{}
		for _, series := range scrape(t, x) {
			for name := range series.Labels {
				names[name] = true
			}
		}
		opts.Interval, opts.Window = time.Second, time.Minute
		for name := range names {
			opts.Labels = map[string]string{name: "x"}
			if x.configure(opts) == nil {
				scrape(t, x) // fails on a label that stands twice
			}
		}
	})
}

func TestNewOptionsMoveTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, opts := mixedNode()
		x := export(t, opts, src)
		opts.Fields, opts.Interval = []field.ID{field.Temperature}, telemetry.DefaultInterval
		check(t, x.configure(opts), scrape(t, x).Check(61, "rdcd_gpu_temperature_celsius", "gpu", "0"))
		if src.Watched(sourcetest.Pair(0, field.Power)) != 0 {
			t.Error("power is still watched")
		}
	})
}
