package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Proxy stands for a component that runs in a worker. It does nothing until Run.
//
// Its methods only record what is wanted, through update. The supervisor in Run
// wakes at each update, and starts or stops the process to match.
type Proxy struct {
	spec      Spec
	log       *zap.Logger
	output    outputLog
	sendEvent func(source.Event)
	start     func(openRequest) (*process, error)

	mu      sync.Mutex
	updated chan struct{} // closed and replaced whenever anything below changes
	changed func()        // tells the engine of a new description

	// What is wanted.
	want           watchState
	gpus           gpuTracker
	topology       uint64 // counts the device changes that the worker cannot follow
	paused         bool
	requestedUntil time.Time // until then, a start is not put off
	rescans        uint64    // counts the calls of Rescan

	// What there is.
	finished bool               // Run has returned
	running  bool               // a process exists, or is being started
	serving  *process           // nil unless it takes reads
	known    source.Description // as the worker gave it
	shown    source.Description // the same, with a pause or a deferred start on top
	calls    source.Handlers

	probe probeState
	hangs hangTracker
}

// New returns the proxy of a worker.
func New(spec Spec, log *zap.Logger) *Proxy {
	spec = spec.withDefaults()
	log = log.With(zap.String("source", spec.Name))
	p := &Proxy{
		spec:      spec,
		log:       log,
		output:    newOutputLog(log),
		sendEvent: func(source.Event) {},
		updated:   make(chan struct{}),
		changed:   func() {},
		want:      watchState{watched: map[source.Pair]struct{}{}, watchVersion: 1},
		gpus:      gpuTracker{vendor: spec.Vendor},
		known:     source.Description{Name: spec.Name},
		shown:     source.Description{Name: spec.Name},
		probe:     probeState{outdated: spec.Probe},
		hangs:     hangTracker{timings: spec.Timings, suspects: map[device.Address]*suspect{}},
	}
	p.start = p.startProcess
	return p
}

// Describe reports the component's state. The last known fields and devices
// outlast the process that reported them.
func (p *Proxy) Describe() source.Description {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shown
}

// Capabilities includes the calls that the worker has declared.
func (p *Proxy) Capabilities() source.Capabilities {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := source.Capabilities{
		Calls:        p.calls,
		SendEventsTo: func(send func(source.Event)) { p.sendEvent = send },
		SetDevices:   p.SetDevices,
		Run:          p.Run,
		Worker:       p,
		Probe:        p.spec.Probe,
	}
	if !p.spec.Probe {
		c.Source = p
	}
	return c
}

// Watch adds to the pairs that every worker is sent to watch. It does not wait for one.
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
		changed := p.gpus.update(devices)
		if p.spec.Probe {
			devices = p.gpus.devices
			p.forgetGPUs(changed)
		} else if p.spec.HoldsGPUs && !p.spec.Discovers && !sameTopology(p.want.devices, devices) {
			p.topology++
			p.serving = nil // its indexes may name other devices now
		}
		p.want.devices = devices
		p.want.devicesVersion++
	})
}

// Read waits for a worker that is starting, but not for one that has failed:
// then every pair is absent, with the cause.
func (p *Proxy) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	p.mu.Lock()
	pairs, dst = p.hangs.filter(pairs, dst)
	p.mu.Unlock()
	for len(pairs) > 0 {
		w, why, err := p.awaitWorker(ctx)
		if err != nil {
			return dst, err
		}
		if w == nil {
			return appendAbsent(dst, pairs, why), nil
		}
		dst, pairs, err = p.readFrom(ctx, w.conn, pairs, dst)
		if err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// awaitWorker returns the process that serves. If none is about to, it returns
// nil and the reason.
func (p *Proxy) awaitWorker(ctx context.Context) (_ *process, why source.Value, _ error) {
	for {
		now := p.snapshot()
		switch {
		case now.paused:
			return nil, source.Absent(source.SourcePaused, ""), nil
		case now.serving != nil && now.serving.alive.Err() == nil:
			return now.serving, why, nil
		case now.finished || !now.wanted:
			return nil, source.Absent(source.Unavailable, "its worker is not running"), nil
		case now.serving == nil && now.state != source.Starting && now.state != source.Ready:
			return nil, source.Absent(source.Unavailable, now.detail), nil
		}
		select {
		case <-now.updated:
		case <-ctx.Done():
			return nil, why, ctx.Err()
		}
	}
}

// readFrom returns the pairs that are left if the worker was stopped midway.
func (p *Proxy) readFrom(ctx context.Context, c *conn, pairs []source.Pair, dst []source.Sample) (_ []source.Sample, left []source.Pair, err error) {
	var failure string
	if err = c.acquire(ctx); err == nil {
		err = p.syncWatches(ctx, c)
		for err == nil && len(pairs) > 0 {
			n := min(len(pairs), maxPairsPerCall)
			c.sendPairs(frameRead, pairs[:n])
			var message string
			dst, message, err = c.awaitSamples(ctx, dst)
			if err == nil {
				p.recordAnswer()
				pairs = pairs[n:]
				failure = cmp.Or(failure, message)
			}
		}
		c.release()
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

// recordAnswer tells the hang tracker that a read has returned.
func (p *Proxy) recordAnswer() {
	p.mu.Lock()
	changes := p.hangs.needsUpdate()
	p.mu.Unlock()
	if changes {
		p.update(func() {
			p.hangs.recordAnswer()
			p.want.devicesVersion++
		})
	}
}

func appendAbsent(dst []source.Sample, pairs []source.Pair, why source.Value) []source.Sample {
	for _, pair := range pairs {
		dst = append(dst, source.Sample{Pair: pair, Value: why})
	}
	return dst
}

func failureDetail(cause error) string { return "its worker " + cause.Error() }
