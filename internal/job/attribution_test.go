package job

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/workload"
)

var exporting = Options{Exported: []field.ID{field.Energy, field.Power, field.Utilization}}

func process(pid int, busy float64, ancestors ...int) workload.Process {
	return workload.Process{PID: pid, Utilization: busy, UtilizationMethod: source.UtilizationMeasured, Ancestors: ancestors}
}

func batchUse(id string, key device.Key, processes ...workload.Process) workload.Use {
	return workload.Use{Device: key, Workload: workload.Workload{JobID: id, User: "u"}, Allocated: true, Processes: processes}
}

func (n *node) attributed(id string) (joules float64) {
	n.t.Helper()
	for _, u := range n.must(n.Get(id)).Devices {
		joules += u.Attributed.Joules
	}
	return joules
}

// metrics returns a scrape that is not a counter's first.
func (n *node) metrics() Metrics {
	n.Scrape()
	return n.Scrape()
}

func (n *node) unattributed(i int) Unattributed {
	for _, u := range n.metrics().Unattributed {
		if u.GPU == gpu(i).PCI {
			return u
		}
	}
	return Unattributed{}
}

func TestIdlePowerIsSplitEquallyAndTheRestByUtilization(t *testing.T) {
	onNode(t, func(n *node) {
		n.restartWith(exporting, "")
		n.set(1, field.Utilization, 0)
		n.set(1, field.Power, 20e6)
		pass(3)
		n.set(1, field.Utilization, 100)
		n.set(1, field.Power, 100e6)
		unknown := workload.Process{PID: 3}
		n.use(batchUse("1", gpu(1), process(1, 0.9)), batchUse("2", gpu(1), process(2, 0.1)),
			batchUse("3", gpu(2), unknown), batchUse("4", gpu(2), process(4, 1)))
		pass(101)
		for id, want := range map[string]float64{"1": 1000 + 7200, "2": 1000 + 800, "3": 5000, "4": 5000} {
			n.near("the energy of job "+id, n.attributed(id), want, 100)
		}
		for id, want := range map[string]SplitMethod{"1": ByUtilization, "4": Equally} {
			if got := n.must(n.Get(id)).Devices[0].Attributed.Method(); got != want {
				n.t.Errorf("job %s has the method %d", id, got)
			}
		}
	})
}

func TestAWrappedJobPaysForItsOwnProcessesAndTakesNothingFromASchedulersJob(t *testing.T) {
	onNode(t, func(n *node) {
		user := Caller{new(uint32(1000))}
		for id, root := range map[string]int{"heavy": 10, "light": 20, "inner": 30, "9": 0} {
			keys := []device.Key{gpu(1), gpu(2)}
			if root == 0 {
				keys = keys[1:]
			}
			n.must(n.Start(n.t.Context(), user, Request{ID: id, Devices: keys, Root: root}))
		}
		n.use(
			workload.Use{Device: gpu(1), Workload: workload.Workload{User: "u"}, Processes: []workload.Process{process(12, 0.6, 11, 10, 1), process(21, 0.1, 20, 1), process(40, 0.3, 1)}},
			batchUse("9", gpu(2), process(31, 0.2, 30, 1), process(50, 0.6, 1)))
		pass(101)
		// The id 9 is the scheduler's, although a user took it first.
		for id, want := range map[string]float64{"heavy": 6000, "light": 1000, "9": 10_000, "inner": 2500} {
			n.near("the energy of "+id, n.attributed(id), want, 150)
		}
		if within := n.must(n.Get("inner")).Within; within != "slurm/9" {
			n.t.Errorf("it is within %q", within)
		}
		var counted float64
		for _, c := range n.metrics().Counters {
			counted += c.Joules
		}
		n.near("the counters", counted, 20_200, 200)
	})
}

func TestTheProcessOfAJobThatHasJustEndedIsBilledToNobody(t *testing.T) {
	onNode(t, func(n *node) {
		n.restartWith(exporting, "")
		n.must(n.Start(n.t.Context(), operator, Request{ID: "a", Devices: []device.Key{gpu(1)}, Root: 10}))
		n.use(workload.Use{Device: gpu(1), Processes: []workload.Process{process(11, 1, 10)}})
		pass(10)
		n.end("a")
		before := n.unattributed(1).UnheldJoules
		pass(2)
		n.use()
		pass(8)
		// With no job, a sample falls on the tick, and may come just before that tick's reading.
		n.sample(nil)
		n.near("the unheld energy", n.unattributed(1).UnheldJoules-before, 1000, 60)
	})
}

func TestADiagnosticsEnergyAndActivityAreNoJobs(t *testing.T) {
	onNode(t, func(n *node) {
		n.start("a", gpu(1))
		pass(20)
		n.testing.Store(true)
		pass(50)
		n.testing.Store(false)
		pass(20)
		used := n.end("a").Devices[0]
		n.wantEnergy(used, 4000, 100, FromCounter)
		n.near("the attributed energy", used.Attributed.Joules, 4000, 100)
		n.near("the time observed", used.Idle.Observed, 40, 1)
		n.near("the test's energy", n.unattributed(1).TestedJoules, 5000, 100)
	})
}

func TestCountersStartAtZeroAndOutliveTheirWorkload(t *testing.T) {
	onNode(t, func(n *node) {
		n.set(1, field.Utilization, 0)
		n.use(batchUse("1", gpu(1)))
		pass(70)
		first := n.Scrape()
		if len(first.Counters) != 1 || first.Counters[0].Totals != (Totals{}) || len(first.Findings) != 1 || first.Findings[0].Kind != "idle" {
			n.t.Errorf("the first scrape is %+v", first)
		}
		n.use()
		pass(200)
		if got, want := n.Scrape().Counters[0].Totals, n.must(n.Get("1")).Devices[0].totals(); got != want || want.IdleSeconds < 68 {
			n.t.Errorf("the counters are %+v, and the record has %+v", got, want)
		}
		pass(200)
		if last := n.Scrape(); len(last.Counters)+len(last.Findings) > 0 {
			n.t.Errorf("the last scrape is %+v", last)
		}
	})
}

// freeze keeps the tracker from sampling for some seconds, as SIGSTOP does.
func (n *node) freeze(seconds float64) {
	n.stopTracker()
	pass(seconds)
	n.runTracker()
	pass(0)
}

// supply is a GPU's true power and energy.
type supply struct {
	mu            sync.Mutex
	watts, joules float64
	since         time.Time
}

func (s *supply) total() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.joules + s.watts*time.Since(s.since).Seconds()
}

func (s *supply) set(watts float64) {
	joules := s.total()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.joules = joules
	s.watts = watts
	s.since = time.Now()
}

// GPU 0 and its partitions are shared at random. Every joule must be in a record or
// in the unheld counter, but for the times when there was neither a daemon nor a job.
func TestEnergyIsConservedUnderRandomSharingRestartsAndGaps(t *testing.T) {
	seeds := uint64(8)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		onNode(t, func(n *node) {
			random := rand.New(rand.NewPCG(seed, 0))
			power := &supply{since: time.Now()}
			n.src.BeforeRead(func(context.Context, []source.Pair) error {
				n.src.Set(sourcetest.Pair(0, field.Energy), source.Int(int64(1e9+1e6*power.total())))
				return nil
			})
			n.restartWith(exporting, "")
			var unheld, unseen, counted, restarts float64
			var uses []workload.Use
			for step := range 30 {
				watts := 100 + 600*random.Float64()
				power.set(watts)
				n.set(0, field.Power, int64(watts*1e6))
				if len(uses) > 0 && random.IntN(2) == 0 {
					uses = uses[1:]
				}
				if random.IntN(2) == 0 {
					key := device.Key{PCI: gpu(0).PCI, Partition: random.Int32N(5) - 1}
					uses = append(uses, batchUse(fmt.Sprint(step), key, process(step+1, random.Float64())))
				}
				n.use(uses...)
				pass(float64(10 + random.IntN(50)))
				switch random.IntN(5) {
				case 0:
					n.freeze(float64(10 + random.IntN(300)))
				case 1:
					// Whoever has left is no longer waited for, so that their part is in the counter.
					pass(batchGracePeriod.Seconds() + 2)
					unheld += n.unattributed(0).UnheldJoules
					freeShare := n.gpus[gpu(0).PCI].unheld.GapShare
					n.stop()
					down := float64(10 + random.IntN(300))
					pass(down)
					unseen += freeShare * watts * down
					n.run()
					restarts++
				}
				pass(3)
			}
			n.use()
			pass(batchGracePeriod.Seconds() + 2)
			for _, job := range n.list(Filter{}) {
				counted += n.attributed(job.ID)
			}
			unheld += n.unattributed(0).UnheldJoules
			// Up to a second at each end of a daemon's life is in no counter.
			n.near(fmt.Sprint("with seed ", seed, ", the sum"), counted+unheld+unseen, power.total(), 2*700*(restarts+1))
		})
	}
}
