package metrics

import (
	"strconv"

	"github.com/rdcd/rdcd/internal/field"
)

// jobstatsProfile has the series that Princeton's jobstats queries. It joins them to
// nvidia_gpu_jobId on all their labels, and tells a node's GPUs apart by minor_number.
func jobstatsProfile() *profile {
	return &profile{
		prefix:     "nvidia_gpu_",
		partitions: partitionsReplaceGPU,
		labels: []labelRule{
			{"minor_number", minorNumber},
			{"uuid", func(e *entry) string { return e.UUID }},
			{"name", func(e *entry) string { return e.gpu.Name }},
		},
		rules: []rule{
			{name: "duty_cycle", field: field.Utilization},
			{name: "memory_used_bytes", field: field.MemoryUsed},
			{name: "memory_total_bytes", field: field.MemoryTotal},
			{name: "jobId", compute: soleJobID, help: "The number of the batch job that has the device to itself."},
		},
	}
}

// minorNumber is N of /dev/nvidiaN, or else the GPU's index. A partition adds its own number.
func minorNumber(e *entry) string {
	number := strconv.Itoa(e.Index)
	if e.gpu.NVIDIAMinor.Known {
		number = numbered("", e.gpu.NVIDIAMinor)
	}
	if e.IsPartition() {
		number += "." + strconv.Itoa(int(e.Partition))
	}
	return number
}

// soleJobID has no value for a shared device, whose figures are no one job's.
func soleJobID(e *entry) (float64, bool) {
	id, err := strconv.ParseUint(e.work.JobID, 10, 32)
	return float64(id), err == nil
}
