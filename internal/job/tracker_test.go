package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// node has 18 GPUs that draw 100 W at half load. The first has four partitions.
type node struct {
	*Tracker
	t   *testing.T
	src *sourcetest.Fake
	// standby takes over what src cannot read. It offers no field at first.
	standby           *sourcetest.Fake
	store             *state.Store
	stop, stopTracker func()
	// wallStep is how far the engine's wall clock has been set ahead.
	wallStep atomic.Int64

	usesMu sync.Mutex
	used   []workload.Use
	ended  []workload.Use

	settings Options
	testing  atomic.Bool
}

var (
	operator = Caller{}
	gpu      = sourcetest.GPU
	quarter  = device.Key{PCI: gpu(0).PCI, Partition: 2}
)

func onNode(t *testing.T, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{t: t, store: state.Open("", nil), standby: sourcetest.New("standby", 18)}
		n.src = sourcetest.New("fake", 18, field.Power, field.Energy, field.Utilization, field.ECCCorrectable, field.ThrottledPower)
		n.src.Change(func(d *source.Description) {
			for p := range int32(4) {
				d.Devices = append(d.Devices, device.Device{Key: device.Key{PCI: quarter.PCI, Partition: p}, Vendor: device.AMD})
			}
		})
		boot := time.Now()
		n.src.BeforeRead(func(_ context.Context, pairs []source.Pair) error {
			n.src.Set(source.Pair{Device: device.GPU(pairs[0].Device.PCI), Field: field.Energy}, source.Int(1e9+100*time.Since(boot).Microseconds()))
			return nil
		})
		for i := range 18 {
			for id, value := range map[field.ID]int64{field.Power: 100e6, field.Utilization: 50, field.ECCCorrectable: 7, field.ThrottledPower: 0} {
				n.set(i, id, value)
			}
		}
		n.run()
		defer func() { n.stop() }()
		test(n)
	})
}

func (n *node) set(gpu int, id field.ID, value int64) {
	n.src.Set(sourcetest.Pair(gpu, id), source.Int(value))
}

// run starts a daemon's worth of parts on the node's store.
func (n *node) run() {
	ctx, cancel := context.WithCancel(n.t.Context())
	engine := telemetry.New(telemetry.Options{WallClock: n.wallClock}, n.src, n.standby)
	n.Tracker = New(n.options(engine))
	var running sync.WaitGroup
	running.Go(func() { engine.Run(ctx) })
	n.runTracker()
	n.stop = func() {
		n.stopTracker()
		cancel()
		running.Wait()
	}
	pass(0.5) // out of step with the samples
}

func (n *node) runTracker() {
	ctx, cancel := context.WithCancel(n.t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.stopTracker = func() {
		cancel()
		running.Wait()
	}
}

func (n *node) options(engine *telemetry.Engine) Options {
	locked := func(uses *[]workload.Use) func() []workload.Use {
		return func() []workload.Use {
			n.usesMu.Lock()
			defer n.usesMu.Unlock()
			return *uses
		}
	}
	opts := n.settings
	opts.Engine = engine
	opts.Store = n.store
	opts.Log = zap.NewNop()
	opts.Uses = locked(&n.used)
	opts.Ended = locked(&n.ended)
	opts.UnderTest = func(device.Address) bool { return n.testing.Load() }
	return opts
}

// restartWith restarts the node with other settings and, if dir is not empty, a store there.
func (n *node) restartWith(settings Options, dir string) {
	n.stop()
	if dir != "" {
		n.store.Close()
		n.store = state.Open(dir, nil)
		n.t.Cleanup(n.store.Close)
	}
	n.settings = settings
	n.run()
}

// list returns all the pages.
func (n *node) list(f Filter) (all []Job) {
	for token := ""; ; {
		page, next, err := n.List(f, token)
		if err != nil {
			n.t.Fatal(err)
		}
		all = append(all, page...)
		if token = next; token == "" {
			return all
		}
	}
}

func (n *node) use(uses ...workload.Use) {
	n.usesMu.Lock()
	defer n.usesMu.Unlock()
	n.used = uses
}

func pass(seconds float64) {
	time.Sleep(time.Duration(seconds * float64(time.Second)))
	synctest.Wait()
}

func (n *node) must(job Job, err error) Job {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
	return job
}

func (n *node) start(id string, keys ...device.Key) {
	n.must(n.Start(n.t.Context(), operator, Request{ID: id, Devices: keys}))
}
func (n *node) end(id string) Job { return n.must(n.Stop(n.t.Context(), operator, id)) }

func (n *node) near(what string, got, want, slack float64) {
	n.t.Helper()
	if math.Abs(got-want) > slack {
		n.t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func (n *node) wantEnergy(u Usage, want, slack float64, how Method) {
	n.t.Helper()
	joules, method := u.Energy.Joules()
	n.near("energy", joules, want, slack)
	if method != how {
		n.t.Errorf("energy is by %s, want %s", method, how)
	}
}

func TestAReportHasEachDeviceUnderItsOwnIdentity(t *testing.T) {
	onNode(t, func(n *node) {
		n.start("a", gpu(17), gpu(3), quarter)
		pass(30)
		n.start("b", gpu(3), gpu(0), quarter)
		n.set(3, field.Utilization, 0)
		n.set(3, field.ECCCorrectable, 10)
		n.set(17, field.ThrottledPower, 1)
		pass(10)
		a, b := n.end("a"), n.end("b")
		if len(a.Devices) != 3 || a.Devices[0].Key() != gpu(17) || a.Devices[2].Key() != quarter || len(b.Devices) != 2 {
			n.t.Fatalf("got %+v and %+v", a.Devices, b.Devices)
		}
		n.wantEnergy(a.Devices[1], 4000, 2, FromCounter)
		n.wantEnergy(a.Devices[2], 1000, 2, FromCounter)
		n.wantEnergy(b.Devices[0], 1000, 2, FromCounter)
		n.near("idle time", a.Devices[1].Idle.Seconds, 10, 1.5)
		n.near("throttled time", a.Devices[0].Throttled.Seconds, 10, 1.5)
		n.near("a partition's power", a.Devices[2].PowerWatts.Mean, 100, 0)
		if u := a.Devices[1]; u.CorrectableErrors.Total != 3 || u.UncorrectableErrors.Known || u.ClockHertz.Samples != 0 {
			n.t.Errorf("got %+v", u)
		}
		if n.engine.Stats().Watches != 0 {
			n.t.Error("an ended job keeps a watch")
		}
	})
}

func TestAGPUWithNoMeterIsNotBilledAndAWildPowerReadingIsLeftOut(t *testing.T) {
	onNode(t, func(n *node) {
		n.src.BeforeRead(nil)
		for _, pair := range []source.Pair{sourcetest.Pair(1, field.Energy), sourcetest.Pair(1, field.Power), sourcetest.Pair(2, field.Energy)} {
			n.src.Set(pair, source.Absent(source.Unsupported, ""))
		}
		n.start("a", gpu(1), gpu(2))
		pass(5)
		n.set(2, field.Power, 19_000e6)
		pass(1)
		n.set(2, field.Power, 100e6)
		pass(4)
		job := n.end("a")
		n.wantEnergy(job.Devices[0], 0, 0, None)
		n.wantEnergy(job.Devices[1], 1000, 2, FromPower)
		n.near("the highest power", job.Devices[1].PowerWatts.Max, 100, 0)
	})
}

func TestAStandbysCountersAreFollowedFromTheirOwnZero(t *testing.T) {
	onNode(t, func(n *node) {
		energy, corrected := sourcetest.Pair(1, field.Energy), sourcetest.Pair(1, field.ECCCorrectable)
		// The standby's counter is 5 kJ ahead, which a GPU could have drawn.
		began := time.Now()
		n.standby.BeforeRead(func(context.Context, []source.Pair) error {
			n.standby.Set(energy, source.Int(6e9+100*time.Since(began).Microseconds()))
			return nil
		})
		n.standby.Set(corrected, source.Int(500))
		n.standby.Change(func(d *source.Description) { d.Fields = []field.ID{field.Energy, field.ECCCorrectable} })
		n.start("a", gpu(1))
		pass(30)
		n.src.Change(func(d *source.Description) { d.Fields = []field.ID{field.Power} })
		pass(30)
		n.standby.Set(corrected, source.Int(502))
		pass(30)
		used := n.end("a").Devices[0]
		joules, _ := used.Energy.Joules()
		n.near("energy", joules, 9000, 100)
		n.near("the time billed by a counter", used.Energy.Counted.Seconds, 90, 10)
		n.near("corrected errors", float64(used.CorrectableErrors.Total), 2, 0)
	})
}

func TestExactlyOneStartWinsAndAFailedOneLeavesNothing(t *testing.T) {
	onNode(t, func(n *node) {
		for _, r := range []Request{
			{ID: "a"}, {ID: "a", Devices: []device.Key{gpu(1), gpu(99)}}, {ID: "a", Devices: []device.Key{gpu(1)}, Lease: -1},
			{ID: "x\n", Devices: []device.Key{gpu(1)}}, {ID: strings.Repeat("x", 64), Devices: []device.Key{gpu(1)}}, {ID: "slurm/1", Devices: []device.Key{gpu(1)}},
		} {
			if _, err := n.Start(n.t.Context(), operator, r); err == nil {
				n.t.Errorf("%+v was started", r)
			}
		}
		results := make(chan error)
		for range 8 {
			go func() {
				_, err := n.Start(n.t.Context(), operator, Request{ID: "a", Devices: []device.Key{gpu(1)}})
				results <- err
			}()
		}
		refused := 0
		for range 8 {
			if errors.Is(<-results, ErrRunning) {
				refused++
			}
		}
		n.store.Close()
		if _, err := n.Start(n.t.Context(), operator, Request{ID: "b", Devices: []device.Key{gpu(1)}}); err == nil {
			n.t.Error("a job that was not saved was acknowledged")
		}
		if refused != 7 || len(n.list(Filter{})) != 1 || n.engine.Stats().Watches != 1 {
			n.t.Errorf("%d refused, %d jobs, %d watches", refused, len(n.list(Filter{})), n.engine.Stats().Watches)
		}
	})
}

func TestAUserChangesOnlyTheirOwnJobsAndPushesOutNoOthers(t *testing.T) {
	onNode(t, func(n *node) {
		mine, theirs := Caller{new(uint32(1000))}, Caller{new(uint32(1001))}
		request := func(id string) Request { return Request{ID: id, Devices: []device.Key{gpu(1)}} }
		n.must(n.Start(n.t.Context(), theirs, request("theirs")))
		_, stopErr := n.Stop(n.t.Context(), mine, "theirs")
		n.end("theirs")
		_, startErr := n.Start(n.t.Context(), mine, request("theirs"))
		for _, err := range []error{stopErr, startErr, n.Remove(mine, "theirs")} {
			if !errors.Is(err, ErrNotYours) {
				n.t.Errorf("got %v", err)
			}
		}
		for i := range 2 * maxEndedPerUser {
			n.must(n.Start(n.t.Context(), mine, request(fmt.Sprint(i))))
			n.must(n.Stop(n.t.Context(), mine, fmt.Sprint(i)))
		}
		pass(checkpointInterval.Seconds())
		n.must(n.Get("theirs"))
		if len(n.list(Filter{})) != maxEndedPerUser+1 {
			n.t.Errorf("%d jobs are kept", len(n.list(Filter{})))
		}
	})
}

func TestAJobEndsWhenItsLeaseIsNoLongerRenewed(t *testing.T) {
	onNode(t, func(n *node) {
		n.must(n.Start(n.t.Context(), operator, Request{ID: "a", Devices: []device.Key{gpu(1)}, Lease: time.Minute}))
		pass(50)
		if err := n.Renew(operator, "a"); err != nil {
			n.t.Fatal(err)
		}
		pass(200)
		job := n.must(n.Get("a"))
		n.near("its length", job.End.Sub(job.Start).Seconds(), 110, 1)
		if !job.Abandoned {
			n.t.Error("it is not marked as abandoned")
		}
	})
}

func TestARunningJobGoesOnAfterARestartWithItsGapMarked(t *testing.T) {
	onNode(t, func(n *node) {
		n.start("a", gpu(1))
		pass(20)
		n.stop()
		pass(60)
		n.run()
		pass(19.5)
		job := n.end("a")
		n.wantEnergy(job.Devices[0], 10_000, 2, FromCounter)
		n.near("the gap", job.GapSeconds, 60, 1)
		n.near("the time observed", job.Devices[0].Idle.Observed, 40, 1)
	})
}

func TestPodsAndSlurmJobsGetReportsOnTheirOwn(t *testing.T) {
	onNode(t, func(n *node) {
		pod := workload.Use{Device: gpu(1), Workload: workload.Workload{Namespace: "ml", Pod: "p"}, Processes: []workload.Process{{PID: 1}}}
		step := workload.Use{Device: gpu(1), Workload: workload.Workload{JobID: "7", User: "u"}, Processes: []workload.Process{{PID: 2}}}
		n.use(pod, step, workload.Use{Device: gpu(2), Workload: workload.Workload{User: "nobody's job"}})
		pass(100)
		n.use()
		pass(100)
		first := n.must(n.Get("pod/ml/p"))
		n.wantEnergy(first.Devices[0], 10_000, 200, FromCounter)
		if first.Running() || len(first.Processes) != 1 || first.Processes[0].PID != 1 {
			n.t.Errorf("got %+v", first)
		}

		// The pod is made again under its name, and the job takes its next step on one more GPU.
		more := step
		more.Device = gpu(2)
		n.use(pod, step, more)
		pass(100)
		job := n.must(n.Get("slurm/7"))
		n.wantEnergy(job.Devices[0], 30_000, 200, FromCounter)
		n.wantEnergy(job.Devices[1], 10_000, 200, FromCounter)
		n.wantEnergy(n.must(n.Get("pod/ml/p")).Devices[0], 10_000, 200, FromCounter)

		// The pod ends while the daemon is down, and is not billed for that time.
		n.stop()
		n.use(step)
		pass(100)
		n.run()
		pass(100)
		n.wantEnergy(n.must(n.Get("pod/ml/p")).Devices[0], 10_000, 200, FromCounter)
		job = n.must(n.Get("slurm/7"))
		if len(n.list(Filter{})) != 3 || !job.Running() || job.Gaps != 1 {
			n.t.Errorf("%d jobs; %+v", len(n.list(Filter{})), job)
		}
	})
}

func TestAJobThatGoesFromAPartitionToItsGPUIsNotBilledTwice(t *testing.T) {
	onNode(t, func(n *node) {
		step := workload.Use{Device: quarter, Workload: workload.Workload{JobID: "7"}}
		n.use(step)
		pass(100)
		step.Device = gpu(0)
		n.use(step)
		pass(50)
		n.stop()
		pass(20)
		n.run()
		pass(30)
		job := n.must(n.Get("slurm/7"))
		n.wantEnergy(job.Devices[0], 2500, 50, FromCounter)
		n.wantEnergy(job.Devices[1], 10_000, 200, FromCounter)
		n.near("the partition's unmetered time", job.Devices[0].Energy.UnmeteredSeconds(), 0, 2)
	})
}

// Every later release must read this record, which is of format version 1.
func releasedRecord() string {
	const stat = `{"samples":2,"min":1,"max":3,"mean":2,"squares":2}`
	const mark = `{"known":true,"joules":9,"seconds":1,"power":{"joules":2,"seconds":1}}`
	const when = `"2026-12-25T10:00:00Z"`
	stored := `{"id":"slurm/7","automatic":true,"workload":{"namespace":"n","pod":"p","container":"c","job_id":"7","job_partition":"g","user":"u"},` +
		`"owner":5,"lease_ns":6,"start":` + when + `,"end":` + when + `,"sampled":` + when + `,"abandoned":true,"gaps":1,"gap_seconds":2,` +
		`"devices":[{"pci":"0000:0c:00.0","partition":-1,"energy":{"share":1,"counted":{"joules":5,"seconds":1},"summed":{"joules":3,"seconds":4},"unmetered":1,` +
		`"anchor":` + mark + `,"suspect":` + mark + `},`
	var stats strings.Builder
	for name := range strings.FieldsSeq(`power_watts clock_hertz memory_clock_hertz temperature_celsius utilization_ratio memory_used_bytes
		memory_used_ratio pcie_sent_bytes_per_second pcie_received_bytes_per_second pcie_bandwidth_raw`) {
		stats.WriteString(`"` + name + `":` + stat + `,`)
	}
	return stored + stats.String() + `"ecc_correctable":{"known":true,"total":1,"last":2},"ecc_uncorrectable":{"known":true,"total":0,"last":0},` +
		`"throttled":{"seconds":1,"observed":2},"idle":{"seconds":1,"observed":2}}],"processes":[{"pid":1,"name":"x","first":` + when + `,"last":` + when + `}]}`
}

func TestAStoredJobIsReadWhole(t *testing.T) {
	stored := releasedRecord()
	var job Job
	if err := json.Unmarshal([]byte(stored), &job); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(job); string(again) != stored {
		t.Errorf("got  %s\nwant %s", again, stored)
	}
}

func TestAJobCountsEverySampleOnce(t *testing.T) {
	onNode(t, func(n *node) {
		n.start("a", gpu(3))
		pass(2.25)
		count := func() uint64 { return uint64(n.must(n.Get("a")).Devices[0].PowerWatts.Samples) }
		before := count()
		pass(200)
		if count()-before != 200 {
			n.t.Errorf("200 samples counted as %d", count()-before)
		}
	})
}
