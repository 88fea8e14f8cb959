package job

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	interval = time.Second
	// checkpointInterval is the most that a crash costs a running job's figures.
	checkpointInterval = 15 * time.Second
)

var table = state.Table[Job]{Name: "jobs"}

// Tracker holds the jobs. Its methods are safe for concurrent use.
type Tracker struct {
	engine *telemetry.Engine
	store  *state.Store
	uses   func() []workload.Use
	log    *zap.Logger

	// writing orders changes, and is held while the disk is written. Readers and
	// sampling need only mu.
	writing sync.Mutex
	mu      sync.Mutex
	entries map[string]*entry
}

// entry is a job, with what keeps it up to date while it runs.
type entry struct {
	job Job
	sampler
	watched []device.Key
	expires time.Time // of its lease, or of the wait for a vanished workload
	unsaved bool      // it ended on its own, and that is not stored yet
	// vanished is an automatic job as it was when its workload was last seen. It
	// is what readers get, while the job itself goes on in case the workload returns.
	vanished *Job
	reported omissions
}

func (e *entry) report() Job {
	if e.vanished != nil {
		return e.vanished.clone()
	}
	return e.job.clone()
}

// New returns a tracker with the stored jobs. Those that were running go on once Run runs.
func New(engine *telemetry.Engine, store *state.Store, uses func() []workload.Use, log *zap.Logger) *Tracker {
	t := &Tracker{engine: engine, store: store, uses: uses, log: log, entries: map[string]*entry{}}
	stored, err := table.All(store)
	if err != nil {
		log.Error("some stored jobs cannot be read, and are left as they are", zap.Error(err))
	}
	now := time.Now()
	for id, job := range stored {
		e := &entry{job: job, sampler: sampler{last: now}, expires: now.Add(job.Lease)}
		if job.Running() && job.Automatic {
			e.vanish(now)
		}
		if job.Running() {
			e.job.markGap(now)
		}
		t.entries[id] = e
	}
	return t
}

// Run samples the running jobs until ctx ends, and then saves them.
func (t *Tracker) Run(ctx context.Context) {
	if t.engine.WaitReady(ctx) != nil {
		return
	}
	var saver sync.WaitGroup
	defer saver.Wait()
	changed := make(chan struct{}, 1)
	saver.Go(func() { t.checkpointLoop(ctx, changed) })

	for ctx.Err() == nil {
		if t.sample(time.Now()) {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
		select {
		case <-time.After(t.untilSample()):
		case <-ctx.Done():
		}
	}
}

// untilSample keeps to the daemon's ticks while no job runs. A job is sampled
// halfway between ticks: on the tick, it would see some readings twice and others never.
func (t *Tracker) untilSample() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	wait := tick.Until(interval)
	for _, e := range t.entries {
		if e.job.Running() {
			return (wait+interval/2-1)%interval + 1
		}
	}
	return wait
}

// sample touches memory only, so that a slow disk costs no sample. It reports
// whether a job has to begin or end.
func (t *Tracker) sample(now time.Time) (changed bool) {
	uses := t.uses()
	slots := t.engine.Devices()
	seen := automaticJobs(uses)
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, e := range t.entries {
		if !e.job.Running() {
			continue
		}
		if e.job.Automatic {
			changed = e.follow(seen[id], slots, now) || changed
			delete(seen, id)
		}
		t.syncWatch(e, slots)
		e.take(&e.job, now, uses)
		t.reportOmissions(e)
		changed = changed || e.isOver(now)
	}
	return changed || len(seen) > 0
}

func (e *entry) isOver(now time.Time) bool {
	return (e.vanished != nil || e.job.Lease > 0) && now.After(e.expires)
}

// syncWatch watches those of a job's devices that are listed, and their GPUs. One
// that is missing, as after a restart, is taken up when it appears.
func (t *Tracker) syncWatch(e *entry, slots []device.Slot) {
	var keys []device.Key
	for i := range e.job.Devices {
		key := e.job.Devices[i].Key()
		for _, slot := range slots {
			if (slot.Key == key || slot.Key == device.GPU(key.PCI)) && !slices.Contains(keys, slot.Key) {
				keys = append(keys, slot.Key)
			}
		}
	}
	if len(keys) == 0 || slices.Equal(keys, e.watched) {
		return
	}
	// A refused watch is tried again at the next sample, and meanwhile shows as unmetered time.
	if watch, err := t.engine.Watch(telemetry.Spec{Devices: keys, Fields: sampledFields(), Interval: interval, Relaxed: true}); err == nil {
		e.release()
		e.watch = watch
		e.watched = keys
	}
}

func (e *entry) release() {
	if e.watch != nil {
		e.watch.Close()
	}
	e.watch = nil
	e.watched = nil
	e.readings = nil
}

func (t *Tracker) checkpointLoop(ctx context.Context, changed <-chan struct{}) {
	for failing := false; ctx.Err() == nil; {
		select {
		case <-time.After(tick.Until(checkpointInterval)):
		case <-changed:
		case <-ctx.Done():
		}
		err := t.checkpoint(time.Now())
		if err != nil && !failing {
			t.log.Error("running jobs cannot be saved; they go on in memory", zap.Error(err))
		}
		failing = err != nil
	}
}

// checkpoint begins and ends the jobs that nobody starts or stops, and saves what has changed.
func (t *Tracker) checkpoint(now time.Time) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	seen := automaticJobs(t.uses())

	t.mu.Lock()
	saved := map[string]Job{}
	for id, e := range t.entries {
		if e.job.Running() && e.isOver(now) {
			e.finish(now)
			e.unsaved = true
		}
		if e.job.Running() || e.unsaved {
			saved[id] = e.report()
		}
	}
	for _, e := range t.beginAutomatic(seen, now) {
		saved[e.job.ID] = e.report()
	}
	overLimit := t.overLimit()
	t.mu.Unlock()

	if len(saved)+len(overLimit) == 0 {
		return nil
	}
	err := t.commit(saved, overLimit, func() {
		for id := range saved {
			t.entries[id].unsaved = false
		}
	})
	if err != nil {
		// Memory stays bounded while the disk refuses. The next start removes them there.
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forget(overLimit)
	}
	return err
}

// finish ends a job whose lease ran out or whose workload stayed away.
func (e *entry) finish(now time.Time) {
	if e.vanished != nil {
		e.job = *e.vanished
		e.vanished = nil
	} else {
		e.job.End = now
		e.job.Abandoned = true
	}
	e.release()
	e.values = nil
}

// commit writes to the disk and then, only if that worked, changes memory. The caller holds writing.
func (t *Tracker) commit(put map[string]Job, remove []string, apply func()) error {
	err := t.store.Update(func(tx *state.Tx) error {
		for id, job := range put {
			table.Put(tx, id, job)
		}
		for _, id := range remove {
			table.Delete(tx, id)
		}
		return nil
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		return err
	}
	apply()
	t.forget(remove)
	return nil
}

func (t *Tracker) forget(ids []string) {
	for _, id := range ids {
		if e := t.entries[id]; e != nil {
			e.release()
			delete(t.entries, id)
		}
	}
}

// overLimit names the ended jobs that pass the limits, the oldest first. A user's
// jobs have a limit of their own, so that nobody can push out those of others.
func (t *Tracker) overLimit() (ids []string) {
	var ended []*Job
	for _, e := range t.entries {
		if !e.job.Running() {
			ended = append(ended, &e.job)
		}
	}
	slices.SortFunc(ended, func(a, b *Job) int { return cmp.Or(b.End.Compare(a.End), cmp.Compare(a.ID, b.ID)) })
	kept := 0
	byUser := map[uint32]int{}
	for _, job := range ended {
		if job.Owner != nil {
			byUser[*job.Owner]++
		}
		if kept >= MaxEnded || job.Owner != nil && byUser[*job.Owner] > MaxEndedPerUser {
			ids = append(ids, job.ID)
		} else {
			kept++
		}
	}
	return ids
}
