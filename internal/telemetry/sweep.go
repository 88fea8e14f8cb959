package telemetry

import "time"

const (
	sweepInterval = time.Second
	// visitInterval is how long the memory of history that has aged out may stay taken.
	visitInterval = 10 * time.Second
)

// sweep does what no sample triggers: it ends leases, marks values stale and
// drops history that has aged out.
func (e *Engine) sweep() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.clock.now()
	e.swept = now
	e.clock.followWall()
	e.expireLeases(now)
	if b := &e.budget; b.evicted > b.reported {
		b.reported = b.evicted
		e.Limits().Reached(historyLimit, "the history is full, and has dropped %d samples before their time", b.evicted)
	}
	if e.needsSource || now >= nextTick(e.visited, visitInterval) || e.mayBeStale(now) {
		e.visitAllSeries(now)
	}
}

func (e *Engine) mayBeStale(now time.Duration) bool {
	for _, comp := range e.components {
		for _, q := range comp.queues {
			if now > q.expires {
				return true
			}
		}
	}
	return false
}

// visitAllSeries visits every series, which costs as much as sampling them does.
func (e *Engine) visitAllSeries(now time.Duration) {
	e.visited = now
	e.needsSource = false
	for pair, s := range e.series {
		if s.isStale(now) {
			e.record(s, now, s.staleValue())
		}
		if len(s.links) > 0 && s.queue == nil && s.awaitsSource() {
			e.needsSource = true
			e.requestSource(s)
		}
		s.history.trim(now, s.retentions)
		s.history.compact(&e.budget)
		if len(s.links) == 0 && s.history.count == 0 {
			delete(e.series, pair)
		}
	}
}
