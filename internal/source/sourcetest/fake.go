// Package sourcetest has a source that tests control, for the layers above the
// source contract. Vendor libraries are tested against C doubles instead.
package sourcetest

import (
	"context"
	"slices"
	"sync"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// GPU returns the key of the nth GPU of a Fake.
func GPU(n int) device.Key {
	return device.GPU(device.Address{Domain: uint32(n >> 8), Bus: uint8(n)})
}

// Pair returns a field of the nth GPU.
func Pair(n int, id field.ID) source.Pair { return source.Pair{Device: GPU(n), Field: id} }

// Fake is a source with one queue for each GPU. Unless told otherwise, it answers
// each read of a pair with the number of reads of that pair so far.
type Fake struct {
	mu          sync.Mutex
	description source.Description
	changed     func()
	values      map[source.Pair]source.Value
	reads       map[source.Pair]int
	watched     map[source.Pair]int
	hook        func(context.Context, []source.Pair) error
}

// New returns a ready source that sees some AMD GPUs and offers fields.
func New(name string, gpus int, fields ...field.ID) *Fake {
	f := &Fake{
		description: source.Description{Name: name, State: source.Ready, Vendor: device.AMD, Fields: fields, Queues: source.Queues{PerGPU: true}},
		changed:     func() {},
		values:      map[source.Pair]source.Value{},
		reads:       map[source.Pair]int{},
		watched:     map[source.Pair]int{},
	}
	for n := range gpus {
		f.description.Devices = append(f.description.Devices, device.Device{Key: GPU(n), Vendor: device.AMD, Traits: device.Traits{LinkPorts: len(field.XGMIUp)}})
	}
	return f
}

// Change edits what the source says of itself.
func (f *Fake) Change(edit func(*source.Description)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.description.Devices = slices.Clone(f.description.Devices)
	edit(&f.description)
	f.changed()
}

// Set fixes a pair's value.
func (f *Fake) Set(pair source.Pair, v source.Value) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.values[pair] = v
}

// BeforeRead sets a function that can delay or fail each read.
func (f *Fake) BeforeRead(hook func(context.Context, []source.Pair) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// Reads returns how often a pair has been read.
func (f *Fake) Reads(pair source.Pair) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reads[pair]
}

// Watched returns a pair's calls of Watch less its calls of Unwatch.
func (f *Fake) Watched(pair source.Pair) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.watched[pair]
}

// Describe implements source.Source.
func (f *Fake) Describe() source.Description {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.description
}

// Watch implements source.Source.
func (f *Fake) Watch(_ context.Context, pairs []source.Pair) error { return f.count(pairs, 1) }

// Unwatch implements source.Source.
func (f *Fake) Unwatch(_ context.Context, pairs []source.Pair) error { return f.count(pairs, -1) }

func (f *Fake) count(pairs []source.Pair, n int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pair := range pairs {
		f.watched[pair] += n
	}
	return nil
}

// Read implements source.Source.
func (f *Fake) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	f.mu.Lock()
	hook := f.hook
	f.mu.Unlock()
	if hook != nil {
		if err := hook(ctx, pairs); err != nil {
			return dst, err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pair := range pairs {
		f.reads[pair]++
		value, fixed := f.values[pair]
		if !fixed {
			value = source.Int(int64(f.reads[pair]))
		}
		dst = append(dst, source.Sample{Pair: pair, Value: value})
	}
	return dst, nil
}

// Capabilities implements source.Component.
func (f *Fake) Capabilities() source.Capabilities { return source.Capabilities{Source: f, Run: f.Run} }

// Run passes on the changes to the description.
func (f *Fake) Run(ctx context.Context, changed func()) {
	f.mu.Lock()
	f.changed = changed
	f.mu.Unlock()
	changed()
	<-ctx.Done()
}
