package worker

import "time"

// backoff spaces out the starts of a worker that keeps failing.
type backoff struct {
	first, ceiling, last time.Duration
}

// next returns the wait after the failure of a worker that had served so long.
// A quick success does not reset it: the profiler module starts well even when
// its first read is bound to abort.
func (b *backoff) next(served time.Duration) time.Duration {
	b.resetIfLasted(served)
	b.last = min(max(2*b.last, b.first), b.ceiling)
	return b.last
}

// resetIfLasted forgets earlier failures once a worker has served for long.
func (b *backoff) resetIfLasted(served time.Duration) {
	if served >= b.ceiling {
		b.last = 0
	}
}
