package source

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// Description is what a component says of itself.
type Description struct {
	Name  string
	State State
	// Detail explains the state to an operator: the cause and, if any, the fix.
	Detail string
	// Fields are offered on every device of Vendor. Where one device lacks a
	// field, its reads are absent as Unsupported.
	Vendor device.Vendor
	Fields []field.ID
	// MinIntervals gives a longer default interval than the catalogue's to fields
	// that are slower to read here than elsewhere.
	MinIntervals map[field.ID]time.Duration
	Queues       Queues
	// Events are the kinds whose counts start at 0 for each GPU of Vendor.
	Events []EventKind
	// Libraries are those that the source looked for, found or not.
	Libraries []Library
	// Findings are what the source noticed about the node.
	Findings []Finding
	// Devices are those that this source discovered, if it discovers any.
	Devices []device.Device
	// Hung is set while its library hangs whichever GPU is asked.
	Hung bool
	// Restarts counts the times that its worker was started again after a failure.
	Restarts uint64
	// PID is its worker's process id, or 0 while it has none.
	PID int
}

// Equal reports whether two descriptions say the same. It leaves out MinIntervals,
// Queues and Events, which change only with Fields.
func (d Description) Equal(o Description) bool {
	return d.State == o.State && d.Detail == o.Detail && d.Vendor == o.Vendor &&
		d.Hung == o.Hung && d.Restarts == o.Restarts && d.PID == o.PID &&
		slices.Equal(d.Fields, o.Fields) && slices.Equal(d.Devices, o.Devices) && slices.Equal(d.Findings, o.Findings) &&
		slices.EqualFunc(d.Libraries, o.Libraries, Library.Equal)
}

// State is the condition of a component.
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
