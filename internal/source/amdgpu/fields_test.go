package amdgpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

const none = source.Unsupported

func chip(id, metrics string) []files { return []files{{"device": id, "gpu_metrics": metrics}} }

type staticCase struct {
	board []files
	want  values
}

func checkStatic(t *testing.T, cases map[string]staticCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			withGPU(t, c.board, func(r *fixture, g *amdgputest.GPU) { r.expect(g.Key(), c.want) })
		})
	}
}

func TestSensorsAreTrueOrAbsent(t *testing.T) {
	checkStatic(t, map[string]staticCase{
		"MI300 has only instant power and no edge sensor": {
			[]files{mi300x, {"gpu_metrics": table(1, 5, nil)}},
			values{
				field.Power: 140_000_000, field.Temperature: 43000, field.EdgeTemperature: none, field.MemoryTemperature: 37000,
				field.MemoryActivity: none, field.FanSpeed: none, field.GFXVoltage: none, field.Energy: none,
			},
		},
		"all ones in a Radeon's table give way to hwmon": {
			[]files{radeon, {"gpu_metrics": table(1, 3, members{gm.TempMem: {0}})}},
			values{field.Power: 9_000_000, field.Temperature: 35000, field.MemoryTemperature: none, field.MemoryActivity: none, field.FanSpeed: 0},
		},
		"sentinels, junk and blanks in text files": {
			[]files{radeon, {
				hw + "power1_average": "4294967295000000\n", hw + "temp1_input": "511000\n", "gpu_busy_percent": "65535\n",
				"mem_info_vram_used": "12 MB\n", hw + "power1_cap": "\n", hw + "power1_cap_max": "0\n", hw + "power1_cap_min": "0\n",
				hw + "in0_input": "0\n", "current_link_speed": "Unknown\n", "current_link_width": "255\n", "xgmi_physical_id": "65535\n",
			}},
			values{
				field.Power: source.Invalid, field.Temperature: source.Invalid, field.Utilization: source.Invalid,
				field.MemoryUsed: source.Invalid, field.MemoryFree: source.Invalid, field.PowerCap: none, field.PowerCapMin: none,
				field.GFXVoltage: none, field.PCIeSpeed: none, field.PCIeWidth: source.Invalid, field.OAMID: none, field.NUMANode: none,
			},
		},
		"limits, fan duty and free memory": {
			[]files{radeon, {
				hw + "power1_cap_max": "250000000\x00\x00", hw + "power1_cap_min": "0", hw + "temp1_crit": "100000",
				hw + "temp1_emergency": "105000", hw + "pwm1": "128",
			}},
			values{
				field.PowerCapMax: 250_000_000, field.PowerCapMin: 0, field.CriticalTemperature[0]: 100_000,
				field.ShutdownTemperature[0]: 105_000, field.FanDuty: 50, field.MemoryFree: 17163091968 - 16777216,
			},
		},
		"no level is current and nothing measures the clock": {
			[]files{{"pp_dpm_mclk": "0: 900Mhz\n1: 1100Mhz\n2: 1200Mhz\n3: 1300Mhz\n"}},
			values{field.MemoryClock: none},
		},
		"no level is current but the table measures the clock": {
			[]files{{"pp_dpm_mclk": "0: 900Mhz\n1: 1300Mhz\n", "gpu_metrics": table(1, 5, members{gm.UClock: {1187}})}},
			values{field.MemoryClock: 1_187_000_000},
		},
		"deep sleep is a clock and not a level": {
			[]files{{"pp_dpm_sclk": "S: 95Mhz *\n0: 500Mhz\n1: 2100Mhz\n"}},
			values{field.GPUClock: 95_000_000, field.GPUClockMin: 500_000_000, field.GPUClockMax: 2_100_000_000},
		},
		"the second die of an MI250 has no meter": {
			append(chip("0x740c", table(1, 3, members{gm.AveragePower: {0}, gm.Energy: {0}, gm.TempEdge: {41}})), files{hw + "power1_average": "", hw + "power1_cap": "0"}),
			values{field.Power: none, field.Energy: none, field.PowerCap: none, field.Temperature: 41000},
		},
		"RDNA3's stuck and doubled clocks are left out": {
			chip("0x7480", table(1, 3, members{gm.GfxClock: {1200}, gm.AverageGfxClock: {310}, gm.UClock: {0}, gm.AverageUClock: {2238}})),
			values{field.GPUClock: 310_000_000, field.MemoryClock: none},
		},
		"an APU's text files outrank its table": {
			[]files{radeon, {"gpu_metrics": table(2, 1, members{gm.AveragePower: {3401}, gm.GfxActivity: {79}, gm.TempGfx: {2500}, gm.UClock: {6}})}},
			values{field.Power: 9_000_000, field.Utilization: 0, field.Temperature: 35000, field.MemoryClock: none},
		},
		"an APU's activity of unknown unit": {
			chip("0x163f", table(2, 4, members{gm.GfxActivity: {40}})),
			values{field.Utilization: none},
		},
	})
}

func TestLinksAndThrottlingAreTrueOrAbsent(t *testing.T) {
	checkStatic(t, map[string]staticCase{
		"the slot's link outranks the card's inner one": {
			[]files{{
				"pp_dpm_pcie":        "0: 2.5GT/s, x1 310Mhz *\n1: 16.0GT/s, x8 619Mhz\n",
				"current_link_speed": "32.0 GT/s PCIe", "current_link_width": "16", "max_link_speed": "32.0 GT/s PCIe", "max_link_width": "16",
			}},
			values{field.PCIeSpeed: 2500, field.PCIeWidth: 1, field.PCIeMaxSpeed: 16000, field.PCIeMaxWidth: 8},
		},
		"pcie_bw lists received packets first": {
			[]files{{"pcie_bw": "111 222 256\n"}}, values{field.PCIeRx: 111, field.PCIeTx: 222},
		},
		"MI300 counts replays in its table alone": {
			[]files{mi300x, {"pcie_replay_count": "0"}}, values{field.PCIeReplays: none},
		},
		"XGMI ports": {
			chip("0x74a1", table(1, 7, members{gm.XGMIStatus: {unset, 1, 0, 2}, gm.XGMIRead: {unset, 5, 7}, gm.XGMIWrite: {0, 0}})),
			values{
				field.XGMIUp[0]: none, field.XGMIUp[1]: 1, field.XGMIUp[2]: 0, field.XGMIUp[3]: none,
				field.XGMIRead[0]: none, field.XGMIRead[2]: 7, field.XGMIAllRead: 12, field.XGMIAllWritten: none,
			},
		},
		"a lone XGMI counter is the total": {
			chip("0x75c1", table(1, 9, members{gm.XGMIRead: {99}})), values{field.XGMIRead[0]: none, field.XGMIAllRead: 99},
		},
		"status bits by group": {
			chip("0x740f", table(1, 3, members{gm.IndepThrottleStatus: {1<<17 | 1<<36}, gm.TempHotspot: {60}})),
			values{field.ThrottledPower: 0, field.ThrottledCurrent: 1, field.ThrottledThermal: 1, field.ThrottledOther: 0},
		},
		"a cool RDNA3 card is not throttled": {
			chip("0x7480", table(1, 3, members{gm.IndepThrottleStatus: {1 << 36}, gm.TempHotspot: {54}})), values{field.ThrottledThermal: 0},
		},
		"a hot one is": {
			chip("0x7480", table(1, 3, members{gm.IndepThrottleStatus: {1 << 36}, gm.TempHotspot: {109}})), values{field.ThrottledThermal: 1},
		},
		"chip-specific bits are not guessed at": {
			chip("0x74a1", table(1, 5, members{gm.ThrottleStatus: {2}})), values{field.ThrottledPower: none, field.ThrottledThermal: none},
		},
	})
}

func TestErrorCountsAreTrueOrAbsent(t *testing.T) {
	umc, gfx := slices.Index(field.ECCBlocks, "umc"), slices.Index(field.ECCBlocks, "gfx")
	checkStatic(t, map[string]staticCase{
		"no RAS directory is not zero errors": {
			[]files{radeon},
			values{field.ECCCorrectable: none, field.ECCUncorrectable: none, field.RetiredPages: none, field.XGMIError: none},
		},
		"each block counts once under either name": {
			[]files{{
				"ras/umc_err_count": "ue: 1\nce: 20\nde: 3\n", "ras/aca_umc": "ue: 1\nce: 20\nde: 3\n",
				"ras/aca_gfx": "ue: 2\nce: 5\n", "ras/mmsch_err_count": "ue: 4\nce: 0\n", "ras/gpu_vram_bad_pages": "",
			}},
			values{
				field.ECCCorrectable: 25, field.ECCUncorrectable: 7, field.ECCDeferred: 3, field.ECCBlockCorrectable[umc]: 20,
				field.ECCBlockUncorrectable[gfx]: 2, field.ECCBlockDeferred[gfx]: none, field.RetiredPages: 0, field.PendingPages: 0,
			},
		},
		"a block in recovery leaves no total": {
			[]files{{"ras/umc_err_count": "Query currently inaccessible\n", "ras/gfx_err_count": "ue: 0\nce: 5\n"}},
			values{field.ECCCorrectable: source.Busy, field.ECCDeferred: source.Busy, field.ECCBlockCorrectable[gfx]: 5},
		},
		"a block that is switched off has no zero": {
			[]files{{"ras/features": "feature mask: 0x1\n", "ras/umc_err_count": "ue: 0\nce: 0\n", "ras/gfx_err_count": "ue: 0\nce: 0\n"}},
			values{field.ECCBlockCorrectable[umc]: 0, field.ECCBlockCorrectable[gfx]: none, field.ECCCorrectable: 0},
		},
		"bad pages fill more than one read": {
			[]files{{"ras/gpu_vram_bad_pages": strings.Repeat("0x00012345 : 0x00001000 : R\n", 500) + "0x1 : 0x1000 : P\n0x2 : 0x1000 : F\n"}},
			values{field.RetiredPages: 502, field.RetiredPagesAlias: 502, field.PendingPages: 1, field.UnretirablePages: 1},
		},
		"events": {
			[]files{{"ras/event_state": "current seqno: 9\nFatal Error: count:1, last_seqno:4\nPoison Creation : count:2, last_seqno:9\nPoison Consumption: count:0, last_seqno:0\n"}},
			values{field.RASEvents[0]: 1, field.RASEvents[1]: 2, field.RASEvents[2]: 0},
		},
	})
}

func TestXGMIErrorFollowsTheRASCount(t *testing.T) {
	withGPU(t, []files{mi300x, {"xgmi_error": "2\n", "ras/xgmi_wafl_err_count": "ue: 0\nce: 9\n"}}, func(r *fixture, g *amdgputest.GPU) {
		r.expect(g.Key(), values{field.XGMIError: 0})
		g.Rewrite("ras/xgmi_wafl_err_count", "ue: 1\nce: 9\n")
		r.expect(g.Key(), values{field.XGMIError: 1})
		g.Rewrite("ras/xgmi_wafl_err_count", "ue: 7\nce: 9\n")
		r.expect(g.Key(), values{field.XGMIError: 2})
	})
}

func TestAFieldRecoversFromABadFirstReading(t *testing.T) {
	withGPU(t, []files{radeon}, func(r *fixture, g *amdgputest.GPU) {
		for _, bad := range []string{"0\n", "", "junk"} {
			g.Rewrite(hw+"power1_average", bad)
			if v := r.get(g.Key(), field.Power); v.Present() {
				t.Errorf("%q gave %v", bad, v)
			}
			g.Rewrite(hw+"power1_average", "250000000\n")
			r.expect(g.Key(), values{field.Power: 250_000_000})
		}
	})
}

func TestAnUnknownTableCostsOnlyItselfAndIsNamedOnce(t *testing.T) {
	known := table(1, 5, members{gm.CurrentPower: {700}})
	for want, metrics := range map[string]string{"1.42": known[:3] + "\x2a" + known[4:], "declares 360": known[:100]} {
		withGPU(t, []files{mi300x, {"gpu_metrics": metrics}}, func(r *fixture, g *amdgputest.GPU) {
			for range 3 {
				r.expect(g.Key(), values{field.Power: 140_000_000, field.Temperature: 43000, field.Utilization: 0})
			}
			if v := r.get(g.Key(), field.Energy); !strings.Contains(v.Text(), want) {
				t.Errorf("energy is %q, want a reason with %q", v, want)
			}
			if logs := r.logs.All(); len(logs) != 1 || !strings.Contains(logs[0].ContextMap()["cause"].(string), want) {
				t.Errorf("logged %v, want one line with %q", logs, want)
			}
		})
	}
}

func TestEveryFieldOfTheDriverIsOffered(t *testing.T) {
	// These need a profiler, an open device node, or root.
	others := []field.ID{field.EncoderUtilization, field.EEPROMValid, field.AFID}
	for _, f := range field.All() {
		fromRDC := f.ID < field.FirstOwn && !strings.HasPrefix(f.Name, "RDC_EVNT_") && !strings.HasPrefix(f.Name, "RDC_FI_PROF_")
		if fromRDC && slices.Contains(offered, f.ID) == slices.Contains(others, f.ID) {
			t.Errorf("%s: offered is %v", f.Name, slices.Contains(offered, f.ID))
		}
	}
}
