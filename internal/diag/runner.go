package diag

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// Options are a runner's dependencies and settings.
type Options struct {
	Engine    *telemetry.Engine
	Store     *state.Store
	Workloads func() []workload.Use
	// NewTester returns a component that answers source.RunTests for a vendor's GPUs
	// once it runs, or nil if there is none. Its end frees the GPUs.
	NewTester  func(device.Vendor) source.Component
	Thresholds Thresholds
	Log        *zap.Logger
}

// Runner runs tests, and keeps their results. Runs on different GPUs may overlap. Its
// methods are safe for concurrent use.
type Runner struct {
	opts Options
	// writing orders the writes to the store.
	writing sync.Mutex

	mu      sync.Mutex
	records map[device.Address]record
	// running has, for each GPU under test, a channel that is closed once it is free.
	running map[device.Address]chan struct{}
}

// New returns a runner that knows the saved results.
func New(opts Options) *Runner {
	r := &Runner{opts: opts, running: map[device.Address]chan struct{}{}}
	var err error
	if r.records, err = loadRecords(opts.Store); err != nil {
		opts.Log.Error("some stored test results cannot be read", zap.Error(err))
	}
	return r
}

// Run tests GPUs, and returns a result for each in the order of the request. It passes
// the workers' progress on to ctx. A run that ctx ends has no results.
func (r *Runner) Run(ctx context.Context, request Request) ([]Result, error) {
	thresholds, err := r.opts.Thresholds.With(request.Thresholds)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", telemetry.ErrInvalid, err)
	}
	request.Load = cmp.Or(request.Load, QuickLoad)
	if request.Load < 0 || request.Load > maxLoad {
		return nil, fmt.Errorf("%w: the duration is %v; the longest is %v", telemetry.ErrInvalid, request.Load, maxLoad)
	}
	all, byVendor := r.admit(ctx, request)
	var workers sync.WaitGroup
	for vendor, subjects := range byVendor {
		workers.Go(func() { r.test(ctx, vendor, subjects, request.Load, thresholds) })
	}
	workers.Wait()
	defer r.release(all)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.conclude(all, thresholds, request.ForgetSpeeds)
	results := make([]Result, len(all))
	for i, s := range all {
		results[i] = *s.result
	}
	return results, nil
}

// subject is one GPU of a run.
type subject struct {
	device.Slot
	// freed is nil if the GPU was refused.
	freed  chan struct{}
	shared bool
	result *Result
	speeds map[source.SpeedName]float64
	limits deviceLimits
}

// admit refuses the GPUs that may not be tested, and claims the others.
func (r *Runner) admit(ctx context.Context, request Request) (all []*subject, byVendor map[device.Vendor][]*subject) {
	byVendor = map[device.Vendor][]*subject{}
	for _, gpu := range request.GPUs {
		s := &subject{Slot: gpu}
		all = append(all, s)
		if reason := r.claim(s, request); reason != "" {
			s.result = untested(gpu, reason)
		}
	}
	claimed := slices.DeleteFunc(slices.Clone(all), func(s *subject) bool { return s.result != nil })
	for s, why := range r.awaitFree(ctx, claimed, request.Force) {
		s.shared = true
		if !request.Force {
			s.result = untested(s.Slot, why+"; --force tests it anyway, and may disturb them")
			r.release([]*subject{s})
		}
	}
	for _, s := range claimed {
		if s.result == nil {
			byVendor[s.Vendor] = append(byVendor[s.Vendor], s)
		}
	}
	return all, byVendor
}

// claim marks a GPU as under test, or says why it cannot be.
func (r *Runner) claim(s *subject, request Request) (refusal string) {
	switch {
	case s.Lost:
		return "it is gone"
	case s.Partitioned:
		return "it is partitioned, and only a whole GPU can be tested"
	case r.opts.NewTester(s.Vendor) == nil:
		return fmt.Sprintf("not supported: there are no test kernels for %s GPUs", s.Vendor)
	case r.opts.Engine.PauseState().Paused:
		return errPaused.Error()
	case !request.Named && !request.Force && r.isAllocated(s.PCI):
		return "a job or pod holds it; if that has no process on it, name it in `rdcd diag --gpus`"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running[s.PCI] != nil {
		return "another test is running on it"
	}
	s.freed = make(chan struct{})
	r.running[s.PCI] = s.freed
	return ""
}

func (r *Runner) isAllocated(gpu device.Address) bool {
	return slices.ContainsFunc(r.opts.Workloads(), func(u workload.Use) bool { return u.Device.PCI == gpu && u.Allocated })
}

func (r *Runner) release(subjects []*subject) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range subjects {
		if s.freed != nil {
			delete(r.running, s.PCI)
			close(s.freed)
			s.freed = nil
		}
	}
}

// UnderTest reports whether a test is running on a GPU.
func (r *Runner) UnderTest(gpu device.Address) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running[gpu] != nil
}

// AwaitIdle returns once the tests that are running have freed their GPUs, as they do in a pause.
func (r *Runner) AwaitIdle(ctx context.Context) error {
	r.mu.Lock()
	running := maps.Clone(r.running)
	r.mu.Unlock()
	for gpu, freed := range running {
		select {
		case <-freed:
		case <-ctx.Done():
			return fmt.Errorf("a test still holds %s: %w", gpu, ctx.Err())
		}
	}
	return nil
}
