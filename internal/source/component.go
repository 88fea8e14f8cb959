package source

import (
	"context"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// Component is a part of the daemon that has a status: a source, a probe of a
// library, a workload feed or the state store. Both methods may be called at
// any time, and neither waits for hardware.
type Component interface {
	// Describe reports the present state. Callers do not modify the result.
	Describe() Description
	Capabilities() Capabilities
}

// Capabilities declares what a component does besides describing itself. It
// leaves unset what it does not do.
type Capabilities struct {
	// Source reads the fields that the description lists.
	Source Source
	// Calls are the calls that it answers. A worker's are known once it has started.
	Calls Handlers

	// SendEventsTo is called first, with a function that takes events and never blocks.
	SendEventsTo func(send func(Event))
	// SetDevices is given the present devices at every change. It must not block.
	SetDevices func([]device.Device)
	// Start is called in a worker after SetDevices, on the thread of its other calls.
	// It makes the first calls about each GPU, and reports its progress.
	Start func(ctx context.Context)
	// Run does the component's own work until ctx ends, and then releases what it
	// holds. It calls changed, which never blocks, whenever the description changes.
	Run func(ctx context.Context, changed func())
	// Close is called in a worker, on the thread of its other calls, before it exits.
	Close func() error

	// Worker is set if the component runs in a child process.
	Worker Worker
	// Probe is set if it looks at the devices only now and then, so that its list
	// is a snapshot. It is told only of the devices that other kinds of component see.
	Probe bool
}

// Worker controls when the child process of a component runs.
type Worker interface {
	// Opens names the vendor whose GPUs the process opens as it starts, if any.
	Opens() device.Vendor
	// Pause returns once the GPUs are released, and keeps them so until Resume.
	// It may come before Run. Both calls are idempotent.
	Pause(ctx context.Context) error
	Resume()
	// Rescan starts the process now if its start was put off, even if that wakes
	// a GPU. For a probe it returns once Describe has the new answer.
	Rescan(ctx context.Context) error
	// Request is called each second for a watched field that no running source
	// serves. It reports whether this one is worth waiting for, and never blocks.
	Request(field.ID) bool
}
