package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// supervisor starts and stops a proxy's workers. Only Run's goroutine touches it.
//
// It waits until a worker is needed, starts one and takes its description. If
// pairs are watched it replays the watches and lets the worker serve, until it
// fails, goes idle, is paused or the devices change. It then stops the process, and
// starts no other until that one is reaped. After a failure it backs off.
type supervisor struct {
	*Proxy
	timings     Timings
	backoff     backoff
	notBefore   time.Time
	crashed     bool // the next start is a restart
	gpuSetAside bool // the last worker hung on a GPU that the next will avoid
	// The values of the proxy's counters that were last acted on.
	seenTopology, seenRescans uint64
}

// Run supervises workers until ctx ends, and leaves none behind.
func (p *Proxy) Run(ctx context.Context, changed func()) {
	p.update(func() { p.changed = changed })
	defer p.update(func() { p.finished = true })
	t := p.spec.Timings
	s := supervisor{Proxy: p, timings: t, backoff: backoff{first: t.Backoff, ceiling: t.MaxBackoff}, seenTopology: p.snapshot().topology}
	for s.waitForNeed(ctx) {
		s.runWorker(ctx)
	}
}

// waitForNeed waits until a worker should start. It returns false once ctx has ended.
func (s *supervisor) waitForNeed(ctx context.Context) bool {
	for ctx.Err() == nil {
		now := s.snapshot()
		if now.topology != s.seenTopology {
			s.seenTopology = now.topology
			// New devices may be what a failed start was missing.
			if now.state == source.Ready || now.state == source.InitFailed {
				s.notBefore = time.Now().Add(s.timings.Settle)
			}
		}
		if now.rescans != s.seenRescans || now.probe.requested {
			s.seenRescans = now.rescans
			s.notBefore = time.Time{}
		}
		var due <-chan time.Time
		if now.start {
			delay := max(time.Until(s.notBefore), now.delay)
			if delay <= 0 {
				return true
			}
			due = time.After(delay)
		}
		select {
		case <-due:
		case <-now.updated:
		case <-ctx.Done():
		}
	}
	return false
}

// runWorker sees one worker through from its start to its end.
func (s *supervisor) runWorker(ctx context.Context) {
	if s.spec.Slots != nil {
		if err := s.spec.Slots.Acquire(ctx, 1); err != nil {
			return
		}
	}
	stuck := s.runProcess(ctx)
	if s.spec.Slots != nil {
		s.spec.Slots.Release(1)
	}
	// A worker that is stuck on a GPU which is now set aside is not waited for, so that
	// the next one can serve the other GPUs.
	if stuck != nil && !s.gpuSetAside {
		reaped := s.waitReaped(ctx, stuck)
		if !reaped {
			return
		}
	}
	s.update(s.markGone)
}

// markGone records that there is no process. The caller holds the lock.
func (s *supervisor) markGone() {
	s.known.PID = 0
	s.running = false
}

// runProcess returns the process if it was killed and is still there.
func (s *supervisor) runProcess(ctx context.Context) (stuck *process) {
	var initial watchState
	var needed bool
	s.update(func() {
		delay, start := s.startDelay()
		needed = start && delay == 0
		initial = s.wantedState()
		s.seenTopology = s.topology
		s.running = needed
	})
	if !needed {
		return nil
	}
	w, err := s.start(openRequest{Kind: s.spec.Kind, Config: s.spec.Config, Devices: initial.devices})
	if err != nil {
		s.recordStart(announcement{}, fmt.Errorf("could not be started: %w", err))
		return nil
	}
	w.sent.devicesVersion = initial.devicesVersion
	s.update(func() {
		s.known.PID = w.pid
		if s.crashed {
			s.known.Restarts++
		}
	})
	s.crashed = false
	s.gpuSetAside = false

	first, err := s.awaitDescription(ctx, w)
	s.recordIfHang(w, err)
	if err == nil && first.State == source.Ready && s.snapshot().wanted {
		s.serve(ctx, w, first)
		s.update(func() { s.serving = nil })
		return s.stop(w)
	}
	if s.spec.Probe {
		stuck = s.stop(w) // whoever waits for the answer may count on the GPUs being free
		s.recordStart(first, err)
		return stuck
	}
	s.recordStart(first, err)
	return s.stop(w)
}

// stop ends a process, and returns it if it is still there.
func (s *supervisor) stop(w *process) (stuck *process) {
	if !w.stop() {
		return w
	}
	s.update(s.markGone)
	return nil
}

// awaitDescription fails with errStopped if the worker is no longer needed.
func (s *supervisor) awaitDescription(ctx context.Context, w *process) (announcement, error) {
	timeout := time.After(s.timings.Start)
	for now := s.snapshot(); !s.mustStop(ctx, now); now = s.snapshot() {
		select {
		case a := <-w.announcements:
			if a.State != source.Starting {
				return a, nil
			}
		case <-timeout:
			w.endAsHung()
		case <-w.alive.Done():
			return announcement{}, fmt.Errorf("%w while starting", context.Cause(w.alive))
		case <-now.updated:
		case <-ctx.Done():
		}
	}
	return announcement{}, errStopped
}

func (s *supervisor) mustStop(ctx context.Context, now snapshot) bool {
	return now.paused || now.topology != s.seenTopology || ctx.Err() != nil
}

// recordStart records the outcome of a start after which the worker does not serve.
func (s *supervisor) recordStart(a announcement, failure error) {
	switch {
	case errors.Is(failure, errStopped):
	case s.spec.Probe:
		s.recordProbe(a.Description, failure)
	case failure != nil:
		s.recordCrash(failure, 0)
	case a.State != source.Ready:
		s.recordFailure(a, 0)
	default:
		s.update(func() { s.record(a) })
	}
}

// serve lets a ready worker serve until it fails or should stop.
func (s *supervisor) serve(ctx context.Context, w *process, latest announcement) {
	s.update(func() {
		// After a crash the source counts as ready only once it has survived its watches.
		initial := latest
		if s.known.State == source.Restarting {
			initial.State = s.known.State
			initial.Detail = s.known.Detail
		}
		s.record(initial)
	})
	synced := make(chan struct{})
	go s.syncLoop(w, synced)

	began := time.Now()
	var idle <-chan time.Time
	for now := s.snapshot(); !s.mustStop(ctx, now); now = s.snapshot() {
		if now.wanted {
			idle = nil
		} else if idle == nil {
			idle = time.After(s.timings.Linger)
		}
		select {
		case <-synced:
			synced = nil
			s.update(func() {
				s.record(latest)
				if s.topology == s.seenTopology {
					s.serving = w
				}
			})
		case latest = <-w.announcements:
			if latest.State != source.Ready {
				s.recordFailure(latest, time.Since(began))
				return
			}
			if synced == nil {
				s.update(func() { s.record(latest) })
			}
		case <-w.alive.Done():
			s.recordIfHang(w, context.Cause(w.alive))
			s.recordCrash(context.Cause(w.alive), time.Since(began))
			return
		case <-idle:
			s.backoff.resetIfLasted(time.Since(began))
			return
		case <-now.updated:
		case <-ctx.Done():
		}
	}
	s.backoff.resetIfLasted(time.Since(began))
}

// recordFailure records that the source cannot serve, and sets the time of the next try.
func (s *supervisor) recordFailure(a announcement, served time.Duration) {
	wait := s.timings.Recheck
	if a.State != source.NotInstalled {
		wait = s.backoff.next(served)
	}
	s.notBefore = time.Now().Add(wait)
	s.update(func() {
		s.record(a)
		s.serving = nil
	})
}

func (s *supervisor) recordCrash(cause error, served time.Duration) {
	s.crashed = true
	s.recordFailure(announcement{Description: source.Description{State: source.Restarting, Detail: failureDetail(cause)}}, served)
}

// recordIfHang passes a hang on to the tracker, which may set a GPU aside.
func (s *supervisor) recordIfHang(w *process, cause error) {
	hang, ok := errors.AsType[*hangError](cause)
	if !ok || s.spec.Probe {
		return
	}
	s.update(func() {
		s.gpuSetAside = s.hangs.recordHang(hang.gpu, w.reaped, s.gpus.devices)
		s.want.devicesVersion++
	})
	if s.gpuSetAside {
		s.backoff.last = 0 // the other GPUs should not wait
	}
}

var errStuck = errors.New("was killed but is still in the kernel; no other starts until it has gone")

// waitReaped keeps workers from piling up behind one that SIGKILL has not ended,
// as happens during a GPU reset. It returns false if ctx ends first.
func (s *supervisor) waitReaped(ctx context.Context, w *process) bool {
	// Closing a GPU runtime can take seconds even when all is well.
	timeout := time.After(s.timings.Call)
	for {
		select {
		case <-w.reaped:
			return true
		case <-ctx.Done():
			return false
		case <-timeout:
			if !s.spec.Probe && s.snapshot().state != source.Disabled {
				s.recordCrash(errStuck, 0)
			}
		}
	}
}
