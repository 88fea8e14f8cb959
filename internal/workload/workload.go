// Package workload finds out whose work is on which GPU: pods from the kubelet,
// and Slurm jobs and users from the processes on each GPU.
package workload

import "github.com/rdcd/rdcd/internal/device"

// Workload is a container of a pod, a Slurm job, or else a user's processes.
// What does not apply or is not known is empty.
type Workload struct {
	Namespace, Pod, Container string
	JobID, JobPartition       string
	User                      string
}

// Process is a process on a GPU.
type Process struct {
	// PID is the host's.
	PID int
	// Name is empty for a process that the daemon cannot see.
	Name string
	// MemoryBytes is valid if HasMemory is set.
	MemoryBytes uint64
	HasMemory   bool
}

// Use is one workload on one device. A device and a workload make one Use at most.
type Use struct {
	// Device is a partition if the workload has only that.
	Device device.Key
	Workload
	// Allocated is set if a scheduler gave the device to the workload, which may
	// then have no process on it.
	Allocated bool
	Processes []Process
	// ProcessesOmitted is set if a limit has cut Processes short.
	ProcessesOmitted bool
	// NeighborsOmitted is set if a limit has left out other uses of the same GPU.
	NeighborsOmitted bool
}

// MemoryBytes returns the memory of the use's processes, if that of each is known.
func (u *Use) MemoryBytes() (bytes uint64, known bool) {
	for _, p := range u.Processes {
		if !p.HasMemory {
			return 0, false
		}
		bytes += p.MemoryBytes
	}
	return bytes, len(u.Processes) > 0 && !u.ProcessesOmitted
}
