// Package health judges whether each GPU is fit for work, says why not and what
// to do, and keeps the minute before a GPU turned bad. Its rules are the rows of
// the tables in rules.go and nic_rules.go.
//
// Each second, Monitor.evaluate gathers readings and events into the evidence of each
// GPU and of the node, and applies every rule to it. A rule holds by its check of the
// readings (checks.go), or by the events that ruleFor files under it (classify.go). An
// event counts for a while or, if it needs a remedy such as a reset, until that has been
// seen (resets.go). Faults are saved, and outlive the daemon but not a reboot (records.go).
package health

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// Status is a verdict. A more severe one is greater.
type Status uint8

// The verdicts.
const (
	Pass Status = iota
	Unknown
	Warn
	Fail
)

// Statuses lists the verdicts.
var Statuses = []Status{Pass, Unknown, Warn, Fail}

func (s Status) String() string { return [...]string{"pass", "unknown", "warn", "fail"}[s] }

// Component is a part of a GPU that is judged on its own.
type Component string

// The components. Device stands for the GPU being there and answering.
const (
	Device  Component = "device"
	Memory  Component = "memory"
	PCIe    Component = "pcie"
	Links   Component = "links"
	Thermal Component = "thermal"
	Power   Component = "power"
	// Network is the node's RDMA ports, and no part of a GPU.
	Network Component = "network"
)

// Components lists the components of a GPU.
var Components = []Component{Device, Memory, PCIe, Links, Thermal, Power}

// Fault is a rule that holds for a GPU, or for the node.
type Fault struct {
	Rule      string
	Component Component
	// Severity is Pass for a fault that is only informational.
	Severity         Status
	Evidence, Action string
	Since            time.Time
	// Acknowledged is set while the fault is no worse than an operator accepted.
	// It then does not affect the verdict.
	Acknowledged bool
	// RDCCode is the error code of AMD's RDC, if that has one for the fault.
	RDCCode uint32
	// Level rises when the fault gets worse: usually it is a count.
	Level float64

	// byEvents and lastEvent are those of the rule's outcome.
	byEvents  bool
	lastEvent time.Time
}

// Counts reports whether the fault affects the verdict.
func (f *Fault) Counts() bool { return f.Severity >= Warn && !f.Acknowledged }

// GPU is the verdict on one GPU.
type GPU struct {
	PCI device.Address
	// Slot is nil for a GPU that no source has found.
	Slot   *device.Slot
	Status Status
	// Reason says why the status is Unknown.
	Reason string
	// Excused is set if the GPU's Unknown does not affect the node's status: the
	// GPU belongs to a VM, or its loss is acknowledged.
	Excused bool
	// Components is Unknown for one whose sensors the GPU lacks.
	Components map[Component]Status
	Faults     []Fault
}

// Report is the verdict on the node. Callers do not modify it.
type Report struct {
	Time time.Time
	// Status is the most severe of the GPUs' statuses and the node's own faults.
	Status Status
	// Reason says why the status is Unknown, if no GPU does.
	Reason string
	GPUs   []GPU
	Faults []Fault
	// BlindSpots say which faults cannot be seen on this node, and why.
	BlindSpots []string
}

// Of returns the verdict on a GPU, which is Unknown if there is none yet.
func (r *Report) Of(address device.Address) *GPU {
	for i := range r.GPUs {
		if r.GPUs[i].PCI == address {
			return &r.GPUs[i]
		}
	}
	return &GPU{PCI: address, Status: Unknown, Reason: "it has not been judged yet"}
}
