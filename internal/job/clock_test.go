package job

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

func (n *node) wallClock() time.Time { return time.Now().Add(time.Duration(n.wallStep.Load())) }

func TestSamplesFromASteppedWallClockChangeNoFigure(t *testing.T) {
	onNode(t, func(n *node) {
		n.start("a", gpu(1))
		for _, step := range []time.Duration{0, time.Hour, -time.Hour, 0} {
			n.wallStep.Store(int64(step))
			pass(10)
		}
		used := n.end("a").Devices[0]
		n.wantEnergy(used, 4000, 2, FromCounter)
		n.near("the time observed", used.Idle.Observed, 40, 1)
		n.near("the mean power", used.PowerWatts.Mean, 100, 0)
	})
}

// stepClock has the effect of a step of the wall clock: times that were written
// before it seem to have moved the other way.
func stepClock(j *Job, step time.Duration) {
	times := []*time.Time{&j.Start, &j.Sampled, &j.Boot.Time}
	for i := range j.Processes {
		times = append(times, &j.Processes[i].First, &j.Processes[i].Last)
	}
	for _, t := range times {
		*t = t.Add(-step)
	}
}

// restartAfter runs a job for 20 s on each side of a gap of 30 s, in which its record is edited.
func (n *node) restartAfter(edit func(*Job)) Job {
	n.must(n.Start(n.t.Context(), operator, Request{ID: "a", Devices: []device.Key{gpu(1)}, Lease: time.Minute}))
	pass(20)
	n.stop()
	stored := n.must(n.Get("a"))
	edit(&stored)
	if err := n.commit(map[string]Job{"a": stored}, func() {}); err != nil {
		n.t.Fatal(err)
	}
	pass(30)
	n.run()
	pass(19.5)
	job := n.end("a")
	n.wantEnergy(job.Devices[0], 7000, 2, FromCounter)
	n.near("the time observed", job.Devices[0].Idle.Observed, 40, 1)
	return job
}

func TestAWallClockSteppedDuringARestartChangesNoLength(t *testing.T) {
	for _, step := range []time.Duration{0, time.Hour, -time.Hour} {
		onNode(t, func(n *node) {
			job := n.restartAfter(func(j *Job) { stepClock(j, step) })
			n.near("the gap", job.GapSeconds, 30, 1)
			n.near("the length", job.End.Sub(job.Start).Seconds(), 70, 0.1)
		})
	}
}

func TestWithoutTheSameBootAGapGoesByTheWallClock(t *testing.T) {
	for _, boot := range []Boot{{}, {ID: "an earlier boot", Time: time.Unix(1, 0)}} {
		for step, gap := range map[time.Duration]float64{0: 30, time.Hour: 3630, -time.Hour: 0} {
			onNode(t, func(n *node) {
				job := n.restartAfter(func(j *Job) { stepClock(j, step); j.Boot = boot })
				n.near("the gap", job.GapSeconds, gap, 1)
			})
		}
	}
}

func TestAWallClockSteppedWhileAJobRunsChangesNoStoredLength(t *testing.T) {
	onNode(t, func(n *node) {
		n.use(workload.Use{Device: gpu(1), Processes: []workload.Process{{PID: 1}}})
		n.start("a", gpu(1))
		pass(20)
		n.mu.Lock()
		stepClock(&n.entries["a"].job, time.Hour)
		n.mu.Unlock()
		pass(20)
		n.end("a")
		n.stop()
		n.run()
		job := n.must(n.Get("a"))
		n.near("the length", job.End.Sub(job.Start).Seconds(), 40, 0.1)
		n.near("the process's time", job.Processes[0].Last.Sub(job.Processes[0].First).Seconds(), 40-processLag.Seconds(), 1)
	})
}

func TestAStoredBootIsReadWhole(t *testing.T) {
	var job Job
	err := json.Unmarshal([]byte(`{"boot":{"id":"b","time":"2026-12-25T10:00:00Z"}}`), &job)
	if err != nil || job.Boot.ID != "b" || job.Boot.Time.Hour() != 10 {
		t.Errorf("got %+v, %v", job.Boot, err)
	}
}
