// Package job accounts for what jobs consume: those that a caller starts and
// stops, and the pods and batch jobs that attribution sees. It splits each GPU's
// energy among them, and says why one was slow. A job takes the same memory
// however long it runs, and survives a restart.
//
// Start at Tracker.sample, which runs each second. It gives each job its processes
// (claim.go), splits each GPU's energy (attribution.go), adds the readings to the jobs
// (sample.go, meter.go) and follows the workloads (automatic.go). checkpoint.go saves the
// running jobs, and history.go archives the ended ones.
package job

import (
	"math"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

// Job is a report, and also the stored record: its JSON names are part of the
// state's format.
type Job struct {
	ID string `json:"id"`
	// Automatic is set for a pod or batch job, which Workload then names.
	Automatic bool             `json:"automatic,omitempty"`
	Workload  Workload         `json:"workload,omitzero"`
	Details   workload.Details `json:"details,omitzero"`
	// Allocated is the start of a batch job's allocation, as the scheduler wrote it.
	// It tells one attempt from the next.
	Allocated time.Time `json:"allocated,omitzero"`
	// Final is set once the scheduler has said when the job ended.
	Final bool `json:"final,omitempty"`
	// Root, if not zero, is the process whose descendants do a started job's work.
	Root int `json:"root,omitempty"`
	// Within names the automatic job that those processes also belong to.
	Within string `json:"within,omitempty"`
	// Owner is the user id of whoever started it, unless an operator did.
	Owner *uint32 `json:"owner,omitempty"`
	// Lease, if not zero, is how long it runs on without being renewed.
	Lease time.Duration `json:"lease_ns,omitempty"`

	Start time.Time `json:"start"`
	// End is zero while it runs.
	End time.Time `json:"end,omitzero"`
	// Sampled is when the figures were last brought up to date.
	Sampled time.Time `json:"sampled"`
	// Boot shows how the wall clock was set when those times were written.
	Boot Boot `json:"boot,omitzero"`
	// Abandoned is set if it ended because its lease ran out.
	Abandoned bool `json:"abandoned,omitempty"`
	// Gaps counts the times that the daemon was not sampling, which took GapSeconds.
	Gaps       int     `json:"gaps,omitempty"`
	GapSeconds float64 `json:"gap_seconds,omitempty"`

	Devices   []Usage    `json:"devices"`
	Processes []Process  `json:"processes,omitempty"`
	Events    []Event    `json:"events,omitempty"`
	NICs      []NICUsage `json:"nics,omitempty"`
}

// Workload is workload.Workload, with the names that it is stored under.
type Workload struct {
	Namespace    string `json:"namespace,omitempty"`
	Pod          string `json:"pod,omitempty"`
	Container    string `json:"container,omitempty"`
	JobID        string `json:"job_id,omitempty"`
	JobPartition string `json:"job_partition,omitempty"`
	User         string `json:"user,omitempty"`
}

// Process is a process that was seen on one of a job's devices.
type Process struct {
	PID   int       `json:"pid"`
	Name  string    `json:"name,omitempty"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Running reports whether the job has not ended.
func (j *Job) Running() bool { return j.End.IsZero() }

func (j *Job) clone() Job {
	c := *j
	c.Devices = slices.Clone(j.Devices)
	c.Processes = slices.Clone(j.Processes)
	c.Events = slices.Clone(j.Events)
	c.NICs = slices.Clone(j.NICs)
	return c
}

// Usage is what a job consumed on one device. For a partition, what only the
// whole GPU has is the whole GPU's, except energy.
type Usage struct {
	PCI       string `json:"pci"`
	Partition int32  `json:"partition"`

	Energy Meter `json:"energy"`

	PowerWatts         Stat `json:"power_watts,omitzero"`
	ClockHertz         Stat `json:"clock_hertz,omitzero"`
	MemoryClockHertz   Stat `json:"memory_clock_hertz,omitzero"`
	TemperatureCelsius Stat `json:"temperature_celsius,omitzero"`
	UtilizationRatio   Stat `json:"utilization_ratio,omitzero"`
	MemoryUsedBytes    Stat `json:"memory_used_bytes,omitzero"`
	MemoryUsedRatio    Stat `json:"memory_used_ratio,omitzero"`
	PCIeSentRate       Stat `json:"pcie_sent_bytes_per_second,omitzero"`
	PCIeReceivedRate   Stat `json:"pcie_received_bytes_per_second,omitzero"`
	// PCIeBandwidthRaw is in the firmware's own unit, which is not known.
	PCIeBandwidthRaw Stat `json:"pcie_bandwidth_raw,omitzero"`

	CorrectableErrors   Rise `json:"ecc_correctable,omitzero"`
	UncorrectableErrors Rise `json:"ecc_uncorrectable,omitzero"`
	Throttled           Span `json:"throttled,omitzero"`
	Idle                Span `json:"idle,omitzero"`

	// HeldSeconds is how long the job had the device, gaps included. Released is set
	// while it does not, and the figures stand still.
	HeldSeconds float64 `json:"held_seconds,omitempty"`
	Released    bool    `json:"released,omitempty"`

	Attributed Attribution `json:"attributed,omitzero"`
	// OwnUtilization is that of the job's own processes.
	OwnUtilization Stat     `json:"own_utilization_ratio,omitzero"`
	Activity       Activity `json:"activity,omitzero"`
	Timeline       Timeline `json:"timeline,omitzero"`
}

// Key returns the device's identity.
func (u *Usage) Key() device.Key {
	address, _ := device.ParseAddress(u.PCI) // it was written from one
	return device.Key{PCI: address, Partition: u.Partition}
}

// Stat summarises samples, by Welford's method. With none it has no figures.
type Stat struct {
	Samples int64   `json:"samples"`
	Min     float64 `json:"min"`
	Max     float64 `json:"max"`
	Mean    float64 `json:"mean"`
	Squares float64 `json:"squares"`
}

func (s *Stat) add(x float64) {
	s.Samples++
	if s.Samples == 1 {
		s.Min, s.Max = x, x
	}
	step := x - s.Mean
	s.Mean += step / float64(s.Samples)
	s.Min = min(s.Min, x)
	s.Max = max(s.Max, x)
	s.Squares += step * (x - s.Mean)
}

// Deviation is the sample standard deviation.
func (s Stat) Deviation() float64 {
	if s.Samples < 2 {
		return 0
	}
	return math.Sqrt(s.Squares / float64(s.Samples-1))
}

// Rise is how much a counter rose, if it was ever Known.
type Rise struct {
	Known bool  `json:"known"`
	Total int64 `json:"total"`
	Last  int64 `json:"last"`
	// Source is the source that read Last. It is empty in older records.
	Source string `json:"source,omitempty"`
}

func (r *Rise) add(n int64, source string) {
	// Two sources' counters cannot be compared. A total of several blocks falls when one
	// of them is reset, and what remains has been counted already.
	if r.Known && (r.Source == "" || r.Source == source) && n > r.Last {
		r.Total += n - r.Last
	}
	r.Known = true
	r.Last = n
	r.Source = source
}

// pause makes the next reading a new starting point.
func (r *Rise) pause() {
	if r.Known {
		r.Last = math.MaxInt64
	}
}

// Span is the time for which something held, out of the time for which that was known.
type Span struct {
	Seconds  float64 `json:"seconds"`
	Observed float64 `json:"observed"`
}

func (s *Span) add(share, seconds float64) {
	s.Seconds += share * seconds
	s.Observed += seconds
}

// covers reports whether the job has a device, or the GPU that it is a part of.
func (j *Job) covers(key device.Key) bool {
	address := key.PCI.String()
	return slices.ContainsFunc(j.Devices, func(u Usage) bool {
		return u.PCI == address && (u.Partition == key.Partition || u.Partition == device.Whole)
	})
}

// addDevice gives a partition an equal share of its GPU's energy.
func (j *Job) addDevice(key device.Key, slots []device.Slot) {
	u := Usage{PCI: key.PCI.String(), Partition: key.Partition, Energy: Meter{Share: 1}, Attributed: Attribution{Known: true}}
	if key.IsPartition() {
		partitions := 0
		for _, slot := range slots {
			if slot.PCI == key.PCI && slot.IsPartition() {
				partitions++
			}
		}
		u.Energy.Share /= float64(max(partitions, 1))
	}
	j.Devices = append(j.Devices, u)
}
