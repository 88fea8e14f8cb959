package job

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
	"github.com/rdcd/rdcd/internal/topology"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	interval = time.Second
	// maxStep is the longest time that one sample stands for. A longer one is a gap.
	maxStep = 5 * time.Second
)

// Options are a tracker's parts and settings. The first four are required.
type Options struct {
	Engine *telemetry.Engine
	Store  *state.Store
	Log    *zap.Logger
	// Uses says who holds or uses each device. Neither it nor Ended may block.
	Uses func() []workload.Use
	// Ended lists the allocations that a scheduler has ended of late.
	Ended func() []workload.Use
	// Refresh brings Uses and Ended up to date with the scheduler.
	Refresh func(context.Context)
	// UnderTest is true while a diagnostic loads a GPU. That is billed to no job.
	UnderTest func(device.Address) bool
	// Fabric has the RDMA ports that serve each GPU.
	Fabric *topology.Fabric
	// Retention and StorageBytes bound the ended jobs that are kept. Zero is no bound.
	Retention    time.Duration
	StorageBytes int64
	// Exported and Interval say what is sampled anyway. GPUs that no job holds are
	// metered from that, and cause no sampling of their own.
	Exported []field.ID
	Interval time.Duration
}

// Tracker holds the jobs. Its methods are safe for concurrent use.
//
// Each second, sample reads the devices, splits each GPU's energy among those who
// hold it, and follows the workloads. It touches memory only. Whatever needs the
// disk, such as a job's beginning and end, happens in a checkpoint.
type Tracker struct {
	opts    Options
	engine  *telemetry.Engine
	history *history
	changed chan struct{}

	// writing orders changes, and is held while the disk is written. Readers and
	// sampling need only mu.
	writing sync.Mutex
	mu      sync.Mutex
	entries map[string]*entry
	// users has an entry for each user with processes outside any job. These
	// take their part of a GPU and have counters, but no record.
	users map[string]*entry
	gpus  map[device.Address]*gpuAccount

	// sampledAt is the time of the latest sample, and slots the devices then.
	sampledAt time.Time
	slots     []device.Slot
	// unrecorded has the uses of that sample that need a new automatic job, by its id.
	unrecorded  map[string][]workload.Use
	allocations endedAllocations
	lastEvent   uint64
	series      map[seriesKey]*series
	seriesMade  uint64

	sampler              sampler
	watch, exportedWatch *telemetry.Watch
	watched              []device.Key
}

// New returns a tracker with the stored jobs. Those that were running go on once Run runs.
func New(opts Options) *Tracker {
	if opts.Ended == nil {
		opts.Ended = func() []workload.Use { return nil }
	}
	if opts.Refresh == nil {
		opts.Refresh = func(context.Context) {}
	}
	t := &Tracker{
		opts: opts, engine: opts.Engine, history: newHistory(opts), changed: make(chan struct{}, 1),
		entries: map[string]*entry{}, users: map[string]*entry{}, gpus: map[device.Address]*gpuAccount{}, series: map[seriesKey]*series{},
		sampler: sampler{values: map[source.Pair]value{}, previous: map[source.Pair]value{}},
	}
	stored, err := jobTable.All(opts.Store)
	if err != nil {
		opts.Log.Error("some stored jobs cannot be read, and are left as they are", zap.Error(err))
	}
	for id, job := range stored {
		t.entries[id] = storedEntry(job)
	}
	return t
}

// Run samples the running jobs until ctx ends, and then saves them.
func (t *Tracker) Run(ctx context.Context) {
	if t.engine.WaitReady(ctx) != nil {
		return
	}
	t.watchExported()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	t.sample(nil)
	tasks.Go(func() { t.checkpointLoop(ctx) })
	tasks.Go(func() { t.history.pruneLoop(ctx) })
	for {
		select {
		case <-time.After(t.untilSample()):
			t.sample(nil)
		case <-ctx.Done():
			return
		}
	}
}

// untilSample keeps to the daemon's ticks while no job runs. A job is sampled
// halfway between ticks: on the tick, it would see some readings twice and others never.
func (t *Tracker) untilSample() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	wait := tick.Until(interval)
	if t.watch == nil {
		return wait
	}
	if wait > interval/2 {
		return wait - interval/2
	}
	return wait + interval/2
}

// sample brings every running job up to now. A watch, if given, has the devices of a job that is about to begin.
func (t *Tracker) sample(extra *telemetry.Watch) {
	slots := t.engine.Devices()
	tested := t.underTest(slots)
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.slots = slots
	seconds := now.Sub(t.sampledAt).Seconds()
	if now.Sub(t.sampledAt) > maxStep {
		t.interrupt(now)
		seconds = 0
	}
	t.sampledAt = now
	t.sampler.refresh(t.watch, t.exportedWatch, extra)
	t.allocations.update(t.opts.Ended())
	uses := t.dropExited(t.allocations.reassignOrphans(t.opts.Uses()))

	// The time since the last sample is billed to those who held a device then.
	running := t.running()
	byJob, byUser := assignProcesses(running, uses)
	t.splitGPUs(running, tested, seconds)
	events := t.newEvents()
	for _, e := range running {
		t.account(e, uses, tested)
		e.recordEvents(events, tested)
	}
	t.accountNICs()

	t.followUsers(byUser)
	t.followAutomatic(byJob)
	t.syncWatch()
	over := false
	for _, e := range running {
		t.updateCounters(e)
		t.reportOmissions(e)
		over = over || e.isOver(now)
	}
	t.expireCounters()
	if over || len(t.unrecorded)+len(t.allocations.pending) > 0 {
		t.requestCheckpoint()
	}
}

// running lists the entries that are sampled, those of users included.
func (t *Tracker) running() (running []*entry) {
	for _, e := range t.entries {
		if e.job.Running() {
			running = append(running, e)
		}
	}
	for _, e := range t.users {
		running = append(running, e)
	}
	return running
}

func (t *Tracker) underTest(slots []device.Slot) (tested []device.Address) {
	for i := range slots {
		if t.opts.UnderTest != nil && !slots[i].IsPartition() && t.opts.UnderTest(slots[i].PCI) {
			tested = append(tested, slots[i].PCI)
		}
	}
	return tested
}

// interrupt marks a gap up to now, after a restart or after the daemon was stopped
// by a signal. An automatic job is billed for it only if its workload is still there.
func (t *Tracker) interrupt(now time.Time) {
	for _, e := range t.running() {
		e.job.followClock()
		if e.job.Automatic {
			e.setInUse(nil, now)
		}
		e.job.markGap(now)
		e.sampledAt = now
	}
	for _, gpu := range t.gpus {
		gpu.meter.pass(now.Sub(t.sampledAt).Seconds(), 0, false)
	}
}

// account adds the latest sample to a job.
func (t *Tracker) account(e *entry, uses []workload.Use, tested []device.Address) {
	j := &e.job
	j.followClock()
	seconds := t.sampledAt.Sub(e.sampledAt).Seconds()
	for i := range j.Devices {
		u := &j.Devices[i]
		h := &e.holds[i]
		if u.Released {
			continue
		}
		u.HeldSeconds += seconds
		if slices.Contains(tested, h.key.PCI) {
			u.Energy.pause()
			continue
		}
		t.sampler.addStatistics(u, seconds)
		coveredGap := t.sampler.meter(&u.Energy, &u.PowerWatts, h.key, seconds)
		u.Attributed.bill(&u.Energy, h.share, coveredGap)
		u.Attributed.MethodSeconds[h.method] += seconds
		if busy, method := h.utilization(); method.isByProcess() && len(h.processes) > 0 {
			u.OwnUtilization.add(min(1, busy))
		}
		u.Activity.add(&t.sampler, h.key, seconds)
		u.Activity.Lost = u.Activity.Lost || t.gpu(h.key.PCI).lost
		u.Timeline.add(&t.sampler, h.key, t.sampledAt.Sub(j.Start).Seconds())
	}
	if j.Automatic || t.sampledAt.Sub(j.Start) > processLag {
		complete := j.recordProcesses(uses, t.sampledAt)
		e.omitted.processes = e.omitted.processes || !complete
	}
	e.sampledAt = t.sampledAt
	j.Sampled = t.sampledAt
}
