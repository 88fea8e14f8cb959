package field

import (
	"slices"
	"strconv"
	"time"
)

// What only NVIDIA's GPUs report so far.
var (
	GPUCriticalTemperature = constant(1_001_000, "RDCD_FI_GPU_TEMP_CRITICAL", millidegrees, "critical_temperature_celsius", "Temperature from which the GPU slows down.", row("sensor", "gpu"))
	GPUShutdownTemperature = constant(1_001_001, "RDCD_FI_GPU_TEMP_SHUTDOWN", millidegrees, "shutdown_temperature_celsius", "Temperature at which the GPU shuts down.", row("sensor", "gpu"), extra)
	MemoryReserved         = gauge(1_001_002, "RDCD_FI_MEMORY_RESERVED", bytes, "memory_reserved_bytes", "Device memory that the driver keeps for itself.", extra)
	ProcessCount           = gauge(1_001_003, "RDCD_FI_PROCESS_COUNT", unitless, "processes", "Processes that have a context on the device.", perPartition)
	PCIeSent               = gauge(1_001_004, "RDCD_FI_PCIE_SENT", kibibytesPerSec, "pcie_sent_bytes_per_second", "PCIe data sent, over 20 ms.", extra, every(10*time.Second))
	PCIeReceived           = gauge(1_001_005, "RDCD_FI_PCIE_RECEIVED", kibibytesPerSec, "pcie_received_bytes_per_second", "PCIe data received, over 20 ms.", extra, every(10*time.Second))

	ThrottledTime = family(Counter, rows{1_001_010, 1, "reason", []string{"power", "thermal"}}, "RDCD_FI_THROTTLED_*_TIME", nanoseconds, "throttled_seconds_total", "Time for which the GPU was slowed down for a reason.", slowly)
	RemappedRows  = family(Counter, rows{1_001_020, 1, "cause", []string{"correctable", "uncorrectable"}}, "RDCD_FI_REMAPPED_ROWS_*", unitless, "remapped_rows_total", "Memory rows replaced by spare ones.", slowly)
	RemapPending  = gauge(1_001_022, "RDCD_FI_REMAP_PENDING", unitless, "remap_pending", "1 if a memory row is to be replaced at the next reset.", slowly)
	RemapFailed   = gauge(1_001_023, "RDCD_FI_REMAP_FAILED", unitless, "remap_failed", "1 if a bad memory row could not be replaced.", slowly)
	LinkErrors    = family(Counter, rows{1_001_030, 1, "kind", []string{"replay", "recovery", "crc"}}, "RDCD_FI_LINK_*_ERRORS", unitless, "link_errors_total", "Errors on all GPU-to-GPU links.", slowly)

	MultiprocessorActive = gauge(1_001_040, "RDCD_FI_PROF_MULTIPROCESSOR_ACTIVE", percent, "profiler_multiprocessor_active_ratio", "Share of time in which a multiprocessor had work resident.", float, profiler, perPartition)
	MemoryBandwidthUsed  = gauge(1_001_041, "RDCD_FI_PROF_MEMORY_ACTIVE", percent, "profiler_memory_active_ratio", "Memory traffic, as a share of the peak bandwidth.", float, profiler, perPartition)
	PipeActive           = family(Gauge, rows{1_001_042, 1, "precision", []string{"fp16", "fp32", "fp64"}}, "RDCD_FI_PROF_*_ACTIVE", percent, "profiler_pipe_active_ratio", "Share of time in which the non-tensor units of one precision worked.", float, profiler, perPartition)
)

// NVLink has 18 links where XGMI has 8, so its families go on from those.
var (
	LinkRead    = moreLinks(XGMIRead, 1_001_100, "RDCD_FI_LINK_*_READ_KB")
	LinkWritten = moreLinks(XGMIWritten, 1_001_200, "RDCD_FI_LINK_*_WRITE_KB")
	LinkUp      = moreLinks(XGMIUp, 1_001_300, "RDCD_FI_LINK_*_UP")
)

// moreLinks continues a family. The id of link n is base+n.
func moreLinks(first []ID, base ID, name string) []ID {
	const links = 18
	like := byID[first[0]]
	more := rows{base + ID(len(first)), 1, like.Row.Label, nil}
	for link := len(first); link < links; link++ {
		more.values = append(more.values, strconv.Itoa(link))
	}
	return slices.Concat(first, family(like.Kind, more, name, like.Unit, like.Metric[len(MetricPrefix):], like.Help))
}

// The driver's own verdicts.
var (
	RecoveryAction        = gauge(1_001_050, "RDCD_FI_RECOVERY_ACTION", unitless, "recovery_action", "What the driver says the GPU needs: 0 nothing, 1 a reset, 2 a reboot, 3 a drain of peer traffic, 4 a drain and a reset.")
	SRAMThresholdExceeded = gauge(1_001_051, "RDCD_FI_SRAM_THRESHOLD_EXCEEDED", unitless, "sram_threshold_exceeded", "1 if uncorrectable SRAM errors have passed the vendor's limit for a return.", slowly)
	FabricState           = gauge(1_001_052, "RDCD_FI_FABRIC_STATE", unitless, "fabric_state", "Registration with the switch fabric: 1 not started, 2 in progress, 3 completed.", slowly)
	FabricStatus          = gauge(1_001_053, "RDCD_FI_FABRIC_STATUS", unitless, "fabric_status", "The driver's error code for a completed registration with the fabric; 0 is success.", slowly)
	// FabricFault has a row for each of FabricFaults.
	FabricFault = family(Gauge, rows{1_001_060, 1, "kind", FabricFaults}, "RDCD_FI_FABRIC_*", unitless, "fabric_fault", "1 while the driver reports this fault of the switch fabric.", slowly)
)

// FabricFaults names the rows of FabricFault. The last two are the driver's summary.
var FabricFaults = []string{
	"degraded_bandwidth", "route_recovery", "route_unhealthy", "access_timeout_recovery", "misconfigured", "unhealthy", "limited_capacity",
}

// The values of RecoveryAction.
const (
	RecoveryNone = iota
	RecoveryReset
	RecoveryReboot
	RecoveryDrainPeers
	RecoveryDrainAndReset
)

// FabricCompleted is the value of FabricState once the GPU has registered.
const FabricCompleted = 3
