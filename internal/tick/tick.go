// Package tick puts the daemon's periodic work on one grid of time, so that all
// that is due costs a single wake-up. The grid starts on a whole minute of the
// wall clock: nodes in step then interrupt a job at the same moment, not in turn.
package tick

import (
	"context"
	"iter"
	"time"
)

// origin has a monotonic reading, so a step of the wall clock moves no tick.
var origin = func() time.Time {
	now := time.Now()
	return now.Add(-time.Duration(now.UnixNano()) % time.Minute)
}()

// Last returns the latest multiple of interval that has come.
func Last(interval time.Duration) time.Time {
	now := time.Now()
	return now.Add(-(now.Sub(origin)%interval + interval) % interval)
}

// Until returns the time to the next multiple of interval.
func Until(interval time.Duration) time.Duration {
	return interval - time.Since(Last(interval))
}

// Every yields at once and then at each multiple of interval, until ctx ends. A
// tick that comes while the loop's body runs is skipped.
func Every(ctx context.Context, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		timer := time.NewTimer(interval)
		defer timer.Stop()
		for ctx.Err() == nil && yield(time.Now()) {
			timer.Reset(Until(interval))
			select {
			case <-timer.C:
			case <-ctx.Done():
			}
		}
	}
}

// Wake rouses the loop that reads c, without waiting for it. With room for one in c,
// calls that come while the loop is busy count as one.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
