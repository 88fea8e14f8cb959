package amdgpu

import (
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

const (
	noEvents   = "current seqno: 0\nFatal Error: count:0, last_seqno:0\n"
	unifiedRAS = "table version: 0x21000\nras version: 1.0.0\n"
)

func TestAZeroThatTheDriverCannotKnowIsAbsent(t *testing.T) {
	const absent = source.Unsupported
	allDown := files{"gpu_metrics": table(1, 7, members{gm.XGMIStatus: {unset, 0, 0, 0}})}
	inHive := files{"xgmi_hive_info/xgmi_hive_id": "77\n"}
	guest := files{"device": "0x74b9\n"}
	ras := files{"ras/gpu_vram_bad_pages": "", "ras/event_state": noEvents, "ras/umc_err_count": "ue: 0\nce: 0\nde: 3\n"}
	unified := files{"ras/version": unifiedRAS}
	for name, c := range map[string]struct {
		board []files
		want  values
	}{
		"a guest's links":       {[]files{mi300x, allDown, inHive, guest}, values{field.XGMIUp[1]: absent, field.Name: "AMD Instinct MI325X VF"}},
		"a lone GPU's links":    {[]files{mi300x, allDown}, values{field.XGMIUp[1]: absent}},
		"a hive's dead links":   {[]files{mi300x, allDown, inHive}, values{field.XGMIUp[1]: 0}},
		"a host's RAS":          {[]files{mi300x, ras}, values{field.RetiredPages: 0, field.RASEvents[0]: 0}},
		"a guest's RAS":         {[]files{mi300x, ras, guest}, values{field.RetiredPages: absent, field.RASEvents[0]: absent}},
		"unified RAS":           {[]files{mi300x, ras, unified}, values{field.RASEvents[0]: absent, field.ECCDeferred: 3}},
		"a guest's unified RAS": {[]files{mi300x, ras, unified, guest}, values{field.RetiredPages: 0}},
	} {
		t.Run(name, func(t *testing.T) {
			withGPU(t, c.board, func(r *fixture, g *amdgputest.GPU) { r.expect(g.Key(), c.want) })
		})
	}
}

func TestLinksThatWereUpCanAllGoDown(t *testing.T) {
	follow(t, "0x74a1", 7,
		step{members{gm.XGMIStatus: {1, 1}}, values{field.XGMIUp[0]: 1}},
		step{members{gm.XGMIStatus: {0, 0}}, values{field.XGMIUp[0]: 0}})
}

func TestThePageLimitIsTheDrivers(t *testing.T) {
	for _, c := range []struct {
		kernel, module, threshold string
		board                     files
		want                      any
	}{
		{"6.1.0-40-amd64", "", "-1", nil, 1965},
		{"6.12.48", "", "-1", nil, 1965},
		{"7.3.8", "", "-1", nil, 128},
		{"7.3.8", "", "-1", files{"ip_discovery/die/0/MP0/0/revision": "14\n"}, 256},
		{"7.3.8", "", "-2", nil, 1965},
		{"7.3.8", "", "500", nil, 500},
		{"5.15.0", "6.16.6", "-1", nil, 128},
		{"5.15.0", "6.12.12", "-1", nil, source.Unsupported},
		{"5.14.0-570.el9.x86_64", "", "-1", nil, source.Unsupported},
		{"7.3.8", "", "0", nil, source.Unsupported},
		{"7.3.8", "", "-1", files{"device": "0x74b5\n"}, source.Unsupported},
		{"7.3.8", "", "-1", files{"device": "0x74a0\n", "mem_info_vram_total": "0\n"}, source.Unsupported},
	} {
		t.Run(c.kernel+" "+c.module+" "+c.threshold, func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *fixture) {
				r.Write("proc/sys/kernel/osrelease", c.kernel+"\n")
				r.Write("sys/module/amdgpu/parameters/bad_page_threshold", c.threshold+"\n")
				if c.module != "" {
					r.Write("sys/module/amdgpu/version", c.module+"\n")
				}
				g := r.AddGPU(slot, mi300x, files{"ras/gpu_vram_bad_pages": ""}, c.board)
				r.start()
				r.expect(g.Key(), values{field.RetiredPageLimit: c.want})
			})
		})
	}
}

func TestAnMI300AsMemoryInUseComesFromKFD(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		g := r.AddGPU(slot, mi300x, files{
			"device": "0x74a0\n", "mem_info_vram_total": "0\n", "mem_info_vram_used": "0\n",
			"mem_info_vis_vram_total": "0\n", "mem_info_vis_vram_used": "0\n",
		})
		g.SetNodes(amdgputest.Node{GPUID: 7, ComputeUnits: 228, MemoryBytes: 96 << 30})
		r.Write("sys/class/kfd/kfd/proc/100/vram_7", "64424509440\n")
		r.Write("sys/class/kfd/kfd/proc/101/vram_7", "1073741824\n")
		r.start()
		want := values{field.MemoryTotal: 96 << 30, field.MemoryUsed: 61 << 30, field.MemoryFree: 35 << 30, field.VisibleMemoryUsed: source.Unsupported}
		r.expect(g.Key(), want)
		g.Delete("mem_info_vram_total")
		g.Delete("mem_info_vram_used")
		r.expect(g.Key(), want)
	})
}

func TestThePartitionFilesAreReadOnlyAfterKFDChanges(t *testing.T) {
	withGPU(t, []files{mi300x}, func(r *fixture, g *amdgputest.GPU) {
		g.Write("current_compute_partition", "UNKNOWN\n")
		for range 100 {
			rescan()
		}
		r.expect(g.Key(), values{field.ComputePartition: "SPX"})
		g.Repartition("DPX")
		rescan()
		r.expect(g.Key(), values{field.ComputePartition: "DPX"})
	})
}

func TestACounterDeclaredWiderThanTheFirmwaresStillWraps(t *testing.T) {
	follow(t, "0x74a1", 9,
		step{members{gm.Ticks: {1<<32 - 400}, gm.PPTResidency: {1<<32 - 100}}, values{field.AccumulationCounter: 1<<32 - 400, field.PowerShare: source.Pending}},
		step{members{gm.Ticks: {600}, gm.PPTResidency: {150}}, values{field.AccumulationCounter: 1<<32 + 600, field.PowerShare: 25.0}})
	follow(t, "0x74a1", 9,
		step{members{gm.Ticks: {1 << 33}}, values{field.AccumulationCounter: 1 << 33}},
		step{members{gm.Ticks: {600}}, values{field.AccumulationCounter: 600}})
}

func TestTheHotspotBitCountsOnlyNearTheLimit(t *testing.T) {
	for limit, want := range map[string]int{"110000\n": 0, "92000\n": 1} {
		r9700 := files{
			"device": "0x7551\n", hw + "temp2_label": "junction\n", hw + "temp2_crit": limit,
			"gpu_metrics": table(1, 3, members{gm.IndepThrottleStatus: {hotspotBit}, gm.TempHotspot: {90}}),
		}
		withGPU(t, []files{radeon, r9700}, func(r *fixture, g *amdgputest.GPU) { r.expect(g.Key(), values{field.ThrottledThermal: want}) })
	}
}
