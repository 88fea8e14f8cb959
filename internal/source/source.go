// Package source is the contract between the engine and whatever it runs. A
// Component has a status and declares its Capabilities. A Source is a component
// that also reads fields. Anything else that one can do is a Call.
package source

import (
	"cmp"
	"context"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// Pair is one field of one device.
type Pair struct {
	Device device.Key
	Field  field.ID
}

// Compare orders pairs by device, and then by field.
func (p Pair) Compare(o Pair) int {
	return cmp.Or(p.Device.Compare(o.Device), cmp.Compare(p.Field, o.Field))
}

// Sample is one reading of a pair, or the reason why there is none.
type Sample struct {
	Pair
	Value Value
	// Time is set only for a reading that is older than the Read that returns
	// it, such as one from a driver's own ring. Otherwise the engine stamps it.
	Time time.Time
	// Late marks a reading that is older than one already returned. It is never
	// the latest value, and counts only towards a window's minimum, maximum and mean.
	Late bool
}

// Source is a component that reads fields. It mirrors the RDC module ABI.
//
// Calls for one Queue never overlap and come in order. No method keeps the
// slices that it is given.
type Source interface {
	Component
	// Watch announces pairs ahead of their first Read. It is called whatever
	// the state, and its error does not keep them from being read.
	Watch(ctx context.Context, pairs []Pair) error
	// Unwatch announces that pairs will not be read again.
	Unwatch(ctx context.Context, pairs []Pair) error
	// Read appends samples to dst, in any order: normally one for each pair,
	// or several, oldest first. A pair left out is absent, with the returned
	// error as its reason. Values are in the catalogue's unit and type, and
	// counters that wrap are widened. An event field has a sample for each new
	// message, and is left out if there is none.
	Read(ctx context.Context, pairs []Pair, dst []Sample) ([]Sample, error)
}

// Queue names one of a source's queues of reads. Each queue has one read in
// flight at most, so a read that blocks delays only its own queue.
type Queue struct {
	GPU    device.Address
	Number uint8
}

// Queues says how a source's reads are divided. The zero value is one queue for all.
type Queues struct {
	// PerGPU gives each GPU, with its partitions, queues of its own.
	PerGPU bool
	// Numbers moves slow fields out of queue 0.
	Numbers map[field.ID]uint8
}

// Of returns the queue in which a pair is read.
func (q Queues) Of(pair Pair) Queue {
	queue := Queue{Number: q.Numbers[pair.Field]}
	if q.PerGPU {
		queue.GPU = pair.Device.PCI
	}
	return queue
}
