package levelzero

import (
	"math"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	// shortestSpan, in the counter's microseconds, keeps its coarse steps from
	// showing as spikes: some drivers count whole joules. It is a little under
	// 100 ms so that sampling at that interval gives a new rate each time.
	shortestSpan = 90_000
	// longestHold is how long a rate stands while the counter's clock does not move.
	longestHold = 2 * time.Second
)

// meter makes a total that only rises, and a rate, of a counter's readings.
type meter struct {
	total   uint64
	last    uint64
	counted bool

	base  tally
	based time.Time // zero until there is a base
	rate  source.Value
}

// rise is how far a 64-bit counter has gone, across its wrap too. A fall is a
// reset, or the wrap of a narrower register whose width Sysman does not tell.
func rise(from, to uint64) (by uint64, fell bool) {
	return to - from, to-from > math.MaxInt64
}

// count takes in a reading and returns the total, to which a fall adds nothing.
func (m *meter) count(reading uint64) uint64 {
	if by, fell := rise(m.last, reading); !fell {
		m.total += by
	} else if m.counted {
		m.forget()
	}
	m.last, m.counted = reading, true
	return m.total
}

// measure takes in a reading and returns the rate since an earlier one, in counts a microsecond.
func (m *meter) measure(reading tally) source.Value {
	m.count(reading.Count)
	span, wentBack := rise(m.base.Time, reading.Time)
	switch {
	case m.based.IsZero() || wentBack:
		m.rate = source.Absent(source.Pending, "a rate needs a second reading")
	case span >= shortestSpan:
		m.rate = source.Float(float64(reading.Count-m.base.Count) / float64(span))
	case time.Since(m.based) > longestHold:
		return source.Absent(source.Stale, "the counter's clock stands still")
	default:
		return m.rate
	}
	m.base, m.based = reading, time.Now()
	return m.rate
}

// forget makes the next rate start anew.
func (m *meter) forget() { m.based = time.Time{} }
