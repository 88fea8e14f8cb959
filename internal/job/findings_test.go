package job

import (
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

type figures map[field.ID]float64

// load gives a GPU's figures at a second of a job.
type load func(second int) figures

func steady(utilization, watts, traffic float64, more ...figures) load {
	f := figures{
		field.Utilization: utilization, field.Power: watts, field.MemoryActivity: traffic, field.GPUClock: 1.9e9,
		field.PowerCap: 700, field.PowerCapDefault: 700, field.MemoryUsed: 2, field.MemoryTotal: 80,
	}
	for _, m := range more {
		maps.Copy(f, m)
	}
	return func(int) figures { return f }
}

func until(seconds int, before, after load) load {
	return func(second int) figures {
		if second < seconds {
			return before(second)
		}
		return after(second)
	}
}

func judge(seconds int, loads ...load) *Job {
	var j Job
	for i, load := range loads {
		j.addDevice(gpu(i), nil)
		u := &j.Devices[i]
		for second := range seconds {
			s := &sampler{values: map[source.Pair]value{}, allFresh: true}
			for id, number := range load(second) {
				s.values[source.Pair{Device: gpu(i), Field: id}] = value{number: number}
			}
			s.addStatistics(u, 1)
			u.Activity.add(s, gpu(i), 1)
			u.Timeline.add(s, gpu(i), float64(second))
		}
	}
	return &j
}

func kinds(j *Job) string {
	var all []string
	for _, f := range j.Findings(nil) {
		all = append(all, f.Kind)
	}
	return strings.Join(all, " ")
}

func TestEachLoadGetsItsFindingsAndNoOthers(t *testing.T) {
	var (
		compute  = steady(0.99, 700, 0.2, figures{field.ThrottledPower: 1})
		nothing  = steady(0, 75, 0)
		spinning = steady(1, 126, 0)
		hot      = steady(1, 500, 0.2, figures{field.ThrottledThermal: 1, field.GPUClock: 1.2e9})
		bursts   = func(second int) figures { return steady([]float64{0, 0.84, 0, 0, 0.2}[second%5], 177, 0.05)(0) }
	)
	for name, c := range map[string]struct {
		seconds int
		loads   []load
		want    string
	}{
		"compute at the normal cap":      {600, []load{compute, compute}, ""},
		"compute with no memory traffic": {600, []load{steady(1, 600, 0)}, ""},
		"memory copies":                  {600, []load{steady(1, 392, 0.9)}, ""},
		"a short start":                  {600, []load{until(70, nothing, compute)}, ""},
		"under a minute":                 {59, []load{spinning, nothing, bursts}, ""},
		"spinning":                       {61, []load{spinning}, "hung"},
		"spinning after hours":           {9000, []load{until(8900, compute, spinning)}, "hung"},
		"never used":                     {61, []load{nothing}, "idle"},
		"a long start":                   {600, []load{until(300, nothing, compute)}, "idle"},
		"a long end":                     {600, []load{until(100, compute, nothing)}, "idle"},
		"bursts":                         {70, []load{bursts}, "starved"},
		"one hot GPU":                    {600, []load{compute, hot, compute}, "straggler throttled"},
		"one GPU with all the work":      {600, []load{bursts, compute, bursts}, "straggler"},
		"the brake":                      {600, []load{steady(1, 300, 0.2, figures{field.ThrottledBrake: 1})}, "throttled"},
		"a lowered cap":                  {600, []load{steady(1, 400, 0.2, figures{field.ThrottledPower: 1, field.PowerCap: 400})}, "throttled"},
		"a light load":                   {600, []load{steady(0.12, 150, 0.02)}, "oversized"},
		"one GPU of two":                 {600, []load{compute, nothing}, "idle oversized"},
	} {
		if j := judge(c.seconds, c.loads...); kinds(j) != c.want {
			t.Errorf("%s: got %+v, want %q", name, j.Findings(nil), c.want)
		}
	}
}

func TestATimelineKeepsItsSizeAndItsShape(t *testing.T) {
	j := judge(10_000, until(5120, steady(1, 700, 0), steady(0, 70, 0)))
	timeline := &j.Devices[0].Timeline
	for name, means := range timeline.Series() {
		if name == "power_watts" && (len(means) != 40 || math.Abs(float64(means[19])-700) > 0.01 || means[20] != 70 || timeline.StepSeconds != 256) {
			t.Errorf("got %v in steps of %v s", means, timeline.StepSeconds)
		}
	}
	if timeline.Power.Samples[0] != 256 {
		t.Errorf("the first step has %d samples", timeline.Power.Samples[0])
	}
}

func TestAProgramsFaultIsItsOwnJobsAndAGPUsFaultEveryones(t *testing.T) {
	onNode(t, func(n *node) {
		n.use(batchUse("1", gpu(1), process(11, 0.5)), batchUse("2", gpu(1), process(12, 0.5)), batchUse("3", gpu(2)), batchUse("4", gpu(3)))
		pass(5)
		notify := func(key device.Key, code uint64, message string, impact source.Impact) {
			n.engine.Notify(source.Event{Device: key, Time: time.Now(), Kind: source.Xid, Code: code, Message: message, Impact: impact, Remedy: source.RemedyNone})
		}
		notify(gpu(1), 31, "pid=12, name=python3", source.ImpactProgram)
		notify(gpu(1), 79, "fallen off the bus", source.ImpactFatal)
		notify(gpu(2), 31, "", source.ImpactProgram)
		pass(2)
		for id, want := range map[string]string{"1": "gpu_fault", "2": "gpu_fault program_fault", "3": "program_fault", "4": ""} {
			if job := n.must(n.Get(id)); kinds(&job) != want {
				n.t.Errorf("job %s has %+v, want %q", id, job.Findings(nil), want)
			}
		}
	})
}
