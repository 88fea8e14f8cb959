package source

import (
	"context"
	"errors"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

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

// ErrNotRunning is why a source that is paused or restarting lists no processes.
var ErrNotRunning = errors.New("is not running")

// ProcessLister is a source that knows which processes use its devices. Its call
// may come at any time, beside those of the lanes.
type ProcessLister interface {
	Processes(ctx context.Context) ([]Process, error)
}

// EventKind is the kind of an event, as a metric label spells it.
type EventKind string

// Xid is an error report of NVIDIA's driver. Its code says which.
const Xid EventKind = "xid"

// Event is something that happened to a device. Unlike a sample, it is not
// replaced by the next one.
type Event struct {
	Device  device.Key
	Time    time.Time
	Kind    EventKind
	Code    uint64
	Message string
}

// Notifier is a source of events. It is given, ahead of any other call, a
// function that takes them without blocking.
type Notifier interface {
	SendEventsTo(func(Event))
}
