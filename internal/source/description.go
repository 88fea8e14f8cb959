package source

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// Description is what a source says of itself.
type Description struct {
	Name  string
	State State
	// Detail explains the state to an operator: the cause and, if any, the fix.
	Detail string
	// Fields are offered on every device of Vendor. Where one device lacks a
	// field, its reads are absent as Unsupported.
	Vendor device.Vendor
	Fields []field.ID
	// Dear gives a longer default interval than the catalogue's to fields that
	// cost this source more than they cost others.
	Dear map[field.ID]time.Duration
	// Libraries are those that the source looked for, found or not.
	Libraries []Library
	// Findings are what the source noticed about the node.
	Findings []Finding
	// Devices are those that this source discovered, if it discovers any.
	Devices []device.Device
	// Restarts counts the times that its worker was started again after a failure.
	Restarts uint64
	// PID is its worker's process id, or 0 while it has none.
	PID int
}

// State is the condition of a source.
type State uint8

// The states of a source.
const (
	Starting     State = iota // not yet known
	Ready                     // serves its fields when asked
	NotInstalled              // its library or driver is not on this node
	NotLoadable               // its library exists but cannot be opened
	NoEntryPoint              // its library lacks a required symbol
	Disabled                  // switched off on purpose
	InitFailed                // its library refused to start
	Restarting                // its worker crashed, hung or outgrew its memory cap
	Paused                    // released its GPUs on request
)

var stateNames = [...]string{
	Starting:     "starting",
	Ready:        "ready",
	NotInstalled: "not_installed",
	NotLoadable:  "not_loadable",
	NoEntryPoint: "no_entry_point",
	Disabled:     "disabled",
	InitFailed:   "init_failed",
	Restarting:   "restarting",
	Paused:       "paused",
}

// States lists every state.
func States() []State {
	all := make([]State, len(stateNames))
	for i := range all {
		all[i] = State(i)
	}
	return all
}

// String gives the state's name in logs and metric labels.
func (s State) String() string {
	if int(s) >= len(stateNames) {
		return "unknown"
	}
	return stateNames[s]
}
