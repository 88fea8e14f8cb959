package worker

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// promptLife outlasts the time between an engine's prompts.
const promptLife = 3 * time.Second

// Prompt says that a field is watched which no running source serves. If this
// one may offer it, that counts as asking for a start, for a few seconds. Prompt
// reports whether a watcher has reason to wait for this source.
func (p *Proxy) Prompt(id field.ID) bool {
	p.mu.Lock()
	mayOffer := slices.Contains(p.known.Fields, id) || len(p.known.Fields) == 0 && slices.Contains(p.spec.Expected, id)
	deferred := p.deferral() != ""
	if mayOffer && !deferred {
		p.askedUntil = time.Now().Add(promptLife)
	}
	p.mu.Unlock()
	if mayOffer && deferred {
		p.update(func() { p.askedUntil = time.Now().Add(promptLife) })
	}
	return mayOffer || !deferred
}

// Wake asks for a start that was put off, or that waits for a library to appear.
func (p *Proxy) Wake() {
	p.update(func() { p.askedUntil, p.wakes = time.Now().Add(promptLife), p.wakes+1 })
}

// asked reports whether anyone wants a worker now. The caller holds the lock.
func (p *Proxy) asked() bool { return len(p.want.watched) > 0 || time.Now().Before(p.askedUntil) }

// deferral says why a worker that would only describe itself is not started, or
// gives nothing. The caller holds the lock.
func (p *Proxy) deferral() string {
	if p.asked() || p.occupied || p.known.State == source.Ready {
		return ""
	}
	return p.gpus.whyDeferred(p.spec.Timings.Still)
}

// holdOff says whether a start would disturb nobody, and after how long. The
// caller holds the lock.
func (p *Proxy) holdOff() (wait time.Duration, allowed bool) {
	if p.spec.Vendor == "" || p.asked() {
		return 0, true
	}
	return p.gpus.untilStill(p.spec.Timings.Still), p.gpus.known && !p.gpus.asleep()
}
