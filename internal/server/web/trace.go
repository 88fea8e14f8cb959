package web

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// point is the mean of the samples in one step.
type point struct {
	at    time.Time
	sum   float64
	count int
}

func (p point) mean() float64 { return p.sum / float64(p.count) }

// trace is a history as runs of points, with a gap between each two.
type trace struct {
	// step is the time whose samples make one point. With zero, each sample is a point.
	step time.Duration
	// maxGap is the longest time between two points that are joined by a line.
	maxGap time.Duration
	runs   [][]point
	open   bool
	peak   float64
}

func (t *trace) add(r *telemetry.Reading) {
	v, present := inBaseUnits(r)
	if !present {
		t.open = false
		return
	}
	t.addValue(r.Time, v)
}

func (t *trace) addValue(at time.Time, v float64) {
	t.peak = max(t.peak, v)
	if t.open {
		run := &t.runs[len(t.runs)-1]
		last := &(*run)[len(*run)-1]
		if at.Truncate(t.step).Equal(last.at.Truncate(t.step)) {
			last.at = at
			last.sum += v
			last.count++
			return
		}
		if at.Sub(last.at) <= t.maxGap {
			*run = append(*run, point{at, v, 1})
			return
		}
	}
	t.runs = append(t.runs, []point{{at, v, 1}})
	t.open = true
}

// mean is that of all the points. The trace must have one.
func (t *trace) mean() float64 {
	var all point
	for _, p := range slices.Concat(t.runs...) {
		all.sum += p.sum
		all.count += p.count
	}
	return all.mean()
}

// trace reads the kept samples of a reading's pair.
func (p *Page) trace(of *telemetry.Reading, since time.Time) *trace {
	t := &trace{step: step, maxGap: 3*p.interval + step}
	for more := true; more; {
		var readings []telemetry.Reading
		// The only error is an unknown field.
		readings, more, _ = p.opts.Engine.History(source.Pair{Device: of.Device.Key, Field: of.Field.ID}, since, historyPage)
		for i := range readings {
			t.add(&readings[i])
			since = readings[i].Time.Add(time.Millisecond)
		}
	}
	return t
}
