package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

// describe adds what a use says of the job.
func (j *Job) describe(use *workload.Use) {
	w := &j.Workload
	w.Namespace = use.Namespace
	w.Pod = use.Pod
	w.JobID = use.JobID
	w.User = cmp.Or(w.User, use.User)
	w.JobPartition = cmp.Or(w.JobPartition, use.JobPartition)
	d := &j.Details
	d.Scheduler = cmp.Or(d.Scheduler, use.Details.Scheduler)
	d.Account = cmp.Or(d.Account, use.Details.Account)
	d.Node = cmp.Or(d.Node, use.Details.Node)
	d.ArrayID = cmp.Or(d.ArrayID, use.Details.ArrayID)
	d.Restarts = max(d.Restarts, use.Details.Restarts)
	d.PodUID = cmp.Or(d.PodUID, use.Details.PodUID)
	if len(use.Details.Labels) > 0 {
		d.Labels = use.Details.Labels
	}
	j.Allocated = cmp.Or(j.Allocated, use.Start)
}

// follow keeps an automatic job's devices in step with its workload's.
func (t *Tracker) follow(e *entry, uses []workload.Use) {
	var held []device.Key
	for i := range uses {
		e.job.describe(&uses[i])
		key := uses[i].Device
		if whole := device.GPU(key.PCI); e.job.covers(whole) {
			key = whole
		}
		at := slices.IndexFunc(e.holds, func(h hold) bool { return h.key == key })
		switch {
		case at < 0 && len(e.holds) >= maxDevices:
			e.omitted.devices = true
		case at < 0 || e.job.Devices[at].Released:
			t.take(e, key)
		}
		held = append(held, key)
	}
	e.setInUse(held, t.sampledAt)
	for i := range e.holds {
		if h := &e.holds[i]; h.frozen != nil && !t.sampledAt.Before(h.expires) {
			t.release(e, i)
		}
	}
}

// followAutomatic follows each running automatic job, and notes the uses that are of none.
func (t *Tracker) followAutomatic(byJob map[string][]workload.Use) {
	for id, e := range t.entries {
		if !e.job.Running() || !e.job.Automatic {
			continue
		}
		if uses := byJob[id]; len(uses) > 0 && e.job.matches(&uses[0]) {
			t.follow(e, uses)
			delete(byJob, id)
		} else {
			t.follow(e, nil)
		}
	}
	t.unrecorded = byJob
}

func (t *Tracker) followUsers(byUser map[string][]workload.Use) {
	for name := range byUser {
		if t.users[name] == nil && len(t.users) < maxAutomatic {
			t.users[name] = newEntry(Job{Automatic: true}, t.sampledAt)
		}
	}
	for name, e := range t.users {
		t.follow(e, byUser[name])
		if e.isOver(t.sampledAt) {
			delete(t.users, name)
		}
	}
}

// beginAutomatic starts a job for each workload that has none. The job is in memory
// even if the disk then refuses it. The caller holds writing.
func (t *Tracker) beginAutomatic() {
	t.mu.Lock()
	unrecorded := t.unrecorded
	t.unrecorded = nil
	t.mu.Unlock()
	for id, uses := range unrecorded {
		old := t.lookUp(id)
		t.mu.Lock()
		t.beginOne(id, uses, old)
		t.mu.Unlock()
	}
}

func (t *Tracker) beginOne(id string, uses []workload.Use, old *entry) {
	same := old != nil && old.job.matches(&uses[0])
	if same && (old.job.Running() || old.job.Final) {
		return
	}
	running := 0
	for _, e := range t.entries {
		if e.job.Automatic && e.job.Running() && e.frozenReport == nil {
			running++
		}
	}
	if running >= maxAutomatic {
		t.engine.Limits().Reached(automaticLimit, "%d automatic jobs are running, so %q has no report", running, id)
		return
	}
	e := newEntry(Job{ID: id, Automatic: true}, t.sampledAt)
	if same {
		e = old
		e.resume(t.sampledAt)
	} else if old != nil {
		t.retire(old)
	}
	t.follow(e, uses)
	if !same {
		e.backdate(uses[0].Start)
	}
	e.unsaved = true
	t.entries[id] = e
}

// retire ends a job if it still runs, and makes room for the next of its id.
func (t *Tracker) retire(e *entry) {
	if e.job.Running() {
		t.finish(e)
	}
	t.renameToDated(e)
}

// resume lets an ended job run again, with no device yet.
func (e *entry) resume(now time.Time) {
	e.job.End = time.Time{}
	for i := range e.job.Devices {
		u := &e.job.Devices[i]
		u.HeldSeconds = e.job.Held(u)
		u.Released = true
		e.holds[i].counted = u.totals()
	}
	e.job.Sampled = now
	e.sampledAt = now
	e.eventsFrom = now
}

// backdate moves a new job's start back to its allocation's, if that is known.
func (e *entry) backdate(start time.Time) {
	j := &e.job
	if start.IsZero() || !start.Before(j.Start) {
		return
	}
	missed := j.Start.Sub(start)
	j.Start = start
	if missed > maxStep {
		j.Gaps++
		j.GapSeconds += missed.Seconds()
	}
	for i := range j.Devices {
		j.Devices[i].HeldSeconds += missed.Seconds()
		j.Devices[i].Energy.Unmetered += missed.Seconds()
	}
}
