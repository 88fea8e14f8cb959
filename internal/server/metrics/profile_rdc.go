package metrics

import (
	"strconv"

	"github.com/rdcd/rdcd/internal/field"
)

// rdcProfile follows the Python exporter that comes with AMD's RDC.
func rdcProfile() *profile {
	return &profile{
		partitions: wholeGPUsOnly,
		labels:     []labelRule{{"gpu_index", func(e *entry) string { return strconv.Itoa(e.Index) }}},
		rules: []rule{
			{name: "gpu_memory_usage", field: field.MemoryUsed, per: million},
			{name: "gpu_memory_total", field: field.MemoryTotal, per: million, counter: true},
			{name: "power_usage", field: field.Power, per: million},
			{name: "gpu_clock", field: field.GPUClock, per: million},
			{name: "gpu_util", field: field.Utilization},
			{name: "gpu_temp", field: field.Temperature, per: thousand},
			{name: "active_cycles", field: field.ActiveCycles},
			{name: "active_waves", field: field.ActiveWaves},
			{name: "occupancy_percent", field: field.Occupancy},

			// It leaves the fields outside its default list in RDC's raw units.
			{name: "mem_clock", field: field.MemoryClock},
			{name: "memory_temp", field: field.MemoryTemperature},
			{name: "gpu_mem_util", field: field.MemoryActivity},
			{name: "ecc_correct_total", field: field.ECCCorrectable, counter: true},
			{name: "ecc_uncorrect_total", field: field.ECCUncorrectable, counter: true},
			{name: "pcie_tx", field: field.PCIeTx, onRequest: true},
			{name: "pcie_rx", field: field.PCIeRx, onRequest: true},
			{name: "tensor_percent", field: field.TensorActive},
			{name: "gpu_util_percent", field: field.EngineActive},
		},
	}
}
