package telemetry

import (
	"time"

	"github.com/rdcd/rdcd/internal/tick"
)

// never is a moment that does not come.
const never = time.Duration(1<<63 - 1)

// clock measures the engine's time: a monotonic duration since the last whole
// second of the daemon's tick before its start. Wall time is derived only on the
// way out, so a stepped clock changes no age.
type clock struct {
	start     time.Time
	wallStart time.Time
	wall      func() time.Time
}

func newClock(wall func() time.Time) clock {
	start := tick.Last(time.Second)
	return clock{start: start, wallStart: wall().Add(-time.Since(start)).Truncate(time.Millisecond), wall: wall}
}

func (c *clock) now() time.Duration { return time.Since(c.start) }

func (c *clock) toWall(at time.Duration) time.Time { return c.wallStart.Add(at) }

func (c *clock) fromWall(t time.Time) time.Duration { return t.Sub(c.wallStart) }

// followWall takes up a step of the wall clock. Smaller differences are left,
// so that a sample keeps its timestamp from one read to the next.
func (c *clock) followWall() {
	const step = 100 * time.Millisecond
	before := c.now()
	wall := c.wall().Round(0)
	if c.now()-before > step/10 {
		return // preempted between the two clocks
	}
	if wall.Sub(c.toWall(before)).Abs() > step {
		c.wallStart = wall.Add(-before).Truncate(time.Millisecond)
	}
}

// nextTick returns the first multiple of interval that is not right after at.
// Sharing multiples makes all that is due wake the process once.
func nextTick(at, interval time.Duration) time.Duration {
	return (at + interval + interval/10).Truncate(interval)
}
