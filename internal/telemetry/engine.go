// Package telemetry is the engine between sources and servers. It merges
// watches, samples each watched pair once, keeps history and feeds
// subscriptions. Its readers touch memory only, and never wait for hardware.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// Errors that tell a caller's mistakes apart. They come wrapped with the cause.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrNotFound = errors.New("not found")
	ErrLimit    = limit.ErrReached
	ErrStopped  = errors.New("the daemon is stopping")
)

const (
	// settleTimeout bounds the wait for Options.Awaited.
	settleTimeout = 5 * time.Second
	// stopTimeout bounds the wait for sources at shutdown: a read that is stuck
	// in the kernel cannot be cancelled.
	stopTimeout = 2 * time.Second
)

// Options are an engine's settings. The zero value of each is usable.
type Options struct {
	// HistoryBytes caps the memory of all kept samples; 64 MiB by default.
	HistoryBytes int64
	// PauseFile pauses the sources that hold GPUs for as long as it exists.
	PauseFile string
	// Awaited names the sources whose first device lists are numbered together,
	// so that indexes follow address order whichever answers first.
	Awaited []string
	// Inspect finds what no single source can, whenever a description changes.
	Inspect func([]source.Description) []source.Finding
	// WallClock is time.Now by default.
	WallClock func() time.Time
	// Limits is told of the limits that are reached. By default it is one of the engine's own.
	Limits *limit.Reporter
	Log    *zap.Logger
}

// Engine samples what is watched. Its methods are safe for concurrent use.
type Engine struct {
	opts       Options
	components []*component
	changed    chan struct{}
	ready      chan struct{}
	stopped    chan struct{}
	tasks      sync.WaitGroup
	pause      pauseControl
	events     eventLog
	// refreshing keeps an older set of descriptions from overtaking a newer.
	refreshing sync.Mutex

	// mu guards the rest, and every series, queue and watch. It is never held
	// across a call into a source that can block.
	mu        sync.Mutex
	ctx       context.Context // of Run; nil until then
	clock     clock
	started   time.Duration
	inventory device.Inventory
	slots     []device.Slot // GPUs and partitions
	nics      []device.Slot
	slotByKey map[device.Key]*device.Slot
	series    map[source.Pair]*series
	watches   map[*Watch]struct{}
	leases    map[string]*lease
	findings  []source.Finding
	quotas    watchQuotas
	// lastWatch is the number of the newest watch.
	lastWatch uint64
	budget    budget
	dropped   uint64
	// swept and visited are when the last sweep was, and the last that visited every series.
	swept, visited time.Duration
	// needsSource is set while a series may be waiting for a source to start.
	needsSource bool
}

// New returns an engine over components, the most preferred first.
func New(opts Options, components ...source.Component) *Engine {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	if opts.Limits == nil {
		opts.Limits = limit.NewReporter(opts.Log)
	}
	if opts.WallClock == nil {
		opts.WallClock = time.Now
	}
	e := &Engine{
		opts:    opts,
		changed: make(chan struct{}, 1),
		ready:   make(chan struct{}),
		stopped: make(chan struct{}),
		clock:   newClock(opts.WallClock),
		series:  map[source.Pair]*series{},
		watches: map[*Watch]struct{}{},
		leases:  map[string]*lease{},
		quotas:  newWatchQuotas(opts.Limits),
		budget:  budget{limit: cmp.Or(opts.HistoryBytes, 64<<20), rings: map[*ring]struct{}{}},
	}
	e.events.limits = opts.Limits
	e.started = e.clock.now()
	var workers []source.Worker
	for rank, c := range components {
		comp := newComponent(c, rank)
		e.components = append(e.components, comp)
		if comp.can.SendEventsTo != nil {
			comp.can.SendEventsTo(e.Notify)
		}
		if comp.can.Worker != nil {
			workers = append(workers, comp.can.Worker)
		}
	}
	e.pause.init(opts, workers)
	return e
}

// Limits returns where the parts around the engine report the limits that they reach.
func (e *Engine) Limits() *limit.Reporter { return e.opts.Limits }

// Components returns what the engine runs, the most preferred first, for making calls.
func (e *Engine) Components() []source.Component {
	components := make([]source.Component, len(e.components))
	for i, comp := range e.components {
		components[i] = comp.Component
	}
	return components
}

// Run runs the sources and samples until ctx ends.
func (e *Engine) Run(ctx context.Context) {
	e.mu.Lock()
	e.ctx = ctx
	e.mu.Unlock()

	// A pause file that is already there must keep workers from ever starting.
	e.pause.poll(ctx)
	e.tasks.Go(func() { e.pause.run(ctx) })
	for _, comp := range e.components {
		if comp.can.Run != nil {
			e.tasks.Go(func() { comp.can.Run(ctx, func() { tick.Wake(e.changed) }) })
		}
	}

	sweep := time.NewTimer(tick.Until(sweepInterval))
	defer sweep.Stop()
	e.refresh()
	for {
		select {
		case <-e.changed:
			e.refresh()
		case <-sweep.C:
			if !closed(e.ready) {
				e.refresh()
			}
			e.sweep()
			sweep.Reset(tick.Until(sweepInterval))
		case <-ctx.Done():
			e.stop()
			return
		}
	}
}

// Ready is closed once the first list of devices is known.
func (e *Engine) Ready() <-chan struct{} { return e.ready }

// WaitReady waits for Ready.
func (e *Engine) WaitReady(ctx context.Context) error {
	if closed(e.ready) {
		return nil
	}
	return e.await(ctx, e.ready)
}

func (e *Engine) await(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	case <-e.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *Engine) stop() {
	e.mu.Lock()
	close(e.stopped)
	e.mu.Unlock()

	done := make(chan struct{})
	go func() {
		e.tasks.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(stopTimeout):
		e.opts.Log.Warn("a source is still blocked; stopping without it")
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
