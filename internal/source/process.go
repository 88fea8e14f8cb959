package source

import "github.com/rdcd/rdcd/internal/device"

// ListProcesses lists the processes that use a component's devices.
const ListProcesses Call[None, []Process] = "list_processes"

// Process is one process's use of one device.
type Process struct {
	// Device is a partition, if the process runs on one.
	Device device.Key
	// PID is the host's, even when the daemon runs in a container.
	PID int
	// MemoryBytes is valid if HasMemory is set.
	MemoryBytes uint64
	HasMemory   bool
	// Utilization is its recent share of the device's time, from 0 to 1. It is valid if
	// UtilizationMethod is set, as it is for a process that is known to have done nothing.
	Utilization       float64
	UtilizationMethod UtilizationMethod
}

// UtilizationMethod says how a process's utilisation was found. It is empty if it is not known.
type UtilizationMethod string

// The methods.
const (
	// UtilizationMeasured is busy time that the driver counted or sampled.
	UtilizationMeasured UtilizationMethod = "measured"
	// UtilizationEstimated is derived from the compute units that the process occupied.
	UtilizationEstimated UtilizationMethod = "estimated"
)
