package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Proxy is a source that lives in a worker. It does nothing until Run.
type Proxy struct {
	spec   Spec
	log    *zap.Logger
	output outputLog
	notify func(source.Event)

	mu       sync.Mutex
	news     chan struct{} // closed and replaced whenever anything below changes
	want     demand
	topology uint64 // counts the changes that a GPU runtime cannot follow
	paused   bool
	finished bool               // Run has returned
	known    source.Description // but for a pause
	occupied bool               // a process exists, or is being started
	serving  *process           // nil unless it takes reads
	shown    source.Description
	changed  func()

	gpus       fleet
	askedUntil time.Time // a start counts as asked for until then
	wakes      uint64    // counts the calls of Wake
}

var _ interface {
	source.Source
	source.Runner
	source.DeviceFollower
	source.Pauser
	source.Notifier
	source.ProcessLister
} = (*Proxy)(nil)

// New returns the proxy of a worker.
func New(spec Spec, log *zap.Logger) *Proxy {
	spec = spec.withDefaults()
	log = log.With(zap.String("source", spec.Name))
	return &Proxy{
		spec:    spec,
		log:     log,
		output:  newOutputLog(log),
		news:    make(chan struct{}),
		want:    demand{watched: map[source.Pair]struct{}{}, watchVersion: 1},
		known:   source.Description{Name: spec.Name},
		shown:   source.Description{Name: spec.Name},
		changed: func() {},
		gpus:    fleet{vendor: spec.Vendor},
	}
}

// Describe reports the source's state. The last known fields and devices
// outlast the process that reported them.
func (p *Proxy) Describe() source.Description {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shown
}

// Watch adds to the pairs that every worker is told to watch. It does not wait for one.
func (p *Proxy) Watch(_ context.Context, pairs []source.Pair) error {
	p.update(func() {
		for _, pair := range pairs {
			p.want.watched[pair] = struct{}{}
		}
		p.want.watchVersion++
	})
	return nil
}

// Unwatch is the inverse of Watch.
func (p *Proxy) Unwatch(_ context.Context, pairs []source.Pair) error {
	p.update(func() {
		for _, pair := range pairs {
			delete(p.want.watched, pair)
		}
		p.want.watchVersion++
	})
	return nil
}

// SetDevices gives the devices to the present worker and to later ones.
func (p *Proxy) SetDevices(devices []device.Device) {
	devices = slices.Clone(devices)
	p.update(func() {
		if p.spec.HoldsGPUs && !p.spec.Discovers && !sameTopology(p.want.devices, devices) {
			p.topology++
			p.serving = nil // its indexes may name other devices now
		}
		p.gpus.follow(devices)
		p.want.devices = devices
		p.want.devicesVersion++
	})
}

// Pause ends a worker that holds GPUs, and returns once it is gone.
func (p *Proxy) Pause(ctx context.Context) error {
	if !p.spec.HoldsGPUs {
		return nil
	}
	p.update(func() { p.paused = true })
	for {
		now := p.look()
		if !now.occupied {
			return nil
		}
		if !now.paused {
			return fmt.Errorf("%s was resumed before it had released its GPUs", p.spec.Name)
		}
		select {
		case <-now.news:
		case <-ctx.Done():
			return fmt.Errorf("the worker of %s still holds its GPUs: %w", p.spec.Name, ctx.Err())
		}
	}
}

// Resume undoes Pause.
func (p *Proxy) Resume() {
	p.update(func() { p.paused = false })
}

// Read waits for a worker that is on its way, but not for one that has failed:
// then every pair is absent, with the cause.
func (p *Proxy) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	for len(pairs) > 0 {
		now := p.look()
		switch {
		case now.paused:
			return appendAbsent(dst, pairs, source.Absent(source.SourcePaused, "")), nil
		case now.serving != nil && now.serving.life.Err() == nil:
			var err error
			if dst, pairs, err = p.readFrom(ctx, now.serving.conn, pairs, dst); err != nil {
				return dst, err
			}
		case now.finished || !now.wanted:
			return appendAbsent(dst, pairs, source.Absent(source.Unavailable, "its worker is not running")), nil
		case now.serving == nil && now.state != source.Starting && now.state != source.Ready:
			return appendAbsent(dst, pairs, source.Absent(source.Unavailable, now.detail)), nil
		default:
			select {
			case <-now.news:
			case <-ctx.Done():
				return dst, ctx.Err()
			}
		}
	}
	return dst, nil
}

// readFrom returns the pairs that are left if the worker was stopped midway.
func (p *Proxy) readFrom(ctx context.Context, c *conn, pairs []source.Pair, dst []source.Sample) (_ []source.Sample, left []source.Pair, err error) {
	var failure string
	if err = c.takeTurn(ctx); err == nil {
		err = p.catchUp(ctx, c)
		for err == nil && len(pairs) > 0 {
			n := min(len(pairs), maxPairsPerCall)
			c.sendPairs(frameRead, pairs[:n])
			var message string
			if dst, message, err = c.finish(ctx, dst); err == nil {
				pairs, failure = pairs[n:], cmp.Or(failure, message)
			}
		}
		c.endTurn()
	}
	switch {
	case ctx.Err() != nil && err != nil:
		return dst, nil, ctx.Err()
	case errors.Is(err, errStopped):
		return dst, pairs, nil
	case err != nil:
		dst = appendAbsent(dst, pairs, source.Absent(source.Unavailable, failureDetail(err)))
	}
	if failure != "" {
		return dst, nil, errors.New(failure)
	}
	return dst, nil, nil
}

func appendAbsent(dst []source.Sample, pairs []source.Pair, why source.Value) []source.Sample {
	for _, pair := range pairs {
		dst = append(dst, source.Sample{Pair: pair, Value: why})
	}
	return dst
}

func failureDetail(cause error) string { return "its worker " + cause.Error() }
