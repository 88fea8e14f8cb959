//go:build gpu

package e2e

import (
	"slices"
	"strconv"

	"github.com/rdcd/rdcd/internal/field"
)

// counterpart says what nvidia-smi calls a field.
type counterpart struct {
	// number gives its value in its own unit, of which one is scale of rdcd's.
	number func(smi) (float64, bool)
	scale  float64
	// The two may differ by slack of nvidia-smi's unit, plus share of the value.
	slack, share float64
	// averaged is set if means over the same seconds are compared.
	averaged bool
	// upperBound is set if nvidia-smi counts more than the field does.
	upperBound bool
	text       string
}

func at(path string) func(smi) (float64, bool) {
	return func(s smi) (float64, bool) { return s.number(path) }
}

func exact(path string, scale float64) counterpart {
	return counterpart{number: at(path), scale: scale}
}

func near(path string, scale, slack, share float64) counterpart {
	return counterpart{number: at(path), scale: scale, slack: slack, share: share}
}

func averaged(column string, scale, slack, share float64) counterpart {
	return counterpart{number: at(column), scale: scale, slack: slack, share: share, averaged: true}
}

func derived(scale, slack float64, f func(smi) (float64, bool)) counterpart {
	return counterpart{number: f, scale: scale, slack: slack}
}

func anyReason(names ...string) counterpart {
	return derived(1, 0, func(s smi) (active float64, known bool) {
		for _, name := range names {
			n, ok := s.number("clocks_event_reasons/clocks_event_reason_" + name)
			active = max(active, n)
			known = known || ok
		}
		return active, known
	})
}

// oneOf is for what nvidia-smi gives in words.
func oneOf(path string, numbers map[string]float64) counterpart {
	return derived(1, 0, func(s smi) (float64, bool) {
		n, ok := numbers[s[path]]
		return n, ok
	})
}

func linkSpeed(path string) counterpart {
	return derived(1000, 0, func(s smi) (float64, bool) {
		speed, ok := map[string]float64{"1": 2.5, "2": 5, "3": 8, "4": 16, "5": 32, "6": 64}[s[path]]
		return speed, ok
	})
}

const mebibyte = 1 << 20

func counterparts() map[field.ID]counterpart {
	const link, counters = "pci/pci_gpu_link_info/", "clocks_event_reasons_counters/clocks_event_reasons_counters_"
	all := map[field.ID]counterpart{
		field.Name: {text: "product_name"}, field.UUID: {text: "uuid"}, field.SerialNumber: {text: "serial"}, field.VBIOSVersion: {text: "vbios_version"},
		field.OAMID: exact("platformInfo/module_id", 1),
		field.DeviceID: derived(1, 0, func(s smi) (float64, bool) {
			both, err := strconv.ParseUint(s["pci/pci_device_id"], 16, 32)
			return float64(both >> 16), err == nil
		}),
		field.PartitionCount: derived(1, 0, func(s smi) (float64, bool) {
			n, _ := s.number("mig_devices/mig_device#")
			return max(n, 1), true
		}),
		field.ProcessCount: derived(1, 0, func(s smi) (float64, bool) {
			n, _ := s.number("processes/process_info#")
			return n, true
		}),

		field.GPUClock:    averaged("pclk", 1e6, 15, 0.05),
		field.MemoryClock: exact("clocks/mem_clock", 1e6),
		field.VideoClock:  near("clocks/video_clock", 1e6, 15, 0.1),
		field.GPUClockMax: exact("max_clocks/graphics_clock", 1e6),

		field.Temperature:       near("temperature/gpu_temp", 1000, 2, 0),
		field.MemoryTemperature: near("temperature/memory_temp", 1000, 2, 0),
		field.FanDuty:           near("fan_speed", 1, 2, 0),

		field.Power:           averaged("pwr", 1e6, 2, 0.03),
		field.Energy:          averaged("pwr", 1e6, 2, 0.03), // its rise in each second
		field.PowerCap:        exact("gpu_power_readings/current_power_limit", 1e6),
		field.PowerCapDefault: exact("gpu_power_readings/default_power_limit", 1e6),
		field.PowerCapMin:     exact("gpu_power_readings/min_power_limit", 1e6),
		field.PowerCapMax:     exact("gpu_power_readings/max_power_limit", 1e6),

		field.Utilization:        near("utilization/gpu_util", 1, 2, 0),
		field.MemoryActivity:     near("utilization/memory_util", 1, 2, 0),
		field.EncoderUtilization: exact("utilization/encoder_util", 1),
		field.DecoderUtilization: exact("utilization/decoder_util", 1),

		field.MemoryTotal:    near("fb_memory_usage/total", mebibyte, 1, 0),
		field.MemoryUsed:     near("fb_memory_usage/used", mebibyte, 1, 0),
		field.MemoryFree:     near("fb_memory_usage/free", mebibyte, 1, 0),
		field.MemoryReserved: near("fb_memory_usage/reserved", mebibyte, 1, 0),
		field.MemoryUsable: derived(mebibyte, 2, func(s smi) (float64, bool) {
			total, _ := s.number("fb_memory_usage/total")
			reserved, ok := s.number("fb_memory_usage/reserved")
			return total - reserved, ok
		}),

		field.PCIeSpeed:          linkSpeed(link + "pcie_gen/current_link_gen"),
		field.PCIeMaxSpeed:       linkSpeed(link + "pcie_gen/max_link_gen"),
		field.PCIeWidth:          exact(link+"link_widths/current_link_width", 1),
		field.PCIeMaxWidth:       exact(link+"link_widths/max_link_width", 1),
		field.PCIeReplays:        exact("pci/replay_counter", 1),
		field.PCIeReplayRollover: exact("pci/replay_rollover_counter", 1),
		field.PCIeRecoveries:     exact("L0_TO_RECOVERY_COUNTER", 1),
		field.PCIeNAKsSent:       exact("NAKS_SENT", 1),
		field.PCIeNAKsReceived:   exact("NAKS_RECEIVED", 1),
		field.PCIeSent:           averaged("txpci", 1024, 30, 0.2),
		field.PCIeReceived:       averaged("rxpci", 1024, 30, 0.2),

		field.ECCCorrectable:   sum("ecc_errors/volatile/sram_correctable", "ecc_errors/volatile/dram_correctable"),
		field.ECCUncorrectable: sum("ecc_errors/volatile/sram_uncorrectable_parity", "ecc_errors/volatile/sram_uncorrectable_secded", "ecc_errors/volatile/dram_uncorrectable"),
		field.RetiredPages:     sum("retired_pages/multiple_single_bit_retirement/retired_count", "retired_pages/double_bit_retirement/retired_count"),
		field.RemappedRows[0]:  exact("remapped_rows/remapped_row_corr", 1),
		field.RemappedRows[1]:  exact("remapped_rows/remapped_row_unc", 1),
		field.RemapPending:     exact("remapped_rows/remapped_row_pending", 1),
		field.RemapFailed:      exact("remapped_rows/remapped_row_failure", 1),

		field.ThrottledPower:   anyReason("sw_power_cap", "hw_power_brake_slowdown"),
		field.ThrottledThermal: anyReason("sw_thermal_slowdown", "hw_thermal_slowdown"),
		field.ThrottledOther:   anyReason("hw_slowdown"),
		field.ThrottledBrake:   anyReason("hw_power_brake_slowdown"),
		field.ThrottledTime[0]: near(counters+"sw_power_cap", 1000, 3e5, 0),
		// nvidia-smi counts the time with the reason raised, whether or not the clocks fell.
		field.ThrottledTime[1]: {number: at(counters + "sw_therm_slowdown"), scale: 1000, slack: 3e5, upperBound: true},

		field.RecoveryAction:        oneOf("gpu_recovery_action", map[string]float64{"None": 0, "Reset": 1, "Reboot": 2, "Drain P2P": 3, "Drain and Reset": 4}),
		field.SRAMThresholdExceeded: exact("ecc_errors/aggregate/sram_threshold_exceeded", 1),
		field.FabricState:           oneOf("fabric/state", map[string]float64{"Not Started": 1, "In Progress": 2, "Completed": 3}),
		field.FabricStatus:          oneOf("fabric/status", map[string]float64{"Success": 0}),

		field.EngineActive:         averaged("gract", 0.01, 2, 0),
		field.MultiprocessorActive: averaged("smutil", 1, 2, 0),
		field.Occupancy:            averaged("smocc", 1, 2, 0),
		field.TensorActive:         averaged("mmaact", 1, 2, 0),
		field.MemoryBandwidthUsed:  averaged("dram", 1, 2, 0),
		field.PipeActive[0]:        averaged("fp16", 1, 2, 0),
		field.PipeActive[1]:        averaged("fp32", 1, 2, 0),
		field.PipeActive[2]:        averaged("fp64", 1, 2, 0),
	}
	trueOrFalse := map[string]float64{"False": 0, "True": 1}
	for row, c := range []counterpart{
		oneOf("fabric/health/bandwidth", map[string]float64{"Full": 0, "Degraded": 1}),
		oneOf("fabric/health/route_recovery_in_progress", trueOrFalse),
		oneOf("fabric/health/route_unhealthy", trueOrFalse),
		oneOf("fabric/health/access_timeout_recovery", trueOrFalse),
		oneOf("fabric/health/incorrect_configuration", map[string]float64{"None": 0}),
		oneOf("fabric/health/summary", map[string]float64{"Healthy": 0, "Unhealthy": 1, "Limited Capacity": 0}),
		oneOf("fabric/health/summary", map[string]float64{"Healthy": 0, "Unhealthy": 0, "Limited Capacity": 1}),
	} {
		all[field.FabricFault[row]] = c
	}
	all[field.RetiredPagesAlias] = all[field.RetiredPages]
	return all
}

func sum(paths ...string) counterpart {
	return derived(1, 0, func(s smi) (total float64, known bool) {
		for _, path := range paths {
			n, ok := s.number(path)
			total += n
			known = known || ok
		}
		return total, known
	})
}

// These have no counterpart in `nvidia-smi -q`, and are checked in other ways.
var (
	linkFields = slices.Concat(field.LinkUp, field.LinkRead, field.LinkWritten, field.LinkErrors, []field.ID{field.XGMIAllRead, field.XGMIAllWritten})
	migFields  = []field.ID{field.ComputeUnits, field.ComputePartition}
	thresholds = []field.ID{field.GPUCriticalTemperature, field.GPUShutdownTemperature}
)
