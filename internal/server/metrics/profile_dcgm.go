package metrics

import (
	"fmt"
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// dcgmProfile follows NVIDIA's dcgm-exporter.
func dcgmProfile() *profile {
	return &profile{
		prefix:     "DCGM_FI_",
		partitions: partitionsAndGPU,
		// It has spelt the name both ways.
		nodeLabels: []labelRule{{"Hostname", nodeName}, {"hostname", nodeName}},
		labels: []labelRule{
			{"gpu", func(e *entry) string { return strconv.Itoa(e.Index) }},
			{"UUID", func(e *entry) string { return e.gpu.UUID }},
			{"pci_bus_id", func(e *entry) string {
				return fmt.Sprintf("%08X:%02X:%02X.%X", e.PCI.Domain, e.PCI.Bus, e.PCI.Device, e.PCI.Function)
			}},
			{"device", func(e *entry) string { return numbered("nvidia", e.gpu.NVIDIAMinor) }},
			{"modelName", func(e *entry) string { return e.gpu.Name }},
			{"DCGM_FI_DRIVER_VERSION", func(e *entry) string { return e.gpu.Driver }},
			{"GPU_I_ID", instanceID},
			{"GPU_I_PROFILE", func(e *entry) string {
				if !e.IsPartition() {
					return ""
				}
				return e.ComputePartition
			}},
			{"partition", func(e *entry) string { // compute instances can share a GPU instance
				if !e.IsPartition() {
					return ""
				}
				return strconv.Itoa(int(e.Partition))
			}},
			{"namespace", func(e *entry) string { return e.work.Namespace }},
			{"pod", func(e *entry) string { return e.work.Pod }},
			{"container", func(e *entry) string { return e.work.Container }},
			{"hpc_job", func(e *entry) string { return e.work.JobID }},
		},
		rules: []rule{
			{name: "DEV_SM_CLOCK", field: field.GPUClock, per: million},
			{name: "DEV_MEM_CLOCK", field: field.MemoryClock, per: million},
			{name: "DEV_GPU_TEMP", field: field.Temperature, per: thousand},
			{name: "DEV_MEMORY_TEMP", field: field.MemoryTemperature, per: thousand},
			{name: "DEV_POWER_USAGE", field: field.Power, per: million},
			{name: "DEV_TOTAL_ENERGY_CONSUMPTION", field: field.Energy, per: thousand, counter: true},
			{name: "DEV_GPU_UTIL", field: field.Utilization},
			{name: "DEV_MEM_COPY_UTIL", field: field.MemoryActivity},
			{name: "DEV_ENC_UTIL", field: field.EncoderUtilization},
			{name: "DEV_DEC_UTIL", field: field.DecoderUtilization},
			{name: "DEV_FB_USED", field: field.MemoryUsed, per: mebibyte, only: notMIGParent},
			{name: "DEV_FB_FREE", field: field.MemoryFree, per: mebibyte, only: notMIGParent},
			{name: "DEV_FB_RESERVED", field: field.MemoryReserved, per: mebibyte},
			{name: "DEV_PCIE_REPLAY_COUNTER", field: field.PCIeReplays, counter: true},
			{name: "DEV_XID_ERRORS", help: "The last Xid since the daemon started, or 0.", compute: lastXid, valueLabel: "err_code"},
			{name: "DEV_CORRECTABLE_REMAPPED_ROWS", field: field.RemappedRows[0], counter: true},
			{name: "DEV_UNCORRECTABLE_REMAPPED_ROWS", field: field.RemappedRows[1], counter: true},
			{name: "DEV_ROW_REMAP_FAILURE", field: field.RemapFailed},
			{name: "DEV_ECC_SBE_VOL_TOTAL", field: field.ECCCorrectable, counter: true},
			{name: "DEV_ECC_DBE_VOL_TOTAL", field: field.ECCUncorrectable, counter: true},
			{name: "DEV_POWER_VIOLATION", field: field.ThrottledTime[0], counter: true},
			{name: "DEV_THERMAL_VIOLATION", field: field.ThrottledTime[1], counter: true},
			{name: "PROF_GR_ENGINE_ACTIVE", field: field.EngineActive},
			{name: "PROF_SM_ACTIVE", field: field.MultiprocessorActive, per: 100},
			{name: "PROF_SM_OCCUPANCY", field: field.Occupancy, per: 100},
			{name: "PROF_PIPE_TENSOR_ACTIVE", field: field.TensorActive, per: 100},
			{name: "PROF_DRAM_ACTIVE", field: field.MemoryBandwidthUsed, per: 100},
			{name: "PROF_PIPE_FP16_ACTIVE", field: field.PipeActive[0], per: 100},
			{name: "PROF_PIPE_FP32_ACTIVE", field: field.PipeActive[1], per: 100},
			{name: "PROF_PIPE_FP64_ACTIVE", field: field.PipeActive[2], per: 100},
			{name: "PROF_PCIE_TX_BYTES", field: field.PCIeSent, per: 1.0 / 1024},
			{name: "PROF_PCIE_RX_BYTES", field: field.PCIeReceived, per: 1.0 / 1024},
		},
	}
}

func nodeName(e *entry) string { return e.plan.opts.NodeName }

func numbered(prefix string, n device.Optional) string {
	if !n.Known {
		return ""
	}
	return prefix + strconv.Itoa(int(n.Value))
}

func instanceID(e *entry) string { return numbered("", e.MIGInstance) }

// notMIGParent leaves a GPU's memory to its instances, since dashboards add it up.
func notMIGParent(e *entry) bool { return len(e.partitions) == 0 || e.Vendor != device.NVIDIA }
