package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// supervisor decides when a worker runs. Only Run's goroutine touches it.
type supervisor struct {
	*Proxy
	timings   Timings
	backoff   backoff
	notBefore time.Time
	crashed   bool   // the next start is a restart
	seen      uint64 // the topology that was last acted on
	woken     uint64 // likewise for calls of Wake
}

// Run supervises workers until ctx ends, and leaves none behind.
func (p *Proxy) Run(ctx context.Context, changed func()) {
	p.update(func() { p.changed = changed })
	defer p.update(func() { p.finished = true })
	t := p.spec.Timings
	s := supervisor{Proxy: p, timings: t, backoff: backoff{first: t.Backoff, ceiling: t.MaxBackoff}, seen: p.look().topology}
	for s.awaitNeed(ctx) {
		s.runOnce(ctx)
	}
}

// awaitNeed waits until a worker should start, or reports that ctx has ended.
func (s *supervisor) awaitNeed(ctx context.Context) bool {
	for ctx.Err() == nil {
		now := s.look()
		if now.topology != s.seen {
			s.seen = now.topology
			// New devices may be what a failed start was missing.
			if now.state == source.Ready || now.state == source.InitFailed {
				s.notBefore = time.Now().Add(s.timings.Settle)
			}
		}
		if now.wakes != s.woken {
			s.woken, s.notBefore = now.wakes, time.Time{}
		}
		var due <-chan time.Time
		if now.allowed && !now.paused && now.state != source.Disabled && (now.wanted || now.state != source.Ready) {
			due = time.After(max(time.Until(s.notBefore), now.holdOff))
		}
		select {
		case <-due:
			// The request for a start may have lapsed during a long wait.
			if now = s.look(); now.allowed && now.holdOff == 0 {
				return ctx.Err() == nil
			}
		case <-now.news:
		case <-ctx.Done():
		}
	}
	return false
}

// runOnce sees one worker through from its start to its end.
func (s *supervisor) runOnce(ctx context.Context) {
	var start demand
	var paused bool
	s.update(func() {
		start, s.seen, paused = s.want, s.topology, s.paused
		s.occupied = !paused
	})
	if paused {
		return
	}
	w, err := startProcess(s.spec, s.output, s.notify)
	if err != nil {
		s.failed(fmt.Errorf("could not be started: %w", err), 0)
		s.update(func() { s.occupied = false })
		return
	}
	s.update(func() {
		s.known.PID = w.pid()
		if s.crashed {
			s.known.Restarts++
		}
	})
	s.crashed = false
	w.told.devicesVersion = start.devicesVersion
	go w.open(opening{Kind: s.spec.Kind, Config: s.spec.Config, Devices: start.devices})

	if d, ok := s.awaitDescription(ctx, w); ok {
		s.attend(ctx, w, d)
	}
	s.update(func() { s.serving = nil })
	if !w.stop() && !s.outwait(ctx, w) {
		return
	}
	s.update(func() { s.known.PID, s.occupied = 0, false })
}

// awaitDescription reports whether the worker became ready.
func (s *supervisor) awaitDescription(ctx context.Context, w *process) (source.Description, bool) {
	late := time.After(s.timings.Start)
	for now := s.look(); !now.paused && ctx.Err() == nil; now = s.look() {
		select {
		case d := <-w.descriptions:
			if d.State == source.Ready {
				return d, true
			}
			if d.State != source.Starting {
				s.refused(d, 0)
				return d, false
			}
		case <-late:
			w.end(fmt.Errorf("hung: no answer in %v", s.timings.Start))
		case <-w.life.Done():
			s.failed(fmt.Errorf("%w while starting", context.Cause(w.life)), 0)
			return source.Description{}, false
		case <-now.news:
		case <-ctx.Done():
		}
	}
	return source.Description{}, false
}

// attend lets a ready worker serve until it fails or should stop.
func (s *supervisor) attend(ctx context.Context, w *process, d source.Description) {
	if !s.look().wanted {
		s.update(func() { s.learn(d) }) // it was started only for this
		return
	}
	// After a failure the source is ready only once it has survived its watches.
	s.update(func() {
		if s.learnOffer(d); s.known.State != source.Restarting {
			s.learn(d)
		}
	})
	replayed := make(chan struct{})
	go s.keepTold(w, replayed)

	began := time.Now()
	var idle <-chan time.Time
	for now := s.look(); !now.paused && now.topology == s.seen && ctx.Err() == nil; now = s.look() {
		if now.wanted {
			idle = nil
		} else if idle == nil {
			idle = time.After(s.timings.Linger)
		}
		select {
		case <-replayed:
			replayed = nil
			s.update(func() {
				if s.learn(d); s.topology == s.seen {
					s.serving = w
				}
			})
		case d = <-w.descriptions:
			if d.State != source.Ready {
				s.refused(d, time.Since(began))
				return
			}
			if replayed == nil {
				s.update(func() { s.learn(d) })
			}
		case <-w.life.Done():
			s.failed(context.Cause(w.life), time.Since(began))
			return
		case <-idle:
			s.retire(began)
			return
		case <-now.news:
		case <-ctx.Done():
		}
	}
	s.retire(began)
}

// retire forgets earlier failures once a worker has had a long, sound life.
func (s *supervisor) retire(began time.Time) {
	if time.Since(began) >= s.backoff.ceiling {
		s.backoff.last = 0
	}
}

// keepTold passes on watches and devices as they change, so that they do not
// wait for a read. It closes replayed when the worker first knows them all.
func (p *Proxy) keepTold(w *process, replayed chan<- struct{}) {
	for {
		news := p.look().news
		if w.takeTurn(w.life) != nil {
			return
		}
		err := p.catchUp(w.life, w.conn)
		w.endTurn()
		if err != nil {
			return
		}
		if replayed != nil {
			close(replayed)
			replayed = nil
		}
		select {
		case <-news:
		case <-w.life.Done():
			return
		}
	}
}

// refused records a worker's own word that it cannot serve.
func (s *supervisor) refused(d source.Description, served time.Duration) {
	wait := s.timings.Recheck
	if d.State != source.NotInstalled {
		wait = s.backoff.next(served)
	}
	s.notBefore = time.Now().Add(wait)
	s.update(func() { s.learn(d); s.serving = nil })
}

func (s *supervisor) failed(cause error, served time.Duration) {
	s.crashed = true
	s.refused(source.Description{State: source.Restarting, Detail: failureDetail(cause)}, served)
}

var errStuck = errors.New("was killed but is still in the kernel; no other starts until it has gone")

// outwait keeps workers from piling up behind one that SIGKILL has not ended,
// as happens during a GPU reset. It reports whether that one went before ctx did.
func (s *supervisor) outwait(ctx context.Context, w *process) bool {
	// Closing a GPU runtime takes seconds at the best of times.
	late := time.After(s.timings.Call)
	for {
		select {
		case <-w.reaped:
			return true
		case <-ctx.Done():
			return false
		case <-late:
			if s.look().state != source.Disabled {
				s.failed(errStuck, 0)
			}
		}
	}
}
