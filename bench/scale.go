package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const scaleInterval = 250 * time.Millisecond

// timed is a synthetic source with a lane for every eight devices, as a
// partitioned GPU has. It notes how far each read is from one interval after the last.
type timed struct {
	*synthetic
	mu     sync.Mutex
	last   map[source.Lane]time.Time // nil until the timing begins
	jitter []time.Duration
}

func (*timed) Lane(p source.Pair) source.Lane {
	return source.Lane{GPU: device.Address{Domain: p.Device.PCI.Domain}}
}

func (t *timed) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	now, lane := time.Now(), t.Lane(pairs[0])
	t.mu.Lock()
	if last, ok := t.last[lane]; ok {
		t.jitter = append(t.jitter, (now.Sub(last) - scaleInterval).Abs())
	}
	if t.last != nil {
		t.last[lane] = now
	}
	t.mu.Unlock()
	return t.synthetic.Read(ctx, pairs, dst)
}

type scaleResult struct {
	cpu, jitter time.Duration
	bytes       int64
}

func measureScale(ctx context.Context, l *lab) ([]row, error) {
	small, err := runAtScale(ctx, 64, 100, l.span/2)
	if err != nil {
		return nil, err
	}
	large, err := runAtScale(ctx, 640, 1000, l.span/2)
	if err != nil {
		return nil, err
	}
	growth := float64(large.bytes) / float64(small.bytes)
	return []row{
		within("640 devices beside 64: CPU a second", large.cpu, small.cpu, 11),
		{
			"the same: live memory", fmt.Sprintf("%.1f MB", megabytes(large.bytes)), fmt.Sprintf("%.1f MB", megabytes(small.bytes)),
			fmt.Sprintf("%.2f times", growth), "within 11 times", verdict(growth <= 11),
		},
		under("64 devices: sampling jitter, p99", small.jitter.Seconds()*1e3, 5, "ms"),
	}, nil
}

// runAtScale samples 100 fields of each device. A stream takes all those of one device.
func runAtScale(ctx context.Context, devices, streams int, span time.Duration) (r scaleResult, err error) {
	before, size := liveBytes(), shape{Devices: devices, Fields: 100}
	src, spec := &timed{synthetic: newSynthetic(size)}, telemetry.Spec{Fields: size.fields(), Interval: scaleInterval}
	engine, stop, err := runEngine(ctx, src, spec)
	if err != nil {
		return r, err
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for i := range streams {
		spec.Devices = []device.Key{engine.Devices()[i%devices].Key}
		subscription, err := engine.Subscribe(spec)
		if err != nil {
			return r, err
		}
		readers.Go(func() {
			var readings []telemetry.Reading
			for err == nil {
				readings, _, err = subscription.Next(ctx, readings[:0], size.Fields)
			}
		})
	}
	if err := sleep(ctx, time.Second); err != nil {
		return r, err
	}
	r.bytes = liveBytes() - before
	src.mu.Lock()
	src.last = map[source.Lane]time.Time{}
	src.mu.Unlock()
	c, err := rateOver(ctx, span, os.Getpid())
	src.mu.Lock()
	defer src.mu.Unlock()
	if err != nil || len(src.jitter) == 0 {
		return r, errors.Join(err, errors.New("no read was timed"))
	}
	r.cpu, r.jitter = c.cpu, quantile(src.jitter, 0.99)
	return r, nil
}
