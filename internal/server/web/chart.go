package web

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// span is the time that the node's charts show.
	span = 5 * time.Minute
	// width and height are those of page.html's viewBox.
	width  = 300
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
	// The scale reaches top at least, and the value of the field limit if that is set.
	limit  field.ID
	top    float64
	format func(float64) string
}

var measures = []measure{
	{title: "Utilisation", class: "load", field: field.Utilization, top: 1, format: percent},
	{title: "Power", class: "power", field: field.Power, limit: field.PowerCap, top: 10, format: watts},
	{title: "Temperature", class: "heat", field: field.Temperature, top: 100, format: celsius},
	{title: "Memory", class: "memory", field: field.MemoryUsed, limit: field.MemoryTotal, top: 1 << 30, format: size},
}

// watchedFields has no profiler field: watching one would lock the GPU's profiler.
var watchedFields = []field.ID{field.Utilization, field.Power, field.Temperature, field.MemoryUsed, field.PowerCap, field.MemoryTotal}

func percent(ratio float64) string { return fmt.Sprintf("%.0f %%", 100*ratio) }

func watts(v float64) string { return fmt.Sprintf("%.0f W", v) }

func celsius(v float64) string { return fmt.Sprintf("%.0f °C", v) }

func megahertz(hertz float64) string { return fmt.Sprintf("%.0f MHz", hertz/1e6) }

func count(v float64) string { return fmt.Sprintf("%.0f", v) }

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

// timeAxis is the time that all the charts of one page show. The script's cursor moves along it.
type timeAxis struct {
	End time.Time
	// Step is the time between two points.
	Span, Step time.Duration
}

// x gives a time's place in a chart.
func (a timeAxis) x(at time.Time) float64 {
	share := 1 - a.End.Sub(at).Seconds()/a.Span.Seconds()
	return math.Round(10*width*min(max(share, 0), 1)) / 10
}

// Ticks gives the labels of the axis's start, middle and end.
func (a timeAxis) Ticks() (labels []string) {
	layout := time.TimeOnly
	if a.Span > 12*time.Hour {
		layout = "Jan 2 15:04"
	}
	for _, before := range []time.Duration{a.Span, a.Span / 2, 0} {
		labels = append(labels, a.End.Add(-before).UTC().Format(layout))
	}
	return labels
}

// mark is a fault, an event or the daemon's start, drawn as an upright line.
type mark struct {
	X           float64
	Class, Text string
}

// addMark leaves out what lies before the axis.
func (a timeAxis) addMark(marks []mark, at time.Time, class, text string) []mark {
	if a.End.Sub(at) > a.Span {
		return marks
	}
	return append(marks, mark{a.x(at), class, text})
}

type chart struct {
	Title, Class string
	// Value is empty if there is none now, and Reason and Detail then say why.
	Value, Reason, Detail string
	// Top is the value at the upper edge. The lower one is zero.
	Top        string
	Line, Area string
	// Points has "X=VALUE|" for each point, for the cursor.
	Points string
	Marks  []mark
	Ticks  []string
}

// newChart draws a trace on a scale from zero to top.
func newChart(m *measure, t *trace, axis timeAxis, top float64, marks []mark) chart {
	c := chart{Title: m.title, Class: m.class, Marks: marks, Ticks: axis.Ticks()}
	if len(t.runs) == 0 {
		return c
	}
	var lines, areas, values strings.Builder
	for _, run := range t.runs {
		var points strings.Builder
		for _, p := range run {
			x := axis.x(p.at)
			fmt.Fprintf(&points, "%g,%.0f ", x, height*(1-max(p.mean(), 0)/top))
			fmt.Fprintf(&values, "%g=%s|", x, m.format(p.mean()))
		}
		// The stroke of no length makes a dot of a lone point.
		fmt.Fprintf(&lines, "M%sh0", points.String())
		fmt.Fprintf(&areas, "M%sV%dH%gZ", points.String(), height, axis.x(run[0].at))
	}
	c.Top = m.format(top)
	c.Line = lines.String()
	c.Area = areas.String()
	c.Points = values.String()
	return c
}

// liveCharts returns the charts of each whole GPU. All the charts of a column have one scale.
func (p *Page) liveCharts(rows []row, axis timeAxis, marks func(*device.Slot) []mark) map[device.Key][]chart {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r[0].Device.IsPartition() })
	marksOf := make([][]mark, len(rows))
	for i, r := range rows {
		marksOf[i] = marks(r[0].Device)
	}
	charts := map[device.Key][]chart{}
	for _, m := range measures {
		top := m.top
		traces := make([]*trace, len(rows))
		for i, r := range rows {
			traces[i] = p.trace(r.of(m.field), axis.End.Add(-axis.Span))
			top = max(top, traces[i].peak, m.limitIn(r))
		}
		for i, r := range rows {
			c := newChart(&m, traces[i], axis, top, marksOf[i])
			reading := r.of(m.field)
			if v, ok := inBaseUnits(reading); ok {
				c.Value = m.format(v)
			} else {
				c.Reason = reading.Value.Reason().String()
				c.Detail = reading.Value.Text()
			}
			charts[reading.Device.Key] = append(charts[reading.Device.Key], c)
		}
	}
	return charts
}

// limitIn returns the measure's limit on a device, or 0 if it has none.
func (m *measure) limitIn(r row) float64 {
	if m.limit == 0 {
		return 0
	}
	if limit, ok := inBaseUnits(r.of(m.limit)); ok {
		return limit
	}
	return 0
}
