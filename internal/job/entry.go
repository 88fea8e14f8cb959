package job

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// How long a workload that has left a device is waited for. A batch job that is known
// only by its processes leaves between its steps, while it still holds its GPUs.
const (
	podGracePeriod   = 20 * time.Second
	batchGracePeriod = 10 * time.Minute
)

// entry is a job, with what keeps it up to date while it runs.
//
// When a workload leaves a device, the job waits for it. Readers get the figures as
// they were then, while the sampling goes on. If the workload returns, the time between
// counts. If the wait runs out or another job takes the device, that time is dropped.
type entry struct {
	job   Job
	holds []hold // one for each of job.Devices
	// last is the time of its latest sample, on the monotonic clock.
	last    time.Time
	expires time.Time // of its lease
	unsaved bool      // it began or ended on its own, and that is not stored yet
	// endedAt is when it ended or, if it had ended before, was loaded.
	endedAt time.Time
	// eventsFrom is the time up to which events are recorded already.
	eventsFrom time.Time
	// vanished is what readers get while the job waits for all of its devices.
	vanished          *Job
	omitted, reported omissions
}

// hold is a job's hold on one device.
type hold struct {
	key device.Key
	// kept is the usage when the workload left. It is nil unless the job waits, until expires.
	kept    *Usage
	expires time.Time
	claim
	// pids are the processes that it last had. One that faults is gone by the time that is known.
	pids []int
	// counted is what the workload's counters have of this usage.
	counted Totals
}

func newEntry(job Job, now time.Time) *entry {
	job.Start = now
	job.Sampled = now
	job.Boot = currentBoot()
	return &entry{job: job, last: now, expires: now.Add(job.Lease), eventsFrom: now}
}

func storedEntry(job Job) *entry {
	now := time.Now()
	e := &entry{job: job, last: now, expires: now.Add(job.Lease), endedAt: now, eventsFrom: job.Sampled}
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
	if e.vanished != nil {
		return e.vanished.clone()
	}
	job := e.job.clone()
	for i := range e.holds {
		if kept := e.holds[i].kept; kept != nil {
			job.Devices[i] = *kept
			job.Devices[i].Released = true
		}
	}
	return job
}

// heldKeys adds to keys the devices that the job holds or waits for.
func (e *entry) heldKeys(keys []device.Key) []device.Key {
	for i := range e.holds {
		if key := e.holds[i].key; e.job.Running() && !e.job.Devices[i].Released && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// wait starts the wait for each device that the workload has left, and ends it for the others.
func (e *entry) wait(now time.Time, holds func(device.Key) bool) {
	holdsAny := false
	for i := range e.holds {
		holdsAny = holdsAny || holds(e.holds[i].key)
	}
	if holdsAny {
		e.vanished = nil
	} else if e.vanished == nil {
		e.vanished = new(e.report())
		e.vanished.End = e.vanished.Sampled
	}
	for i := range e.holds {
		switch h := &e.holds[i]; {
		case holds(h.key):
			h.kept = nil
		case h.kept == nil && !e.job.Devices[i].Released:
			h.kept = new(e.job.Devices[i])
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

// release ends a job's hold on a device. What it was billed while it waited was nobody's.
func (t *Tracker) release(e *entry, i int) {
	u := &e.job.Devices[i]
	h := &e.holds[i]
	if h.kept != nil {
		t.gpu(h.key.PCI).unheld.Joules += u.Attributed.Joules - h.kept.Attributed.Joules
		*u = *h.kept
		h.kept = nil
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
			case h.kept != nil && e.job.gracePeriod() > 0:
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
	t.begin(u)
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
	e.vanished = nil
	e.unsaved = true
	e.endedAt = time.Now()
}
