package diag

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	// overtime is what a run may take beyond its load.
	overtime = 3 * time.Minute
	// guardInterval is how often a run looks for a reason to give way.
	guardInterval = 500 * time.Millisecond
)

var (
	errPaused   = errors.New("the daemon is paused")
	errOvertime = fmt.Errorf("the tests did not end within %v of their time", overtime)
)

// test runs the kernels on one vendor's GPUs, and gives each its result.
func (r *Runner) test(ctx context.Context, vendor device.Vendor, subjects []*subject, load time.Duration, thresholds Thresholds) {
	tested, sensors, err := r.runObserved(ctx, vendor, subjects, load)
	if err == nil && len(tested) != len(subjects) {
		err = errors.New("the worker gave no result")
	}
	for i, s := range subjects {
		if err != nil {
			s.result = untested(s.Slot, err.Error())
			continue
		}
		s.take(tested[i])
		sensors.judge(s, thresholds)
	}
}

func (r *Runner) runObserved(ctx context.Context, vendor device.Vendor, subjects []*subject, load time.Duration) ([]source.TestedGPU, *observer, error) {
	request := source.TestRequest{Load: load}
	for _, s := range subjects {
		request.GPUs = append(request.GPUs, s.PCI)
		request.Shared = request.Shared || s.shared
	}
	sensors, err := observe(ctx, r.opts.Engine, request.GPUs)
	if err != nil {
		return nil, nil, err
	}
	defer sensors.end(ctx)

	var guard sync.WaitGroup
	defer guard.Wait()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	guard.Go(func() { stop(r.awaitReasonToStop(running, vendor, subjects, load+overtime)) })
	running = source.WithProgress(running, func(p source.Progress) {
		sensors.setLoaded(p.Step == string(source.LoadTest))
		source.ReportProgress(ctx, p)
	})
	tested, err := runTester(running, r.opts.NewTester(vendor), request, func() { sensors.setLoaded(false) })
	if err != nil && running.Err() != nil {
		err = context.Cause(running)
	}
	return tested, sensors, err
}

// runTester starts a tester, calls it, and returns once it has ended. It calls answered
// as soon as the tests are over, before it waits for that end.
func runTester(ctx context.Context, tester source.Component, request source.TestRequest, answered func()) ([]source.TestedGPU, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer answered()
	changed := make(chan struct{}, 1)
	running.Go(func() {
		tester.Capabilities().Run(ctx, func() { tick.Wake(changed) })
	})
	source.ReportProgress(ctx, source.Progress{Step: source.StartingTests})
	for {
		switch d := tester.Describe(); d.State {
		case source.Ready:
			return source.RunTests.Do(ctx, tester, request)
		case source.Starting:
		default:
			return nil, fmt.Errorf("%s: %s", d.Name, d.Detail)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitReasonToStop returns why a run must give up its GPUs, or nil once ctx ends.
func (r *Runner) awaitReasonToStop(ctx context.Context, vendor device.Vendor, subjects []*subject, limit time.Duration) error {
	deadline := time.After(limit)
	ticker := time.NewTicker(guardInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-deadline:
			return errOvertime
		case <-ctx.Done():
			return nil
		}
		if r.opts.Engine.PauseState().Paused {
			return errPaused
		}
		// The tester is one process on each GPU. It holds nearly all memory, which a job would miss.
		listed, _ := r.listProcesses(ctx, vendor)
		for _, s := range subjects {
			if !s.shared && len(listed[s.PCI]) > 1 {
				return fmt.Errorf("another process began to use %s, so the test gave way", s.PCI)
			}
		}
	}
}

// take makes a result of what the kernels found. The speeds are judged later.
func (s *subject) take(tested source.TestedGPU) {
	s.result = untested(s.Slot, "the worker gave no result")
	s.result.Shared = s.shared
	s.limits.memoryBandwidth = tested.PeakMemoryBandwidth
	s.speeds = map[source.SpeedName]float64{}
	for _, t := range tested.Tests {
		if slices.Contains(source.TestNames, t.Name) {
			*s.result.Test(t.Name) = Test{Name: t.Name, Outcome: t.Outcome, Detail: t.Detail}
			maps.Copy(s.speeds, t.Speeds)
		}
	}
}
