package web

import (
	"maps"
	"math"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
)

// jobMeasures are the charts of a job, with the names of their series in its timelines.
var jobMeasures = []struct {
	series string
	measure
}{
	{"utilization_ratio", measure{title: "Utilisation", class: "load", top: 1, format: percent}},
	{"power_watts", measure{title: "Power", class: "power", top: 10, format: watts}},
	{"memory_activity_ratio", measure{title: "Memory traffic", class: "heat", top: 1, format: percent}},
	{"memory_used_bytes", measure{title: "Memory", class: "memory", top: 1 << 30, format: size}},
}

func (p *Page) jobReport(id string) *report {
	j, err := p.opts.Job(id)
	if err != nil {
		return missingReport(err.Error())
	}
	slots := p.opts.Engine.Devices()
	r := &report{
		Title: "Job " + j.ID, Status: jobState(&j), Final: !j.Running(), Facts: jobFacts(&j), axis: jobAxis(&j),
		Legend: "The whole job. A point is the mean of its step, and the figures are those of the whole device.",
	}
	for _, f := range j.Findings(slots) {
		r.Problems = append(r.Problems, problem{f.Kind, f.Evidence, f.Advice})
	}
	for _, e := range j.Events {
		message := deviceTitle(slots, e.PCI.String(), device.Whole) + ": " + e.Message
		r.Events = append(r.Events, health.RecordedEvent{Time: e.Time, Kind: string(e.Kind), Code: e.Code, Message: message})
	}
	for i := range j.Devices {
		u := &j.Devices[i]
		r.Devices = append(r.Devices, reportedDevice{Title: deviceTitle(slots, u.PCI, u.Partition), PCI: u.PCI, Facts: usageFacts(&j, u)})
	}
	for _, m := range jobMeasures {
		addJobCharts(r, &j, m.series, &m.measure)
	}
	return r
}

func jobState(j *job.Job) string {
	switch {
	case j.Running():
		return job.StateRunning
	case j.Abandoned:
		return job.StateAbandoned
	default:
		return job.StateEnded
	}
}

func jobAxis(j *job.Job) timeAxis {
	axis := timeAxis{End: j.Sampled, Span: max(time.Second, j.Sampled.Sub(j.Start)), Step: time.Second}
	for i := range j.Devices {
		axis.Step = max(axis.Step, seconds(j.Devices[i].Timeline.StepSeconds))
	}
	return axis
}

func jobFacts(j *job.Job) []fact {
	facts := []fact{{"Start", dateTime(j.Start)}, {"Time", duration(max(0, j.Sampled.Sub(j.Start)).Seconds())}}
	var energy, attributed float64
	metered := false
	allAttributed := true
	for i := range j.Devices {
		u := &j.Devices[i]
		joules, method := u.Energy.Joules()
		energy += joules
		attributed += u.Attributed.Joules
		metered = metered || method != job.None
		allAttributed = allAttributed && u.Attributed.Known
	}
	if metered {
		facts = append(facts, fact{"Energy", withPrefix(energy, "J")})
	}
	if metered && allAttributed {
		facts = append(facts, fact{"Attributed", withPrefix(attributed, "J")})
	}
	if j.Workload.User != "" {
		facts = append(facts, fact{"User", j.Workload.User})
	}
	if j.Gaps > 0 {
		facts = append(facts, fact{"Not sampled", duration(j.GapSeconds)})
	}
	return facts
}

func usageFacts(j *job.Job, u *job.Usage) []fact {
	facts := []fact{{"Held", duration(j.Held(u))}}
	if joules, method := u.Energy.Joules(); method != job.None {
		facts = append(facts, fact{"Energy", withPrefix(joules, "J")})
	}
	if unmetered := u.Energy.UnmeteredSeconds(); unmetered >= 1 {
		facts = append(facts, fact{"Unmetered", duration(unmetered)})
	}
	if u.Idle.Observed > 0 {
		facts = append(facts, fact{"Idle", duration(u.Idle.Seconds)})
	}
	if u.Throttled.Observed > 0 {
		facts = append(facts, fact{"Throttled", duration(u.Throttled.Seconds)})
	}
	return facts
}

// addJobCharts gives each device its chart of one series, all on one scale.
func addJobCharts(r *report, j *job.Job, series string, m *measure) {
	top := m.top
	traces := make([]*trace, len(j.Devices))
	for i := range j.Devices {
		traces[i] = timelineTrace(&j.Devices[i].Timeline, series, j.Start)
		top = max(top, traces[i].peak)
	}
	for i, t := range traces {
		var marks []mark
		for _, e := range j.Events {
			if e.PCI.String() == j.Devices[i].PCI {
				marks = r.axis.addMark(marks, e.Time, "event", r.Devices[i].Title+": "+eventName(string(e.Kind), e.Code))
			}
		}
		c := newChart(m, t, r.axis, top, marks)
		if len(t.runs) == 0 {
			c.Reason = "not read"
		} else {
			c.Value = "mean " + m.format(t.mean())
		}
		r.Devices[i].Charts = append(r.Devices[i].Charts, c)
	}
}

// timelineTrace puts each mean in the middle of its step.
func timelineTrace(timeline *job.Timeline, series string, start time.Time) *trace {
	t := &trace{maxGap: seconds(1.5 * timeline.StepSeconds)}
	for i, mean := range maps.Collect(timeline.Series())[series] {
		if !math.IsNaN(float64(mean)) {
			t.addValue(start.Add(seconds((float64(i)+0.5)*timeline.StepSeconds)), float64(mean))
		}
	}
	return t
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func duration(s float64) string { return seconds(s).Round(time.Second).String() }
