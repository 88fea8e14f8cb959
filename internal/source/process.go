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
}
