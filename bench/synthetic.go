package main

import (
	"context"
	"encoding/json"
	"runtime"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// shape is the size of a synthetic source.
type shape struct{ Devices, Fields int }

func (s shape) fields() (ids []field.ID) {
	for _, f := range field.All() {
		if len(ids) < s.Fields && f.Type == field.Int && (f.Kind == field.Gauge || f.Kind == field.Counter) {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// synthetic is a source whose values cost nothing, so that all that is measured is ours.
type synthetic struct{ description source.Description }

func newSynthetic(s shape) *synthetic {
	d := source.Description{Name: "synthetic", State: source.Ready, Vendor: device.AMD, Fields: s.fields()}
	for i := range s.Devices {
		address := device.Address{Domain: uint32(i / 8), Bus: uint8(i%8 + 1)}
		d.Devices = append(d.Devices, device.Device{Key: device.GPU(address), Vendor: device.AMD})
	}
	return &synthetic{d}
}

func openSynthetic(_ string, config []byte, _ []device.Device) (source.Component, error) {
	var s shape
	err := json.Unmarshal(config, &s)
	return newSynthetic(s), err
}

func (s *synthetic) Describe() source.Description               { return s.description }
func (s *synthetic) Capabilities() source.Capabilities          { return source.Capabilities{Source: s} }
func (*synthetic) Watch(context.Context, []source.Pair) error   { return nil }
func (*synthetic) Unwatch(context.Context, []source.Pair) error { return nil }

func (*synthetic) Read(_ context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	for i, p := range pairs {
		dst = append(dst, source.Sample{Pair: p, Value: source.Int(int64(i))})
	}
	return dst, nil
}

// runEngine samples a source in this process until stop is called, and returns
// once the watch has its first values.
func runEngine(ctx context.Context, src source.Source, spec telemetry.Spec) (engine *telemetry.Engine, stop func(), err error) {
	engine = telemetry.New(telemetry.Options{Awaited: []string{"synthetic"}}, src)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { engine.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	watch, err := engine.Watch(spec)
	if err == nil {
		err = watch.Wait(ctx)
	}
	if err != nil {
		stop()
	}
	return engine, stop, err
}

// liveBytes is the heap and the stacks, after a collection.
func liveBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools empty in two steps
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}

func allocations() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.Mallocs
}

// awaitReads returns once the engine's only source has been read so often.
func awaitReads(ctx context.Context, engine *telemetry.Engine, reads uint64) error {
	for engine.Sources()[0].Reads < reads {
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
