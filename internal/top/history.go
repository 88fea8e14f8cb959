package top

import (
	"maps"
	"math"
	"strings"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

const (
	// step is the time that one column of a sparkline stands for.
	step      = 2 * time.Second
	keptSteps = 150
)

// pair is a field on a device. An address outlasts a restart of the daemon, and an index may not.
type pair struct {
	pci string
	// partition is -1 for a whole GPU.
	partition int
	field     field.ID
}

func pairOf(id *rdcdv1.DeviceId, f field.ID) pair {
	if isPartition(id) {
		return pair{id.GetPci(), int(id.GetPartition()), f}
	}
	return pair{id.GetPci(), -1, f}
}

func isPartition(id *rdcdv1.DeviceId) bool { return id != nil && id.Partition != nil }

// number gives a reading in base units.
func number(r *rdcdv1.Reading) (_ float64, present bool) {
	f, known := field.ByID(field.ID(r.GetFieldId()))
	if !known {
		return 0, false
	}
	switch v := r.GetValue().(type) {
	case *rdcdv1.Reading_IntValue:
		return f.Unit.Base(float64(v.IntValue)), true
	case *rdcdv1.Reading_FloatValue:
		return f.Unit.Base(v.FloatValue), true
	default:
		return 0, false
	}
}

// history has each whole GPU's highest sample of each step. Steps count from the Unix epoch, by the daemon's clock.
type history struct {
	samples map[pair]map[int64]float64
	latest  int64
}

// add takes readings, and moves the history's end to the latest of them.
func (h *history) add(readings []*rdcdv1.Reading) {
	var latest int64
	for _, r := range readings {
		at := r.GetTime().GetSeconds() / int64(step/time.Second)
		latest = max(latest, at)
		v, present := number(r)
		if !present || isPartition(r.GetDevice()) {
			continue
		}
		key := pairOf(r.GetDevice(), field.ID(r.GetFieldId()))
		if h.samples[key] == nil {
			h.samples[key] = map[int64]float64{}
		}
		h.samples[key][at] = max(h.samples[key][at], v)
	}
	if latest == 0 {
		return
	}
	h.latest = latest
	for key, steps := range h.samples {
		maps.DeleteFunc(steps, func(at int64, _ float64) bool { return at <= latest-keptSteps || at > latest })
		if len(steps) == 0 {
			delete(h.samples, key)
		}
	}
}

func (h *history) peak(key pair) (peak float64) {
	for _, v := range h.samples[key] {
		peak = max(peak, v)
	}
	return peak
}

// sparkline draws the latest steps from zero to top, the upper row first. A step with no sample is blank.
func (h *history) sparkline(key pair, top float64, width, height int) []string {
	const eighths = 8
	bars := []rune(" ▁▂▃▄▅▆▇█")
	// A full bar stops short, to stay apart from the GPU above.
	levels := float64(eighths*height - 2*min(height, 2))
	rows := make([]string, height)
	for row := range rows {
		var drawn strings.Builder
		for at := h.latest - int64(width) + 1; at <= h.latest; at++ {
			level := 0
			if v, ok := h.samples[key][at]; ok {
				level = 1 + int(math.Round(v/top*levels))
			}
			drawn.WriteRune(bars[min(max(level-eighths*(height-1-row), 0), eighths)])
		}
		rows[row] = drawn.String()
	}
	return rows
}
