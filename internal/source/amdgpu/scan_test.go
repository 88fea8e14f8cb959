package amdgpu

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

func (r *fixture) expectKeys(want ...string) {
	r.t.Helper()
	if got := r.keys(); !slices.Equal(got, want) {
		r.t.Errorf("devices are %v, want %v", got, want)
	}
}

func TestFieldsAreListedBeforeTheFirstScan(t *testing.T) {
	if d := New(t.TempDir(), zap.NewNop()).Describe(); d.State != source.Starting || !slices.Contains(d.Fields, field.Power) {
		t.Errorf("described as %v with %d fields", d.State, len(d.Fields))
	}
}

func TestGPUsThatComeAndGoAreFollowed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *fixture) {
		r.start()
		if d := r.Describe(); d.State != source.NotInstalled || !strings.Contains(d.Detail, r.Root) {
			t.Errorf("with no GPU: %v, %q", d.State, d.Detail)
		}
		wide, g := r.AddGPU("10000:01:00.0", radeon), r.AddGPU("ffff:01:00.0", mi300x)
		rescan()
		r.expectKeys("ffff:01:00.0", "10000:01:00.0")
		r.expect(wide.Key(), values{field.Power: 9_000_000, field.GPUCount: 2})

		wide.Remove()
		r.expect(wide.Key(), values{field.Power: source.Lost})
		rescan()
		r.expectKeys("ffff:01:00.0")
		r.expect(wide.Key(), values{field.Power: source.Lost})
		r.expect(g.Key(), values{field.Power: 140_000_000, field.GPUCount: 1})

		rescan()
		if d := r.Describe(); d.State != source.Ready || len(r.changes) != 2 {
			t.Errorf("%v after %d changes, want ready after 2", d.State, len(r.changes))
		}
	})
}

func TestAReloadedDriverIsReadUnderItsNewNumbers(t *testing.T) {
	withGPU(t, []files{radeon}, func(r *fixture, g *amdgputest.GPU) {
		r.expect(g.Key(), values{field.Power: 9_000_000})
		g.Remove()
		r.AddGPU(slot, files{"device": "0x740f", "hwmon/hwmon9/power1_average": "42000000"})
		rescan()
		r.expect(g.Key(), values{field.Power: 42_000_000, field.Name: "AMD Instinct MI210"})
	})
}

func TestOtherDriversAndIdlePartitionStubsAreNoGPUs(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		r.AddDevice("0000:01:00.0", "ast", files{"drm/card0/dev": "226:0"})
		r.AddDevice("0000:02:00.0", "vfio-pci", mi300x)
		r.AddGPU(slot, mi300x).Repartition("SPX")
		r.Write("sys/devices/platform/amdgpu_xcp_0/drm/renderD129/dev", "226:129")
		r.start()
		r.expectKeys(slot)
	})
}

func TestBoardsWithoutIdentityStayDistinctAndNamed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *fixture) {
		r.Write("usr/share/libdrm/amdgpu.ids", "1.0.0\n73BF,\tC1,\tAnother\n73BF,\tC3,\tAMD Radeon RX 6800\n")
		r.AddGPU("0000:01:00.0", files{"device": "0x74b5\n", "product_name": "\n", "unique_id": "0000000000000000\n"})
		r.AddGPU("0000:02:00.0")
		r.AddGPU("0000:03:00.0", files{"uevent": "DRIVER=amdgpu\nPCI_ID=1002:7ABC\n"})
		r.AddGPU("0000:04:00.0", radeon)
		r.AddGPU("0000:05:00.0", mi300x, files{"product_name": "Board\xff\x1b one \nsecond line", "unique_id": "00ab\n"})
		r.start()
		var got []string
		for _, d := range r.Describe().Devices {
			got = append(got, fmt.Sprintf("%d %s|%s|%s", d.PCI.Bus, d.Name, d.UUID, d.Problem))
		}
		want := []string{
			"1 AMD Instinct MI300X VF||", "2 ||its PCI device id cannot be read", "3 AMD GPU 0x7abc||",
			"4 AMD Radeon RX 6800||", "5 Board one|00ab|",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestPartitionsComeAndGoWithTheirOwnValues(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *fixture) {
		var gpus []*amdgputest.GPU
		for bus := range uint64(8) {
			g := r.AddGPU(fmt.Sprintf("0000:%02x:00.0", 10+bus), mi300x, files{"gpu_metrics": table(1, 6, members{
				gm.GfxClock: {1000 + bus, 1000 + bus, 1000 + bus, 1000 + bus, 2000, 2000, 2100, 2100},
				gm.GfxBusy:  {10, 10, 20, 20, unset, unset, unset, unset, 90, 90, 90, 90},
			})})
			g.Repartition("DPX")
			gpus = append(gpus, g)
		}
		r.start()
		if n := len(r.keys()); n != 8+16 {
			t.Errorf("%d devices, want 8 GPUs and 16 partitions", n)
		}
		if traits := r.Describe().Devices[0].Traits; traits.ComputeDies != 8 || traits.Decoders != 4 {
			t.Errorf("an MI300X has the traits %+v", traits)
		}
		for bus, g := range gpus {
			r.expect(g.Partition(0), values{field.GPUClock: (1000 + bus) * mega, field.Utilization: 15, field.ComputeUnits: 152})
			r.expect(g.Partition(1), values{
				field.GPUClock: 2050 * mega, field.Utilization: 90, field.MemoryTotal: amdgputest.MI300XMemory / 2,
				field.MemoryUsed: none, field.Power: none, field.GraphicsVersion: 0x942,
			})
			r.expect(g.Key(), values{field.PartitionCount: 2, field.ComputeUnits: 304, field.DieBusy[4]: 90, field.KFDID: none})
			g.Repartition("SPX")
		}
		rescan()
		if n := len(r.keys()); n != 8 {
			t.Errorf("%d devices in SPX, want 8", n)
		}
		r.expect(gpus[0].Partition(1), values{field.GPUClock: source.Lost})
		r.expect(gpus[0].Key(), values{field.PartitionCount: 1, field.ComputePartition: "SPX"})
	})
}

func TestAPartitionGetsItsOwnEnginesOutOfTheWholeGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		mode    string
		dies    uint32
		members members
		field   field.ID
		want    []any
	}{
		"unavailable clocks come first": {"DPX", 2, members{gm.GfxClock: {unset, unset, unset, unset, 1, 1, 3, 3}}, field.GPUClock, []any{mega, 3 * mega}},
		"a die has no reading":          {"DPX", 4, members{gm.GfxBusy: {unset, unset, 1, 1, 9, 9, 9, 9}}, field.Utilization, []any{1, 9}},
		"a partition has no reading":    {"DPX", 4, members{gm.GfxBusy: {1, 1, 3, 3}}, field.Utilization, []any{2, none}},
		"KFD does not count dies":       {"DPX", 0, members{gm.GfxBusy: {1, 1, 3, 3}}, field.Utilization, []any{1, 3}},
		"neighbours share a decoder":    {"QPX", 1, members{gm.VCNBusy: {10, 20}}, field.DecoderUtilization, []any{10, 10, 20, 20}},
		"JPEG goes with its decoder":    {"QPX", 1, members{gm.VCNBusy: {0, 0}, gm.JPEGBusy: {2, 4, 6, 8, unset}}, field.JPEGBusyInstant, []any{3, 3, 7, 7}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *fixture) {
				g := r.AddGPU(slot, mi300x, files{"gpu_metrics": table(1, 9, c.members), "current_compute_partition": c.mode})
				g.SetNodes(slices.Repeat([]amdgputest.Node{{ComputeUnits: 20, Dies: c.dies}}, len(c.want))...)
				r.start()
				for p, want := range c.want {
					r.expect(g.Partition(int32(p)), values{c.field: want})
				}
			})
		})
	}
}

func TestAnAPUShowsItsUsablePoolBesideTheCarveOut(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		g := r.AddGPU(slot, files{"device": "0x1586", "mem_info_vram_total": "536870912"})
		g.SetNodes(amdgputest.Node{ComputeUnits: 40, GFXTarget: 110501, MemoryBytes: 118111600640})
		r.start()
		r.expect(g.Key(), values{field.MemoryTotal: 536870912, field.MemoryUsable: 118111600640, field.GraphicsVersion: 0x1151})
	})
}

func TestAVirtualFunctionIsNoPartition(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		for _, address := range []string{"0000:0c:02.0", "0000:0c:02.1"} {
			r.AddGPU(address, files{"device": "0x74b5"}).SetNodes(amdgputest.Node{ComputeUnits: 38})
		}
		r.start()
		r.expectKeys("0000:0c:02.0", "0000:0c:02.1")
	})
}

func TestANodeFindsItsGPUAndPartitionUnderEveryConvention(t *testing.T) {
	gpu := device.Address{Bus: 0x0a}
	for name, locations := range map[string][]uint32{
		"function bits": {0x0a01, 0x0a00}, "top bits": {0x0a00, 1<<28 | 0x0a00}, "one location": {0x0a00, 0x0a00},
	} {
		found := topology{nodes: []node{{location: locations[0]}, {location: 0x0b00}, {location: 0x0a00, domain: 1}, {location: locations[1]}}}
		if own := found.nodesOf(gpu, []device.Address{gpu}); len(own) != 2 || own[0].partition != 0 || own[1].partition != 1 {
			t.Errorf("%s: got %+v", name, own)
		}
	}
}

func TestAnUnreadableNodeCostsOnlyWhatDependsOnIt(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		hidden, shared := r.AddGPU("0000:01:00.0", mi300x), r.AddGPU("0000:02:00.0", mi300x)
		hidden.Repartition("SPX")
		shared.Repartition("QPX")
		for _, n := range []string{"1", "2", "3", "5"} {
			r.Write("sys/class/kfd/kfd/topology/nodes/"+n+"/properties", "")
		}
		r.start()
		r.expectKeys("0000:01:00.0", "0000:02:00.0", "0000:02:00.0/2")
		r.expect(hidden.Key(), values{field.Power: 140_000_000, field.PartitionCount: 1, field.ComputeUnits: none})
		r.expect(shared.Key(), values{field.PartitionCount: 4, field.ComputeUnits: none})
		r.expect(shared.Partition(2), values{field.ComputeUnits: 76})
	})
	if kfdAbsence := (topology{firstError: unix.EPERM}).kfdAbsence(); kfdAbsence.Reason() != source.Denied {
		t.Errorf("EPERM is explained as %q", kfdAbsence)
	}
}

func TestTheKernelsTopologyIsReadAgainOnlyWhenItsGenerationMoves(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *fixture) {
		r.AddGPU(slot, mi300x).Repartition("DPX")
		w := newTopologyWatcher(r.Root)
		defer w.tree.Close()
		rewrite := func(name, text string) {
			if err := os.WriteFile(filepath.Join(w.tree.Root().Path(), name), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		// The fake clock does not age the directories' timestamps.
		for wait := (unix.Timespec{Nsec: 100e6}); unix.Nanosleep(&wait, &wait) != nil; {
			continue // interrupted by a signal
		}
		w.poll()
		w.poll()
		rewrite("nodes/2/properties", "simd_count 0\n")
		before := len(w.poll().nodes)
		rewrite("generation_id", "99\n")
		if after := len(w.poll().nodes); before != 2 || after != 1 {
			t.Errorf("%d nodes, then %d; want 2, then 1", before, after)
		}
	})
}
