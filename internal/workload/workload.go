// Package workload finds out whose work is on which GPU.
//
// Four feeds poll on their own: the kubelet's allocations (kubelet.go), the files of
// Slurm prologs (allocations.go, mappings.go), the processes on each GPU (scan.go) and
// the pods' metadata (pods.go). Tracker.Uses joins their latest answers (join.go).
package workload

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Workload is a container of a pod, a batch job, or else a user's processes.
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
	// Utilization is valid if UtilizationMethod is set, as in source.Process.
	Utilization       float64
	UtilizationMethod source.UtilizationMethod
	// Ancestors has its parent's PID, then that one's parent's, and so on. It is
	// empty for a process that the daemon cannot see.
	Ancestors []int
}

// Scheduler is a batch scheduler, as the ids of its jobs' records spell it.
type Scheduler string

// The schedulers.
const (
	Slurm Scheduler = "slurm"
	PBS   Scheduler = "pbs"
	LSF   Scheduler = "lsf"
	Flux  Scheduler = "flux"
)

// Schedulers lists them all.
var Schedulers = []Scheduler{Slurm, PBS, LSF, Flux}

// Details describe a workload without identifying it. What is not known is empty.
// The JSON names are those of a job's stored record.
type Details struct {
	// Scheduler gave the workload its JobID. Empty means Slurm.
	Scheduler Scheduler `json:"scheduler,omitempty"`
	Account   string    `json:"account,omitempty"`
	// Node is the scheduler's name for this node.
	Node string `json:"node,omitempty"`
	// ArrayID is an array task's other id, such as 4_0.
	ArrayID string `json:"array_id,omitempty"`
	// Restarts counts the times that the job was requeued before this attempt.
	Restarts int    `json:"restarts,omitempty"`
	PodUID   string `json:"pod_uid,omitempty"`
	// Labels are the pod's chosen labels. They are shared, and never modified.
	Labels map[string]string `json:"labels,omitempty"`
}

// Use is one workload on one device. A device and a workload make one Use at most.
type Use struct {
	// Device is a partition if the workload has only that.
	Device device.Key
	Workload
	// Allocated is set if a scheduler gave the device to the workload, which may
	// then have no process on it.
	Allocated bool
	// Start and End are the allocation's own times, if the scheduler told them. All
	// the uses of one attempt have the same. End is zero while the device is held.
	Start, End time.Time
	Details    Details
	Processes  []Process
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

// Utilization returns the sum over the use's processes, up to 1. It is an estimate
// if any part is, and unknown if any part is or no process is listed.
func (u *Use) Utilization() (share float64, method source.UtilizationMethod) {
	if u.ProcessesOmitted {
		return 0, ""
	}
	for _, p := range u.Processes {
		if p.UtilizationMethod == "" {
			return 0, ""
		}
		share += p.Utilization
		if method != source.UtilizationEstimated {
			method = p.UtilizationMethod
		}
	}
	return min(share, 1), method
}

// ByDevice sorts uses by the device under which they are shown. A lost GPU has no
// partitions, so their workloads are shown on the GPU, each once.
func ByDevice(uses []Use, isLost func(device.Address) bool) map[device.Key][]*Use {
	byDevice := map[device.Key][]*Use{}
	for i := range uses {
		use := &uses[i]
		key := use.Device
		if key.IsPartition() && isLost(key.PCI) {
			key = device.GPU(key.PCI)
			if slices.ContainsFunc(byDevice[key], func(u *Use) bool { return u.Workload == use.Workload }) {
				continue
			}
		}
		byDevice[key] = append(byDevice[key], use)
	}
	return byDevice
}
