package levelzero

import (
	"math"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	// minSpan, in the counter's microseconds, keeps its coarse steps from
	// showing as spikes: some drivers count whole joules. It is a little under
	// 100 ms so that sampling at that interval gives a new rate each time.
	minSpan = 90_000
	// maxRateAge is how long a rate stands while the counter's clock does not move.
	maxRateAge = 2 * time.Second
)

// rateMeter makes a total that only rises, and a rate, of a counter's readings.
type rateMeter struct {
	total   uint64
	last    uint64
	counted bool

	base   counterReading
	baseAt time.Time // zero until there is a base
	rate   source.Value
}

// rise is how far a 64-bit counter has gone, across its wrap too. A fall is a
// reset, or the wrap of a narrower register whose width Sysman does not tell.
func rise(from, to uint64) (by uint64, fell bool) {
	return to - from, to-from > math.MaxInt64
}

// count takes in a reading and returns the total, to which a fall adds nothing.
func (m *rateMeter) count(reading uint64) uint64 {
	if by, fell := rise(m.last, reading); !fell {
		m.total += by
	} else if m.counted {
		m.reset()
	}
	m.last = reading
	m.counted = true
	return m.total
}

// measure takes in a reading and returns the rate since an earlier one, in counts a microsecond.
func (m *rateMeter) measure(reading counterReading) source.Value {
	m.count(reading.Count)
	span, wentBack := rise(m.base.Time, reading.Time)
	switch {
	case m.baseAt.IsZero() || wentBack:
		m.rate = source.Absent(source.Pending, "a rate needs a second reading")
	case span >= minSpan:
		m.rate = source.Float(float64(reading.Count-m.base.Count) / float64(span))
	case time.Since(m.baseAt) > maxRateAge:
		return source.Absent(source.Stale, "the counter's clock stands still")
	default:
		return m.rate
	}
	m.base = reading
	m.baseAt = time.Now()
	return m.rate
}

// reset makes the next rate start anew.
func (m *rateMeter) reset() { m.baseAt = time.Time{} }
