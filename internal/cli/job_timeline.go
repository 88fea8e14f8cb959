package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// timelineReport has the mean of each step, or null where nothing was read.
type timelineReport struct {
	StepSeconds float64               `json:"step_seconds"`
	Series      map[string][]*float32 `json:"series"`
}

func newTimelineReport(t *rdcdv1.Timeline) *timelineReport {
	if t == nil {
		return nil
	}
	r := &timelineReport{t.GetStepSeconds(), map[string][]*float32{}}
	for _, series := range t.GetSeries() {
		means := make([]*float32, len(series.GetMeans()))
		for i, mean := range series.GetMeans() {
			if !math.IsNaN(float64(mean)) {
				means[i] = &mean
			}
		}
		r.Series[series.GetName()] = means
	}
	return r
}

// sparklines lists the series that are drawn. A line reaches from 0 to the series' peak, or to 1 if that is greater.
var sparklines = []struct {
	name, label string
	text        func(float32) string
}{
	{"utilization_ratio", "utilisation", percentText},
	{"memory_activity_ratio", "memory traffic", percentText},
	{"power_watts", "power", func(watts float32) string { return fmt.Sprintf("%.0f W", watts) }},
	{"memory_used_bytes", "memory used", func(bytes float32) string { return humanize.IBytes(uint64(bytes)) }},
}

func percentText(ratio float32) string { return fmt.Sprintf("%.0f %%", 100*ratio) }

func timelinePage(j *jobReport) *page {
	p := new(page)
	for _, u := range j.Devices {
		if u.Timeline == nil {
			continue
		}
		p.row()
		label := "GPU " + u.label()
		step := formatSeconds(&u.Timeline.StepSeconds)
		for _, line := range sparklines {
			if means, ok := u.Timeline.Series[line.name]; ok {
				drawn, top := sparkline(means)
				p.row(label, line.label, drawn, "0 to "+line.text(top)+", "+step+" a mark")
			}
		}
	}
	return p
}

// sparkline draws a bar for each mean, and a space where there is none.
func sparkline(means []*float32) (line string, top float32) {
	bars := []rune("▁▂▃▄▅▆▇█")
	top = 1
	for _, mean := range means {
		if mean != nil {
			top = max(top, *mean)
		}
	}
	var drawn strings.Builder
	for _, mean := range means {
		if mean == nil {
			drawn.WriteByte(' ')
		} else {
			drawn.WriteRune(bars[int(math.Round(float64(max(0, *mean)/top)*float64(len(bars)-1)))])
		}
	}
	return drawn.String(), top
}
