package nvml

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// ringSize has room to spare: an H100's ring holds 120 samples, 20 ms apart.
const ringSize = 1024

// appendPowerRing appends the samples that the driver has taken since the last
// read. Instant power changes only ten times a second, so these show spikes that
// no polling can. It appends nothing at a watch's first read, or where there is
// no ring.
func (s *Source) appendPowerRing(dst []source.Sample, pair source.Pair, u *unit) []source.Sample {
	const totalPower = 0
	now := uint64(time.Now().UnixMicro())
	seen := u.ringSeen
	if seen == 0 || seen > now { // the ring is stamped by the wall clock, which can step back
		u.ringSeen = now
		return dst
	}
	if s.ring == nil {
		s.ring = make([]sample, ringSize)
	}
	var kind uint32
	count := uint32(len(s.ring))
	if s.api.Samples == nil || s.api.Samples(u.handle, totalPower, seen, &kind, &count, &s.ring[0]) != success {
		return dst
	}
	ring := s.ring[:min(int(count), len(s.ring))]
	slices.SortFunc(ring, func(a, b sample) int { return cmp.Compare(a.Microseconds, b.Microseconds) })
	for _, reading := range ring {
		if milliwatts, ok := integer(kind, reading.Bits); ok && milliwatts > 0 && reading.Microseconds > seen {
			dst = append(dst, source.Sample{Pair: pair, Value: source.Int(milliwatts * thousand), Time: time.UnixMicro(int64(reading.Microseconds))})
			u.ringSeen = reading.Microseconds
		}
	}
	return dst
}
