package job

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// prolog allocates a GPU to a job, in place of all others.
func (n *node) prolog(id string, details workload.Details) workload.Use {
	use := batchUse(id, gpu(1))
	use.Start = time.Now().Round(0)
	use.Details = details
	n.use(use)
	return use
}

func (n *node) epilog(use workload.Use, left ...workload.Use) {
	use.End = time.Now().Round(0)
	n.usesMu.Lock()
	defer n.usesMu.Unlock()
	n.used = left
	n.ended = append(slices.Clone(n.ended), use)
}

func (n *node) sync(id string) Job { return n.must(n.Sync(n.t.Context(), "slurm/"+id)) }

func (n *node) wantTimes(job Job, seconds, gapSeconds float64) {
	n.t.Helper()
	n.near("the length", job.End.Sub(job.Start).Seconds(), seconds, 0.01)
	n.near("the time held", job.Devices[0].HeldSeconds, seconds, 0.01)
	n.near("the gaps", job.GapSeconds, gapSeconds, 1)
}

func TestABatchJobHasOneRecordUnderEitherID(t *testing.T) {
	onNode(t, func(n *node) {
		use := n.prolog("1", workload.Details{Account: "physics"})
		n.sync("1")
		pass(24.3)
		stray := workload.Use{Device: gpu(1), Workload: use.Workload, Processes: []workload.Process{{PID: 5}}}
		n.epilog(use, stray)
		ended := n.sync("1")
		pass(100)
		n.wantTimes(ended, 24.3, 0)
		n.wantEnergy(ended.Devices[0], 2430, 1, FromCounter)
		n.near("the attributed energy", n.attributed("1"), 2430, 1)
		if all := n.list(Filter{}); len(all) != 1 || all[0].ID != "slurm/1" || all[0].Details.Account != "physics" || all[0].Running() {
			n.t.Errorf("got %+v", all)
		}
	})
}

func TestAJobHasItsTrueTimesAlthoughTheDaemonWasDown(t *testing.T) {
	onNode(t, func(n *node) {
		first := n.prolog("1", workload.Details{})
		pass(30)
		n.stop()
		pass(20)
		n.epilog(first)
		second := n.prolog("2", workload.Details{})
		pass(40)
		n.epilog(second)
		third := n.prolog("3", workload.Details{})
		pass(10)
		n.run()
		pass(29.5)
		n.epilog(third)
		pass(2)
		n.wantTimes(n.must(n.Get("1")), 50, 20)
		n.wantTimes(n.must(n.Get("2")), 40, 40)
		n.wantTimes(n.must(n.Get("3")), 40, 10)
		// What the GPU drew while nobody watched cannot be told apart.
		for id, want := range map[string]float64{"1": 3000, "2": 0, "3": 3000} {
			n.near("the energy of job "+id, n.attributed(id), want, 200)
		}
	})
}

func TestEveryArrayTaskAndEveryAttemptIsKept(t *testing.T) {
	if testing.Short() {
		t.Skip("syncs thousands of files")
	}
	const tasks = 704
	onNode(t, func(n *node) {
		dir := n.t.TempDir()
		n.restartWith(Options{}, dir)
		runTask := func(task, restarts int) {
			id := fmt.Sprint(100 + task)
			use := n.prolog(id, workload.Details{ArrayID: fmt.Sprint("4_", task), Restarts: restarts})
			pass(2)
			n.epilog(use)
		}
		for task := range tasks {
			runTask(task, 0)
		}
		runTask(0, 1)
		pass(2 * archiveDelay.Seconds())
		if len(n.entries) > 0 {
			n.t.Errorf("%d ended jobs are in memory", len(n.entries))
		}
		n.restartWith(Options{}, dir) // the scheduler still lists them all
		pass(5)
		all := n.list(Filter{})
		if len(all) != tasks+1 || !slices.IsSortedFunc(all, func(a, b Job) int { return a.Start.Compare(b.Start) }) {
			n.t.Fatalf("%d jobs are listed", len(all))
		}
		if job := n.must(n.Get("4_0")); job.ID != "slurm/100" || job.Details.Restarts != 1 || all[0].ID != datedID(job.ID, all[0].Start) {
			n.t.Errorf("the attempts are %s and %+v", all[0].ID, job)
		}
		between := Filter{User: "u", State: StateEnded, Since: all[10].Start.Add(time.Second), Until: all[20].Start}
		if got := n.list(between); len(got) != 10 || len(n.list(Filter{User: "v"})) > 0 {
			n.t.Errorf("%d jobs match", len(got))
		}
	})
}

func TestJobsThatAreKnownOnlyByTheirProcessesDoNotUseUpTheRoom(t *testing.T) {
	onNode(t, func(n *node) {
		for task := range maxAutomatic + 10 {
			n.use(workload.Use{Device: gpu(1), Workload: workload.Workload{JobID: fmt.Sprint(task)}})
			pass(1)
		}
		if all := n.list(Filter{}); len(all) != maxAutomatic+10 {
			n.t.Errorf("%d jobs are listed", len(all))
		}
	})
}

func TestEndedJobsAreKeptByAgeAndCanBeRemoved(t *testing.T) {
	onNode(t, func(n *node) {
		n.restartWith(Options{Retention: time.Second}, n.t.TempDir())
		n.start("old", gpu(1))
		n.end("old")
		pass(2 * archiveDelay.Seconds())
		n.history.full <- struct{}{}
		pass(1)
		for _, id := range []string{"a", "b"} {
			n.start(id, gpu(1))
			n.end(id)
		}
		pass(2 * archiveDelay.Seconds())
		if _, err := n.Stop(n.t.Context(), operator, "a"); !errors.Is(err, ErrEnded) || len(n.list(Filter{})) != 2 {
			n.t.Errorf("got %v and %d jobs", err, len(n.list(Filter{})))
		}
		if err := errors.Join(n.Remove(operator, "a"), n.RemoveStarted(n.t.Context())); err != nil {
			n.t.Error(err)
		}
		for _, id := range []string{"old", "a", "b"} {
			if _, err := n.Get(id); !errors.Is(err, telemetry.ErrNotFound) {
				n.t.Errorf("%s: got %v", id, err)
			}
		}
	})
}

func TestAUserCannotKeepAnIDFromAnOperator(t *testing.T) {
	onNode(t, func(n *node) {
		n.must(n.Start(n.t.Context(), Caller{new(uint32(1000))}, Request{ID: "9", Devices: []device.Key{gpu(2)}}))
		n.start("9", gpu(1))
		if job := n.end("9"); job.Owner != nil || len(n.list(Filter{User: "1000"})) != 1 {
			n.t.Errorf("got %+v", job)
		}
	})
}

func TestAPauseOfTheDaemonIsAGap(t *testing.T) {
	onNode(t, func(n *node) {
		n.src.BeforeRead(nil)
		n.src.Set(sourcetest.Pair(1, field.Energy), source.Absent(source.Unsupported, ""))
		n.set(1, field.Utilization, 0)
		n.start("a", gpu(1))
		pass(2)
		n.freeze(300)
		job := n.end("a")
		n.near("the gap", job.GapSeconds, 300, 1)
		n.near("the idle time", job.Devices[0].Idle.Seconds, 2, 1)
		n.near("the unmetered time", job.Devices[0].Energy.UnmeteredSeconds(), 300, 1)
	})
}

func TestOneBlocksResetIsNoNewError(t *testing.T) {
	var errors Rise
	for _, count := range []int64{940, 900, 902} {
		errors.add(count, "amdgpu")
	}
	if errors.Total != 2 {
		t.Errorf("got %d errors", errors.Total)
	}
}

func TestEachGPUCountsWhileItIsHeld(t *testing.T) {
	onNode(t, func(n *node) {
		first := workload.Use{Device: gpu(1), Workload: workload.Workload{JobID: "7"}}
		second := first
		second.Device = gpu(2)
		n.use(first)
		pass(10)
		n.use(first, second)
		pass(4)
		n.use(first)
		for _, wait := range []float64{20, 2 * batchGracePeriod.Seconds()} {
			pass(wait)
			used := n.must(n.Get("7")).Devices[1]
			n.near("the time held", used.HeldSeconds, 4, 1)
			n.near("the attributed energy", used.Attributed.Joules, 400, 110)
		}
	})
}
