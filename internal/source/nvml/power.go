package nvml

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	// ringSize has room to spare: an H100's ring holds 120 samples, 20 ms apart.
	ringSize = 1024
	// Reading the ring costs as much as ten readings of instant power, which changes
	// every instantPeriod. Reads that far apart therefore take instant power, and
	// the ring only every ringPeriod. Both allow for a tick that comes early.
	instantPeriod = 90 * time.Millisecond
	ringPeriod    = 950 * time.Millisecond
)

// powerReads is when a device's power was read, by the wall clock, which stamps the ring.
type powerReads struct {
	asked, instant, ring time.Time
	// seen is the time of the newest sample taken from the ring.
	seen time.Time
}

// appendPowerRing appends the samples that the driver has taken since the ring
// was last read, which show spikes that no polling can. Unless one of them is
// newer than all that was given before, instant power is needed too.
func (s *Source) appendPowerRing(dst []source.Sample, pair source.Pair, dev *nvmlDevice) (_ []source.Sample, enough bool) {
	p := &dev.power
	now := time.Now().Round(0)
	if p.asked.IsZero() || p.asked.After(now) { // a new watch, or a clock that stepped back
		p.ring = now
		p.seen = now
	} else if now.Sub(p.asked) < instantPeriod || now.Sub(p.ring) >= ringPeriod {
		p.ring = now
		for _, sample := range s.readRing(pair, dev) {
			sample.Late = !sample.Time.After(p.instant)
			dst = append(dst, sample)
			p.seen = sample.Time
			enough = !sample.Late
		}
	}
	p.asked = now
	if !enough {
		p.instant = now
	}
	return dst, enough
}

// readRing returns the new samples, oldest first, until its next call.
func (s *Source) readRing(pair source.Pair, dev *nvmlDevice) []source.Sample {
	const totalPower = 0
	if s.ring == nil {
		s.ring = make([]sample, ringSize)
	}
	var kind uint32
	count := uint32(len(s.ring))
	seen := uint64(dev.power.seen.UnixMicro())
	if s.api.Samples == nil || s.api.Samples(dev.handle, totalPower, seen, &kind, &count, &s.ring[0]) != success {
		return nil
	}
	ring := s.ring[:min(int(count), len(s.ring))]
	slices.SortFunc(ring, func(a, b sample) int { return cmp.Compare(a.Microseconds, b.Microseconds) })
	s.newSamples = s.newSamples[:0]
	for _, reading := range ring {
		if milliwatts, ok := integer(kind, reading.Bits); ok && milliwatts > 0 && reading.Microseconds > seen {
			s.newSamples = append(s.newSamples, source.Sample{Pair: pair, Value: source.Int(milliwatts * thousand), Time: time.UnixMicro(int64(reading.Microseconds))})
		}
	}
	return s.newSamples
}
