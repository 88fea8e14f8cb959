package amdgpu

import (
	"math/bits"
	"time"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

const (
	wrap32 = 1 << 32
	// wrapSlack is the largest step that counts as a wrap even if no time has passed.
	wrapSlack = 1 << 24
	// tickRate is twice the firmware's nominal ticks in a second.
	tickRate = 2000
)

// wideCounter extends a 32-bit counter to 64 bits.
type wideCounter struct {
	raw, base int64
	at        time.Time
}

// widen returns a 32-bit counter as 64 bits. A decrease is a wrap if the counter
// could have got that far at rate counts a second, and otherwise a restart from 0.
func (r *reader) widen(m gpumetrics.Member, raw int64, rate float64) int64 {
	w := r.counts[m]
	now := r.tree.Now()
	if raw < w.raw {
		w.base += wrap32
		if w.raw >= wrap32 || float64(raw+wrap32-w.raw) > wrapSlack+rate*now.Sub(w.at).Seconds() {
			w.base = 0
		}
	}
	r.counts[m] = wideCounter{raw: raw, base: w.base, at: now}
	return w.base + raw
}

// count reads a counter that rises by at most rate in a second. The width that the table
// declares is no guide: Linux 7.3 puts the firmware's 32 bits into 64.
func count(m gpumetrics.Member, rate float64) reading {
	read := element(m, 0, anyCount)
	return func(r *reader) source.Value {
		v := read(r)
		if v.Present() {
			return source.Int(r.widen(m, v.Int(), rate))
		}
		return v
	}
}

// energyMeter says that one count of the accumulator is microjoules/counts µJ.
type energyMeter struct {
	microjoules, counts uint64
	wraps               bool // at 32 bits, whatever the member's width
}

var energyMeters = map[family]energyMeter{
	mi100: {1e6, 1, true},
	rdna2: {1e3, 1, true},
	mi200: {1e6, 1 << 16, false},
	mi300: {1e6, 1 << 16, false},
}

// highestWatts is more than any chip with a 32-bit accumulator draws.
const highestWatts = 1000

func energy(r *reader) source.Value {
	t := r.metrics()
	chip := r.info.family
	if t.hasDies() {
		chip = mi300
	}
	meter, known := energyMeters[chip]
	raw, ok := t.Array(gpumetrics.Energy).At(0)
	switch {
	case !ok || raw <= 0 || meter.wraps && raw >= wrap32-1:
		return t.absence
	case !known:
		return source.Absent(source.Unsupported, "the unit of this chip's energy counter is not known")
	case meter.wraps:
		raw = r.widen(gpumetrics.Energy, raw, highestWatts*1e6/float64(meter.microjoules))
	}
	high, low := bits.Mul64(uint64(raw), meter.microjoules)
	if 2*high+low>>63 >= meter.counts { // the quotient would not fit in 63 bits
		return source.Absent(source.Invalid, "the energy counter is out of range")
	}
	microjoules, _ := bits.Div64(high, low, meter.counts)
	clock, _ := t.Array(gpumetrics.SystemClock).At(0)
	r.energy.update(int64(microjoules), time.Duration(clock), tableWatts(r))
	if r.energy.stuck {
		return source.Absent(source.Invalid, "the energy counter does not keep up with the power drawn")
	}
	return source.Int(int64(microjoules))
}

// energyCheck detects an accumulator that does not advance while power is drawn.
type energyCheck struct {
	since       time.Duration // on the table's own clock
	microjoules int64
	lowestWatts float64
	stuck       bool
}

// update takes a reading. After each window it compares the energy that was counted
// with what the lowest power in that window would have used.
func (c *energyCheck) update(microjoules int64, clock time.Duration, power source.Value) {
	const window, leastShare = 5 * time.Second, 0.02
	watts, _ := power.Number()
	c.lowestWatts = min(c.lowestWatts, watts)
	elapsed := clock - c.since
	joules := float64(microjoules-c.microjoules) / 1e6
	switch {
	case c.since == 0 || elapsed < 0 || joules < 0:
	case elapsed < window:
		return
	default:
		c.stuck = joules < leastShare*c.lowestWatts*elapsed.Seconds()
	}
	c.since = clock
	c.microjoules = microjoules
	c.lowestWatts = watts
}

// shareKey keeps each field's earlier sample apart, since each has its own interval.
type shareKey struct {
	pair   source.Pair
	member gpumetrics.Member
}

type shareState struct {
	sum, ticks int64
	engines    int
	at         time.Time
	value      source.Value
}

// shareLifetime is how long a share is repeated while the firmware's tick count does not advance.
const shareLifetime = time.Second

var needsTwoSamples = source.Absent(source.Pending, "a share needs two samples with firmware ticks between them")

// share gives the percentage of the ticks since the previous sample that a
// residency counted, as the mean of its elements.
func share(m gpumetrics.Member) reading {
	return func(r *reader) source.Value {
		values := r.engines(m, anyCount)
		ticks, ok := r.table.Array(gpumetrics.Ticks).At(0)
		if !ok || len(values) == 0 {
			return r.table.absence
		}
		key := shareKey{r.pair, m}
		was, seen := r.shares[key]
		now := shareState{sum: sum(values), ticks: ticks, engines: len(values), at: r.tree.Now(), value: needsTwoSamples}
		switch {
		case seen && ticks == was.ticks && now.at.Sub(was.at) < shareLifetime:
			return was.value
		case seen && ticks == was.ticks:
			return source.Absent(source.Stale, "the firmware's tick count does not advance")
		case seen && now.engines == was.engines:
			now.value = r.shareBetween(was, now)
		}
		r.shares[key] = now
		return now.value
	}
}

func (r *reader) shareBetween(was, now shareState) source.Value {
	ticks := rise(was.ticks, now.ticks)
	counted := rise(was.sum, now.sum)
	if ticks <= 0 || counted < 0 || now.ticks < was.ticks && float64(ticks) > wrapSlack+tickRate*now.at.Sub(was.at).Seconds() {
		return needsTwoSamples // the counters restarted
	}
	part := 100 * float64(counted) / float64(now.engines) / float64(ticks)
	activity, _ := r.table.Array(gpumetrics.GfxActivity).At(0)
	switch {
	case counted/int64(now.engines) > ticks+ticks/20+1:
		return source.Absent(source.Invalid, "the residency rose faster than the firmware's ticks")
	case part > 99 && activity == 0 && r.table.Revision() == gpumetrics.Revision{Format: 1, Content: 6}:
		return source.Absent(source.Invalid, "this firmware counts an idle GPU as throttled")
	default:
		return source.Float(min(part, 100))
	}
}

func rise(from, to int64) int64 {
	if to < from && from < wrap32 {
		return to + wrap32 - from
	}
	return to - from
}
