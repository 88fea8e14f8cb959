package telemetry

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// retention is how much history one watch asks for. A count of zero keeps nothing.
type retention struct {
	age   time.Duration
	count int
}

func newRetention(age time.Duration, count int) retention {
	if age == 0 && count == 0 {
		return retention{}
	}
	return retention{cmp.Or(age, MaxKeepAge), cmp.Or(count, math.MaxInt)}
}

// cell is a kept sample in 12 bytes. Its stamp holds the kind of value under 30
// bits of milliseconds, which wrap after 12 days: longer than MaxKeepAge.
type cell struct {
	stamp, low, high uint32
}

const (
	cellBytes = 12
	textBytes = 16 + maxText
	kindBits  = 2
)

// ring is the history of one series, oldest first.
type ring struct {
	cells       []cell
	text        bool
	texts       []string // beside cells, if text
	head, count int
	newest      time.Duration
}

func stampOf(at time.Duration) uint32 { return uint32(at/time.Millisecond) << kindBits }

func (r *ring) index(i int) int { return (r.head + i) % len(r.cells) }

func (r *ring) time(i int) time.Duration {
	age := stampOf(r.newest) - r.cells[r.index(i)].stamp>>kindBits<<kindBits
	return r.newest - time.Duration(age>>kindBits)*time.Millisecond
}

func (r *ring) value(i int) source.Value {
	c := r.cells[r.index(i)]
	text := ""
	if r.text {
		text = r.texts[r.index(i)]
	}
	return source.FromParts(source.Kind(c.stamp&(1<<kindBits-1)), uint64(c.high)<<32|uint64(c.low), text)
}

// search returns the position of the first sample at or after a time.
func (r *ring) search(since time.Duration) int {
	return sort.Search(r.count, func(i int) bool { return r.time(i) >= since })
}

func (r *ring) add(at time.Duration, v source.Value, keep []retention, b *budget) {
	r.trimFor(1, at, keep)
	if r.count == len(r.cells) && !b.grow(r) {
		b.evicted++
		if r.count == 0 {
			return
		}
		r.drop(1)
	}
	kind, bits, text := v.Parts()
	i := r.index(r.count)
	r.cells[i] = cell{stampOf(at) | uint32(kind), uint32(bits), uint32(bits >> 32)}
	if r.text && v.Present() {
		r.texts[i] = text
	} else if r.text {
		r.texts[i] = ""
	}
	r.count++
	r.newest = at
}

// trim drops the samples that no retention wants.
func (r *ring) trim(now time.Duration, keep []retention) { r.trimFor(0, now, keep) }

// trimFor trims as if the coming samples were already there.
func (r *ring) trimFor(coming int, now time.Duration, keep []retention) {
	for r.count > 0 {
		age := now - r.time(0)
		count := r.count + coming
		if slices.ContainsFunc(keep, func(k retention) bool { return age <= k.age && count <= k.count }) {
			return
		}
		r.drop(1)
	}
}

func (r *ring) drop(n int) {
	r.head = r.index(n)
	r.count -= n
}

// compact gives back the memory of a ring that has mostly emptied.
func (r *ring) compact(b *budget) {
	if size := len(r.cells); size > 0 && (r.count == 0 || r.count+minGrowth < size/2) {
		b.resize(r, r.count)
	}
}

func (r *ring) bytesPerCell() int64 {
	if r.text {
		return cellBytes + textBytes
	}
	return cellBytes
}

// resize keeps the newest samples that fit, and returns how many did not.
func (r *ring) resize(size int) (lost int) {
	lost = max(0, r.count-size)
	if lost > 0 {
		r.drop(lost)
	}
	r.cells = unwrap(r.cells, r.head, r.count, size)
	if r.text {
		r.texts = unwrap(r.texts, r.head, r.count, size)
	}
	r.head = 0
	return lost
}

// unwrap copies count items of a ring to the start of a new one.
func unwrap[T cell | string | entry](ring []T, head, count, size int) []T {
	fresh := make([]T, size)
	n := copy(fresh[:count], ring[head:])
	copy(fresh[n:count], ring)
	return fresh
}
