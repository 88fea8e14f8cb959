// Package worker runs a component in a supervised child of the same binary, so
// that a vendor library's crash, hang or leak costs only that source's samples.
// The daemon's side is Proxy, and the child's is Serve.
package worker

import (
	"cmp"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// Command is the first argument of a worker's command line. The second is its name.
const Command = "worker"

// DefaultMemoryLimit is the resident size, in bytes, past which a worker is replaced.
const DefaultMemoryLimit = 1 << 30

// Spec says what a worker runs and how it is supervised.
type Spec struct {
	// Name is the source's name in logs, metrics and the process list.
	Name string
	// Kind and Config are handed to the function that the child gives to Serve.
	Kind   string
	Config []byte
	// HoldsGPUs is set if the process keeps GPUs open. Such a worker runs once
	// to describe itself, afterwards only while pairs are watched, and never
	// while paused.
	HoldsGPUs bool
	// Vendor names the GPUs that merely starting the worker opens, if it opens
	// any. Unless it is asked for, such a worker does not start while one of
	// them is suspended, or soon after they have changed.
	Vendor device.Vendor
	// Expected are fields that the source is likely to offer. Until it has said
	// what it does offer, a watch on one of these asks for it.
	Expected []field.ID
	// Discovers is set if the source follows its own devices, and so need not
	// be restarted when they change. Its start is never put off.
	Discovers bool
	// Probe is set for a worker that only describes itself. It implies HoldsGPUs.
	Probe bool
	// Slots, if set, limits how many of the workers that share it run at once.
	Slots *semaphore.Weighted
	// MemoryLimit is in bytes. Zero means DefaultMemoryLimit.
	MemoryLimit uint64
	Timings     Timings
}

func (s Spec) withDefaults() Spec {
	s.HoldsGPUs = s.HoldsGPUs || s.Probe
	s.Timings = s.Timings.withDefaults()
	s.MemoryLimit = cmp.Or(s.MemoryLimit, DefaultMemoryLimit)
	return s
}

// Timings are the supervisor's durations. A zero member takes its default.
type Timings struct {
	Start      time.Duration // to load the library and describe the source
	Call       time.Duration // for any call, and again after each sign of progress
	PerPair    time.Duration // added to Call for each pair of a request
	FirstCall  time.Duration // added until the first read is done, since it starts the GPU runtime
	Linger     time.Duration // from the last Unwatch to the end of the process
	Settle     time.Duration // from a change of topology to the next start
	Stable     time.Duration // the same, for a start that nobody asked for
	Grace      time.Duration // from asking a worker to stop to killing it
	Backoff    time.Duration // before the first restart; it doubles with each failure
	MaxBackoff time.Duration // the ceiling, and the run after which failures are forgotten
	Recheck    time.Duration // between looks for a library that is not installed
	MemoryPoll time.Duration // between readings of the resident size
	IdlePoll   time.Duration // the same, while no long call is in flight
}

func (t Timings) withDefaults() Timings {
	return Timings{
		Start:      cmp.Or(t.Start, 20*time.Second),
		Call:       cmp.Or(t.Call, 10*time.Second),
		PerPair:    cmp.Or(t.PerPair, 10*time.Millisecond),
		FirstCall:  cmp.Or(t.FirstCall, 10*time.Second),
		Linger:     cmp.Or(t.Linger, 2*time.Second),
		Settle:     cmp.Or(t.Settle, 500*time.Millisecond),
		Stable:     cmp.Or(t.Stable, time.Minute),
		Grace:      cmp.Or(t.Grace, time.Second),
		Backoff:    cmp.Or(t.Backoff, 500*time.Millisecond),
		MaxBackoff: cmp.Or(t.MaxBackoff, time.Minute),
		Recheck:    cmp.Or(t.Recheck, 10*time.Minute),
		MemoryPoll: cmp.Or(t.MemoryPoll, 200*time.Millisecond),
		IdlePoll:   cmp.Or(t.IdlePoll, time.Second),
	}
}
