package metrics

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
)

// amdProfile follows AMD's device-metrics-exporter, all of whose metrics are gauges.
func amdProfile(prefix string) *profile {
	return &profile{
		prefix:     prefix,
		partitions: partitionsReplaceGPU,
		nodeLabels: []labelRule{
			{"hostname", nodeName},
			{"cluster_name", func(e *entry) string { return e.plan.opts.Labels["cluster"] }},
		},
		labels: []labelRule{
			{"gpu_id", func(e *entry) string { return strconv.Itoa(e.number) }},
			{"gpu_uuid", amdUUID},
			{"serial_number", func(e *entry) string { return e.gpu.Serial }},
			// Its dashboards choose metrics by the part number in this label.
			{"card_model", func(e *entry) string { return cmp.Or(e.gpu.PartNumber, e.gpu.Name) }},
			{"card_series", func(e *entry) string { return e.gpu.Name }},
			{"card_vendor", func(e *entry) string { return strings.ToUpper(string(e.Vendor)) }},
			{"driver_version", func(e *entry) string { return e.gpu.Driver }},
			{"vbios_version", func(e *entry) string { return e.gpu.VBIOS }},
			{"gpu_partition_id", func(e *entry) string {
				if !e.IsPartition() && e.ComputePartition == "" {
					return "NA"
				}
				return strconv.Itoa(max(int(e.Partition), 0))
			}},
			{"gpu_compute_partition_type", func(e *entry) string { return cmp.Or(strings.ToLower(e.gpu.ComputePartition), "none") }},
			{"gpu_memory_partition_type", func(e *entry) string { return cmp.Or(strings.ToLower(e.gpu.MemoryPartition), "none") }},
			{"namespace", func(e *entry) string { return e.work.Namespace }},
			{"pod", func(e *entry) string { return e.work.Pod }},
			{"container", func(e *entry) string { return e.work.Container }},
			{"job_id", func(e *entry) string { return e.work.JobID }},
			{"job_user", func(e *entry) string { return e.work.User }},
			{"job_partition", func(e *entry) string { return e.work.JobPartition }},
		},
		rules: slices.Concat(amdSensors(), amdMemoryAndLinks(), amdErrors(), amdProfiler()),
	}
}

// amdUUID spells a chip's unique id as amd-smi does: around its device id and
// a function number, which is the partition's or else all ones.
func amdUUID(e *entry) string {
	id := e.gpu.UUID
	if len(id) != 16 {
		return id
	}
	return fmt.Sprintf("%s%02x%04x-0000-1000-80%s-%s", id[:2], uint8(e.Partition), e.gpu.PCIDeviceID, id[2:4], id[4:])
}

// hasInstantPower tells MI300 and later from the GPUs that report average power.
// The dashboards draw both names, so a GPU must have only one.
func hasInstantPower(e *entry) bool {
	arch := e.gpu.Architecture
	return e.gpu.ComputePartition != "" || strings.HasPrefix(arch, "gfx94") || strings.HasPrefix(arch, "gfx95")
}

// hasDies is true where the firmware reports each compute die of the entry.
func hasDies(e *entry) bool {
	return !e.IsPartition() && e.readings[e.plan.column[field.DieBusy[0]]].Value.Present()
}

func amdSensors() []rule {
	clock := func(id field.ID, kind string) rule {
		return rule{name: "gpu_clock", field: id, per: million, labels: []string{"clock_type", kind}}
	}
	return slices.Concat([]rule{
		{name: "gpu_nodes_total", help: "GPUs present on the node.", ofNode: true, compute: func(e *entry) (float64, bool) { return float64(e.gpus), true }},
		{name: "gpu_health", help: "1 if the GPU is fit for work.", compute: isHealthy},
		{name: "gpu_power_usage", field: field.Power, per: million},
		{name: "gpu_package_power", field: field.Power, per: million, only: hasInstantPower},
		{name: "gpu_average_package_power", field: field.Power, per: million, only: func(e *entry) bool { return !hasInstantPower(e) }},
		{name: "gpu_energy_consumed", field: field.Energy},
		{name: "gpu_edge_temperature", field: field.EdgeTemperature, per: thousand},
		{name: "gpu_junction_temperature", field: field.JunctionTemperature, per: thousand},
		{name: "gpu_memory_temperature", field: field.MemoryTemperature, per: thousand},
		{name: "gpu_voltage", field: field.SOCVoltage},
		{name: "gpu_gfx_voltage", field: field.GFXVoltage},
		{name: "gpu_memory_voltage", field: field.MemoryVoltage},
		{name: "gpu_gfx_activity", field: field.Utilization, ofGPU: true},
		{name: "gpu_umc_activity", field: field.MemoryActivity},
		{name: "gpu_gfx_busy_instantaneous", field: field.GFXBusyInstant, only: func(e *entry) bool { return !hasDies(e) }},
		{name: "gpu_vcn_busy_instantaneous", field: field.VCNBusyInstant},
		{name: "gpu_jpeg_busy_instantaneous", field: field.JPEGBusyInstant},
		clock(field.GPUClock, "system"), clock(field.MemoryClock, "memory"), clock(field.SOCClock, "soc"),
		clock(field.VideoClock, "video"), clock(field.DecodeClock, "data"),
		{name: "gpu_min_clock", field: field.GPUClockMin, per: million, labels: []string{"clock_type", "system"}},
		{name: "gpu_max_clock", field: field.GPUClockMax, per: million, labels: []string{"clock_type", "system"}},
		{name: "gpu_violation_current_accumulated_counter", field: field.AccumulationCounter},
	},
		each(field.HBMTemperature, "hbm_index", rule{name: "gpu_hbm_temperature", per: thousand}),
		each(field.DieBusy, "xcc_index", rule{name: "gpu_gfx_busy_instantaneous", only: hasDies}),
		violation("ppt_residency", field.PowerResidency, field.PowerShare),
		violation("processor_hot_residency", field.ProchotResidency, field.ProchotShare),
		violation("socket_thermal_residency", field.ThermalResidency, field.ThermalShare),
		violation("vr_thermal_residency", field.RegulatorResidency, field.RegulatorShare),
		violation("hbm_thermal_residency", field.HBMResidency, field.HBMShare),
		violation("gfx_clock_below_host_limit_power", field.LimitedByPower, field.LimitedByPowerShare),
		violation("gfx_clock_below_host_limit_thermal", field.LimitedByHeat, field.LimitedByHeatShare),
		violation("gfx_clock_below_host_limit_total", field.LimitedByAny, field.LimitedByAnyShare),
		violation("low_utilization", field.LimitedByLowLoad, field.LimitedByLowLoadShare),
	)
}

// isHealthy is absent while that is not known.
func isHealthy(e *entry) (float64, bool) {
	if e.plan.opts.Health == nil {
		return 0, false
	}
	status := e.plan.opts.Health().Of(e.PCI).Status
	if status == health.Fail {
		return 0, true
	}
	return 1, status != health.Unknown
}

func violation(name string, ticks, share field.ID) []rule {
	return []rule{{name: "gpu_violation_" + name + "_accumulated", field: ticks}, {name: "gpu_violation_" + name + "_percentage", field: share}}
}

func amdMemoryAndLinks() []rule {
	return slices.Concat([]rule{
		{name: "gpu_total_vram", field: field.MemoryTotal, per: mebibyte},
		{name: "gpu_used_vram", field: field.MemoryUsed, per: mebibyte},
		{name: "gpu_free_vram", field: field.MemoryFree, per: mebibyte},
		{name: "gpu_total_visible_vram", field: field.VisibleMemoryTotal, per: mebibyte},
		{name: "gpu_used_visible_vram", field: field.VisibleMemoryUsed, per: mebibyte},
		{name: "gpu_free_visible_vram", field: field.VisibleMemoryFree, per: mebibyte},
		{name: "gpu_total_gtt", field: field.GTTTotal, per: mebibyte},
		{name: "gpu_used_gtt", field: field.GTTUsed, per: mebibyte},
		{name: "gpu_free_gtt", field: field.GTTFree, per: mebibyte},
		{name: "gpu_vram_max_bandwidth", field: field.MemoryMaxBandwidth},
		{name: "pcie_speed", field: field.PCIeSpeed, per: thousand},
		{name: "pcie_max_speed", field: field.PCIeMaxSpeed, per: thousand},
		{name: "pcie_bandwidth", field: field.PCIeBandwidth},
		{name: "pcie_bidirectional_bandwidth", field: field.PCIeBandwidthAcc},
		{name: "pcie_replay_count", field: field.PCIeReplays},
		{name: "pcie_replay_rollover_count", field: field.PCIeReplayRollover},
		{name: "pcie_recovery_count", field: field.PCIeRecoveries},
		{name: "pcie_nack_sent_count", field: field.PCIeNAKsSent},
		{name: "pcie_nack_received_count", field: field.PCIeNAKsReceived},
	},
		each(field.XGMIRead, "link_index", rule{name: "gpu_xgmi_link_rx"}),
		each(field.XGMIWritten, "link_index", rule{name: "gpu_xgmi_link_tx"}),
	)
}

func amdErrors() []rule {
	rules := []rule{
		{name: "gpu_ecc_correct_total", field: field.ECCCorrectable},
		{name: "gpu_ecc_uncorrect_total", field: field.ECCUncorrectable},
		{name: "gpu_ecc_deferred_total", field: field.ECCDeferred},
	}
	for i, block := range field.ECCBlocks {
		block = strings.TrimPrefix(block, "pcie_")
		rules = append(rules,
			rule{name: "gpu_ecc_correct_" + block, field: field.ECCBlockCorrectable[i]},
			rule{name: "gpu_ecc_uncorrect_" + block, field: field.ECCBlockUncorrectable[i]},
			rule{name: "gpu_ecc_deferred_" + block, field: field.ECCBlockDeferred[i]})
	}
	return rules
}

// amdProfiler leaves out the raw counts, which would cover a window of another length.
func amdProfiler() []rule {
	return []rule{
		{name: "gpu_prof_gui_util_percent", field: field.EngineActive, per: 0.01},
		{name: "gpu_prof_sm_active", field: field.VectorActive},
		{name: "gpu_prof_tensor_active_percent", field: field.TensorActive},
		{name: "gpu_prof_simd_utilization", field: field.SIMDUtilization},
		{name: "gpu_prof_occupancy_per_active_cu", field: field.WavesPerActiveUnit},
		{name: "gpu_prof_occupancy_percent", field: field.Occupancy},
		{name: "gpu_prof_valu_pipe_issue_util", field: field.VectorIssue},
	}
}
