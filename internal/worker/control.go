package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// requestLifetime is longer than the time between the engine's calls of Request.
const requestLifetime = 3 * time.Second

// Opens implements source.Worker.
func (p *Proxy) Opens() device.Vendor { return p.spec.Vendor }

// Pause ends a worker that holds GPUs, and returns once it is gone.
func (p *Proxy) Pause(ctx context.Context) error {
	if !p.spec.HoldsGPUs {
		return nil
	}
	p.update(func() {
		p.paused = true
		p.probe.requested = false
	})
	for {
		now := p.snapshot()
		if !now.running && now.stuck == nil {
			return nil
		}
		if !now.paused {
			return fmt.Errorf("%s was resumed before it had released its GPUs", p.spec.Name)
		}
		select {
		case <-now.updated:
		case <-now.stuck:
		case <-ctx.Done():
			return fmt.Errorf("the worker of %s still holds its GPUs: %w", p.spec.Name, ctx.Err())
		}
	}
}

// Resume undoes Pause.
func (p *Proxy) Resume() {
	p.update(func() { p.paused = false })
}

// Rescan implements source.Worker.
func (p *Proxy) Rescan(ctx context.Context) error {
	if p.spec.Probe {
		return p.probeNow(ctx)
	}
	p.update(func() {
		p.requestedUntil = time.Now().Add(requestLifetime)
		p.rescans++
		p.hangs.retryNow()
	})
	return nil
}

// Request implements source.Worker. If the source may offer the field, its start
// is not put off for the next few seconds.
func (p *Proxy) Request(id field.ID) bool {
	p.mu.Lock()
	mayOffer := slices.Contains(p.known.Fields, id) || len(p.known.Fields) == 0 && slices.Contains(p.spec.Expected, id)
	deferred := p.whyDeferred() != ""
	if mayOffer {
		p.requestedUntil = time.Now().Add(requestLifetime)
	}
	p.mu.Unlock()
	if mayOffer && deferred {
		p.update(func() {}) // wakes the supervisor
	}
	return mayOffer || !deferred
}

// mayDefer reports whether a start can be put off to spare the GPUs. A source that
// discovers its own GPUs has no other way to learn of them. The caller holds the lock.
func (p *Proxy) mayDefer() bool {
	if p.spec.Probe {
		return !p.probe.requested
	}
	requested := len(p.want.watched) > 0 || time.Now().Before(p.requestedUntil)
	return p.spec.Vendor != "" && !p.spec.Discovers && !requested
}

// whyDeferred says why a worker that would only describe itself is not started,
// or returns "". The caller holds the lock.
func (p *Proxy) whyDeferred() string {
	if !p.mayDefer() || p.running || !p.needsDescription() {
		return ""
	}
	return p.gpus.whyDeferred(p.spec.Timings.Stable)
}

// needsDescription reports whether a worker must run even if nothing is watched.
// The caller holds the lock.
func (p *Proxy) needsDescription() bool {
	if p.spec.Probe {
		return p.probe.outdated || p.probe.requested
	}
	return p.known.State != source.Ready
}

// startDelay says whether a worker should start, and after how long. The caller holds the lock.
func (p *Proxy) startDelay() (delay time.Duration, start bool) {
	disabledForGood := p.known.State == source.Disabled && !p.spec.Probe
	switch {
	case p.paused || disabledForGood || !p.wanted() && !p.needsDescription():
		return 0, false
	case !p.mayDefer():
		return 0, true
	default:
		return p.gpus.untilStable(p.spec.Timings.Stable), p.gpus.known && !p.gpus.anyAsleep()
	}
}

// wanted reports whether a worker should keep running. The caller holds the lock.
func (p *Proxy) wanted() bool { return !p.spec.HoldsGPUs || len(p.want.watched) > 0 }
