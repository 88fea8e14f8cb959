package telemetry

import (
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// Summary describes the samples of a sliding window, in the field's unit.
type Summary struct {
	Min, Max, Mean float64
	// Samples is zero if there is no summary.
	Samples int
}

// windowSteps is the number of steps in which a window slides.
const windowSteps = 60

// window summarises recent samples in constant memory. Reading it changes
// nothing, so scrapers do not disturb each other.
type window struct {
	step    time.Duration
	buckets [windowSteps + 1]bucket
}

type bucket struct {
	number        int64
	samples       int
	min, max, sum float64
}

func (l *link) summarize(at time.Duration, v source.Value) {
	x, ok := v.Number()
	if !ok || l.watch.spec.Window == 0 || !l.series.field.Windowed {
		return
	}
	if l.window == nil {
		l.window = &window{step: max(l.watch.spec.Window/windowSteps, 1)}
	}
	l.window.add(at, x)
}

func (w *window) add(at time.Duration, x float64) {
	number := int64(max(at, 0) / w.step)
	b := &w.buckets[number%int64(len(w.buckets))]
	if number < b.number {
		return // the window has slid past it
	}
	if b.number != number || b.samples == 0 {
		*b = bucket{number: number, min: x, max: x}
	}
	b.samples++
	b.min = min(b.min, x)
	b.max = max(b.max, x)
	b.sum += x
}

// summary weighs each step alike, so that a burst of fast sampling by another
// client does not pull the mean towards its own few seconds.
func (w *window) summary(now time.Duration) Summary {
	var s Summary
	steps := 0.0
	oldest := int64(now/w.step) - windowSteps
	for i := range w.buckets {
		b := &w.buckets[i]
		if b.samples == 0 || b.number < oldest {
			continue
		}
		if s.Samples == 0 {
			s.Min = b.min
			s.Max = b.max
		}
		s.Min = min(s.Min, b.min)
		s.Max = max(s.Max, b.max)
		s.Samples += b.samples
		s.Mean += b.sum / float64(b.samples)
		steps++
	}
	if steps > 0 {
		s.Mean = min(max(s.Mean/steps, s.Min), s.Max)
	}
	return s
}
