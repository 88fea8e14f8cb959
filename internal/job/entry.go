package job

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// The grace periods of a workload that has left a device. A batch job that is known
// only by its processes leaves between its steps, while it still holds its GPUs.
const (
	podGracePeriod   = 20 * time.Second
	batchGracePeriod = 10 * time.Minute
)

// entry is a job, with what keeps it up to date while it runs.
//
// When a workload leaves a device, a grace period begins. The sampling goes on, but
// readers get a frozen copy of the figures as they were when it left. If the workload
// returns, the copy is dropped and the time between counts. If the grace period runs
// out or another job takes the device, the copy becomes the job's final figures.
type entry struct {
	job   Job
	holds []hold // one for each of job.Devices
	// sampledAt is the time of its latest sample, on the monotonic clock.
	sampledAt time.Time
	expires   time.Time // of its lease
	unsaved   bool      // it began or ended on its own, and that is not stored yet
	// endedAt is when it ended or, if it had ended before, was loaded.
	endedAt time.Time
	// eventsFrom is the time up to which events are recorded already.
	eventsFrom time.Time
	// frozenReport is what readers get once the workload has left all of its devices.
	frozenReport *Job
	// omitted is what the job had no room for, and reported what has been said of that.
	omitted, reported omissions
}

// hold is a job's hold on one device.
type hold struct {
	key device.Key
	// frozen is the usage when the workload left. It is set during the grace period, which ends at expires.
	frozen  *Usage
	expires time.Time
	claim
	// pids are the processes that it last had. One that faults is gone by the time that is known.
	pids []int
	// counted is how much of this usage has been added to the workload's counters.
	counted Totals
}

func newEntry(job Job, now time.Time) *entry {
	job.Start = now
	job.Sampled = now
	job.Boot = currentBoot()
	return &entry{job: job, sampledAt: now, expires: now.Add(job.Lease), eventsFrom: now}
}

func storedEntry(job Job) *entry {
	now := time.Now()
	e := &entry{job: job, sampledAt: now, expires: now.Add(job.Lease), endedAt: now, eventsFrom: job.Sampled}
	for i := range job.Devices {
		u := &job.Devices[i]
		if !u.Attributed.Known && job.Running() {
			// An earlier release began it, and counted each device for the whole job.
			u.Attributed.Billed, _ = u.Energy.Joules()
			u.HeldSeconds = job.Held(u)
		}
		e.holds = append(e.holds, hold{key: u.Key(), counted: u.totals()})
	}
	return e
}

// Held returns how long the job held one of its devices.
func (j *Job) Held(u *Usage) float64 {
	if u.Attributed.Known || u.HeldSeconds > 0 {
		return u.HeldSeconds
	}
	return max(0, j.Sampled.Sub(j.Start).Seconds())
}

func (e *entry) report() Job {
	if e.frozenReport != nil {
		return e.frozenReport.clone()
	}
	job := e.job.clone()
	for i := range e.holds {
		if frozen := e.holds[i].frozen; frozen != nil {
			job.Devices[i] = *frozen
			job.Devices[i].Released = true
		}
	}
	return job
}

// heldKeys adds to keys the devices that the job holds, including those in a grace period.
func (e *entry) heldKeys(keys []device.Key) []device.Key {
	for i := range e.holds {
		if key := e.holds[i].key; e.job.Running() && !e.job.Devices[i].Released && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// setInUse says which devices the workload has now. It starts the grace period of each
// device that the workload has left, and ends that of the others.
func (e *entry) setInUse(inUse []device.Key, now time.Time) {
	if slices.ContainsFunc(e.holds, func(h hold) bool { return slices.Contains(inUse, h.key) }) {
		e.frozenReport = nil
	} else if e.frozenReport == nil {
		e.frozenReport = new(e.report())
		e.frozenReport.End = e.frozenReport.Sampled
	}
	for i := range e.holds {
		switch h := &e.holds[i]; {
		case slices.Contains(inUse, h.key):
			h.frozen = nil
		case h.frozen == nil && !e.job.Devices[i].Released:
			h.frozen = new(e.job.Devices[i])
			h.expires = now.Add(e.job.gracePeriod())
		}
	}
}

func (j *Job) gracePeriod() time.Duration {
	switch {
	case j.Workload.Pod != "":
		return podGracePeriod
	case j.Workload.JobID != "":
		return batchGracePeriod
	default:
		return 0
	}
}

// release ends a job's hold on a device. The energy of its grace period goes back to the GPU, as unheld.
func (t *Tracker) release(e *entry, i int) {
	u := &e.job.Devices[i]
	h := &e.holds[i]
	if h.frozen != nil {
		t.gpu(h.key.PCI).unheld.Joules += u.Attributed.Joules - h.frozen.Attributed.Joules
		*u = *h.frozen
		h.frozen = nil
	}
	u.Released = true
}

// take gives a job a device that it does not hold, for the first time or again.
func (t *Tracker) take(e *entry, key device.Key) {
	at := slices.IndexFunc(e.holds, func(h hold) bool { return h.key == key })
	if at < 0 {
		at = len(e.holds)
		e.job.addDevice(key, t.slots)
		e.holds = append(e.holds, hold{key: key})
	}
	alone := true
	for _, other := range t.running() {
		for i := range other.holds {
			h := &other.holds[i]
			switch {
			case !overlap(h.key, key) || other.job.Devices[i].Released:
			case other == e && h.key.IsPartition() && !key.IsPartition(): // it would count twice
				t.release(e, i)
			case h.frozen != nil && e.job.gracePeriod() > 0:
				t.release(other, i)
			case other != e:
				alone = false
			}
		}
	}
	u := &e.job.Devices[at]
	u.Released = false
	// What the counters gained since it last held the device is not the job's.
	u.Energy.pause()
	u.CorrectableErrors.pause()
	u.UncorrectableErrors.pause()
	t.sampler.begin(u)
	u.Attributed.Billed, _ = u.Energy.Joules()
	u.Attributed.GapShare = 0
	if alone {
		u.Attributed.GapShare = 1
	}
}

// overlap reports whether two keys name the same device, or a GPU and a part of it.
func overlap(a, b device.Key) bool {
	return a.PCI == b.PCI && (a == b || !a.IsPartition() || !b.IsPartition())
}

func (e *entry) isOver(now time.Time) bool {
	if e.job.Automatic {
		return len(e.heldKeys(nil)) == 0
	}
	return e.job.Lease > 0 && now.After(e.expires)
}

// finish ends a job that nobody stops.
func (t *Tracker) finish(e *entry) {
	ended := e.report()
	ended.End = ended.Sampled
	ended.Abandoned = !ended.Automatic
	for i := range e.holds {
		t.release(e, i)
	}
	e.job = ended
	e.frozenReport = nil
	e.unsaved = true
	e.endedAt = time.Now()
}
