package web

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// A chart has one unit of width for each second of its span, as page.html's viewBox says.
	span   = 5 * time.Minute
	height = 100
	// step is the time whose samples make one point.
	step = 2 * time.Second
	// historyPage bounds how long a read of history holds the engine's lock.
	historyPage = 512
)

// measure is one column of charts. Its numbers are in base units.
type measure struct {
	title, class string
	field        field.ID
	// limit, if set, is the field that gives the axis its maximum. Otherwise top does.
	limit  field.ID
	top    float64
	format func(float64) string
}

var measures = []measure{
	{title: "Utilisation", class: "load", field: field.Utilization, top: 1, format: percent},
	{title: "Power", class: "power", field: field.Power, limit: field.PowerCap, top: 10, format: func(v float64) string { return fmt.Sprintf("%.0f W", v) }},
	{title: "Temperature", class: "heat", field: field.Temperature, top: 100, format: func(v float64) string { return fmt.Sprintf("%.0f °C", v) }},
	{title: "Memory", class: "memory", field: field.MemoryUsed, limit: field.MemoryTotal, top: 1 << 30, format: size},
}

// watchedFields has no profiler field: watching one would lock the GPU's profiler.
var watchedFields = []field.ID{field.Utilization, field.Power, field.Temperature, field.MemoryUsed, field.PowerCap, field.MemoryTotal}

func percent(ratio float64) string { return fmt.Sprintf("%.0f %%", 100*ratio) }

func size(bytes float64) string {
	switch {
	case bytes < 1<<30:
		return fmt.Sprintf("%.0f MiB", bytes/(1<<20))
	case bytes < 10<<30:
		return fmt.Sprintf("%.1f GiB", bytes/(1<<30))
	default:
		return fmt.Sprintf("%.0f GiB", bytes/(1<<30))
	}
}

// row is a device's present readings, in the order of watchedFields.
type row []telemetry.Reading

func (r row) of(id field.ID) *telemetry.Reading { return &r[slices.Index(watchedFields, id)] }

func inBaseUnits(r *telemetry.Reading) (float64, bool) {
	v, ok := r.Value.Number()
	return r.Field.Unit.Base(v), ok
}

// point is the mean of the samples in one step.
type point struct {
	at    time.Time
	sum   float64
	count int
}

func (p point) mean() float64 { return p.sum / float64(p.count) }

// trace is a history as runs of points, with a gap between each two.
type trace struct {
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
	t.peak = max(t.peak, v)
	if t.open {
		run := &t.runs[len(t.runs)-1]
		last := &(*run)[len(*run)-1]
		if r.Time.Truncate(step).Equal(last.at.Truncate(step)) {
			last.at = r.Time
			last.sum += v
			last.count++
			return
		}
		if r.Time.Sub(last.at) <= t.maxGap {
			*run = append(*run, point{r.Time, v, 1})
			return
		}
	}
	t.runs = append(t.runs, []point{{r.Time, v, 1}})
	t.open = true
}

// paths gives the SVG paths of the line and of the area under it.
func (t *trace) paths(now time.Time, top float64) (line, area string) {
	x := func(p point) float64 { return math.Round(10*min(span-now.Sub(p.at), span).Seconds()) / 10 }
	var lines, areas strings.Builder
	for _, run := range t.runs {
		var points strings.Builder
		for _, p := range run {
			fmt.Fprintf(&points, "%g,%.0f ", x(p), height*(1-max(p.mean(), 0)/top))
		}
		// The stroke of no length makes a dot of a lone point.
		fmt.Fprintf(&lines, "M%sh0", points.String())
		fmt.Fprintf(&areas, "M%sV%dH%gZ", points.String(), height, x(run[0]))
	}
	return lines.String(), areas.String()
}

// trace reads the kept samples of a reading's pair.
func (p *Page) trace(of *telemetry.Reading, since time.Time) *trace {
	t := &trace{maxGap: 3*p.interval + step}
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

type chart struct {
	Title, Class string
	// Value is empty if there is none now, and Reason and Detail then say why.
	Value, Reason, Detail string
	// Top is the value at the upper edge. The lower one is zero.
	Top, Peak  string
	Line, Area string
}

func (p *Page) chart(m *measure, r row, now time.Time) chart {
	c := chart{Title: m.title, Class: m.class}
	reading := r.of(m.field)
	if v, ok := inBaseUnits(reading); ok {
		c.Value = m.format(v)
	} else {
		c.Reason = reading.Value.Reason().String()
		c.Detail = reading.Value.Text()
	}
	t := p.trace(reading, now.Add(-span))
	if len(t.runs) == 0 {
		return c
	}
	top := m.top
	if m.limit != 0 {
		if limit, ok := inBaseUnits(r.of(m.limit)); ok && limit > 0 {
			top = limit
		}
	}
	top = max(top, t.peak)
	c.Top, c.Peak = m.format(top), m.format(t.peak)
	c.Line, c.Area = t.paths(now, top)
	return c
}
