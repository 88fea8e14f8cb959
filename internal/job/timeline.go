package job

import (
	"iter"
	"math"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// timelineSteps is even, so that steps can be merged in pairs.
const timelineSteps = 60

// Timeline has a device's figures in equal steps from the job's start. When the
// steps run out, each two become one of twice the length.
type Timeline struct {
	StepSeconds float64 `json:"step_seconds"`
	// Steps is how many are in use.
	Steps int `json:"steps"`

	Utilization    steps `json:"utilization_ratio,omitzero"`
	Power          steps `json:"power_watts,omitzero"`
	MemoryUsed     steps `json:"memory_used_bytes,omitzero"`
	MemoryActivity steps `json:"memory_activity_ratio,omitzero"`
}

// timelineSeries lists the series. A new one needs a member above and a row here.
var timelineSeries = []struct {
	name  string
	field field.ID
	of    func(*Timeline) *steps
}{
	{"utilization_ratio", field.Utilization, func(t *Timeline) *steps { return &t.Utilization }},
	{"power_watts", field.Power, func(t *Timeline) *steps { return &t.Power }},
	{"memory_used_bytes", field.MemoryUsed, func(t *Timeline) *steps { return &t.MemoryUsed }},
	{"memory_activity_ratio", field.MemoryActivity, func(t *Timeline) *steps { return &t.MemoryActivity }},
}

type steps struct {
	Means   [timelineSteps]float32 `json:"means"`
	Samples [timelineSteps]uint32  `json:"samples"`
}

// add takes a sample at some seconds after the job's start.
func (t *Timeline) add(s *sampler, key device.Key, seconds float64) {
	// A first step of two samples is never empty for jitter.
	t.StepSeconds = max(t.StepSeconds, 2*interval.Seconds())
	for seconds >= t.StepSeconds*timelineSteps {
		t.StepSeconds *= 2
		for _, series := range timelineSeries {
			series.of(t).halve()
		}
	}
	at := int(max(0, seconds) / t.StepSeconds)
	t.Steps = at + 1
	for _, series := range timelineSeries {
		if v, ok := s.get(key, series.field); ok {
			series.of(t).merge(at, float32(v.number), 1)
		}
	}
}

func (s *steps) merge(at int, mean float32, samples uint32) {
	if samples > 0 {
		s.Samples[at] += samples
		s.Means[at] += (mean - s.Means[at]) * (float32(samples) / float32(s.Samples[at]))
	}
}

func (s *steps) halve() {
	var halved steps
	for i := range timelineSteps {
		halved.merge(i/2, s.Means[i], s.Samples[i])
	}
	*s = halved
}

// Series yields the name and the means of each series that was ever read. A step with no sample is NaN.
func (t *Timeline) Series() iter.Seq2[string, []float32] {
	return func(yield func(string, []float32) bool) {
		for _, series := range timelineSeries {
			s := series.of(t)
			if *s == (steps{}) {
				continue
			}
			means := make([]float32, min(t.Steps, timelineSteps))
			for i := range means {
				means[i] = s.Means[i]
				if s.Samples[i] == 0 {
					means[i] = float32(math.NaN())
				}
			}
			if !yield(series.name, means) {
				return
			}
		}
	}
}
