package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	podPrefix = "pod/"
	// idLifetime is how long after its last process a batch job's id still means that job.
	idLifetime = 7 * 24 * time.Hour
)

// automaticPrefixes are what the ids of automatic jobs begin with.
var automaticPrefixes = func() []string {
	prefixes := []string{podPrefix}
	for _, scheduler := range workload.Schedulers {
		prefixes = append(prefixes, batchID(scheduler, ""))
	}
	return prefixes
}()

func batchID(scheduler workload.Scheduler, id string) string {
	return string(cmp.Or(scheduler, workload.Slurm)) + "/" + id
}

func automaticID(use *workload.Use) string {
	switch {
	case use.Pod != "":
		return podPrefix + use.Namespace + "/" + use.Pod
	case use.JobID != "":
		return batchID(use.Details.Scheduler, use.JobID)
	default:
		return ""
	}
}

// alias is an array task's other id. Only its latest attempt has one.
func (j *Job) alias() string {
	if j.Details.ArrayID == "" || j.ID != batchID(j.Details.Scheduler, j.Workload.JobID) {
		return ""
	}
	return batchID(j.Details.Scheduler, j.Details.ArrayID)
}

// earlierID is the id of a job once a later one has taken its own.
func (j *Job) earlierID() string { return datedID(j.ID, cmp.Or(j.Allocated, j.Start)) }

func datedID(id string, start time.Time) string { return fmt.Sprintf("%s@%d", id, start.Unix()) }

// moveAside keeps a job under its earlier id.
func (t *Tracker) moveAside(e *entry) {
	delete(t.entries, e.job.ID)
	e.job.ID = e.job.earlierID()
	e.unsaved = true
	t.entries[e.job.ID] = e
}

// isOf reports whether a use with the job's id is the job's. It is not if it is of
// a later attempt, or of another pod of the same name.
func (j *Job) isOf(use *workload.Use) bool {
	switch {
	case use.Pod != "" && use.Details.PodUID != "" && j.Details.PodUID != "":
		return use.Details.PodUID == j.Details.PodUID
	case use.Pod != "":
		return j.Running()
	case use.Start.IsZero():
		return j.Running() || time.Since(j.End) < idLifetime
	case !j.Allocated.IsZero():
		return use.Start.Equal(j.Allocated)
	default:
		return j.Sampled.After(use.Start) && j.Start.After(use.Start.Add(-maxStep))
	}
}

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
		case at < 0 && len(e.holds) >= MaxDevices:
			e.omitted.devices = true
		case at < 0 || e.job.Devices[at].Released:
			t.take(e, key)
		}
		held = append(held, key)
	}
	e.wait(t.last, func(key device.Key) bool { return slices.Contains(held, key) })
	for i := range e.holds {
		if h := &e.holds[i]; h.kept != nil && !t.last.Before(h.expires) {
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
		if uses := byJob[id]; len(uses) > 0 && e.job.isOf(&uses[0]) {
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
		if t.users[name] == nil && len(t.users) < MaxAutomatic {
			t.users[name] = newEntry(Job{Automatic: true}, t.last)
		}
	}
	for name, e := range t.users {
		t.follow(e, byUser[name])
		if e.isOver(t.last) {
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
	same := old != nil && old.job.isOf(&uses[0])
	if same && (old.job.Running() || old.job.Final) {
		return
	}
	running := 0
	for _, e := range t.entries {
		if e.job.Automatic && e.job.Running() && e.vanished == nil {
			running++
		}
	}
	if running >= MaxAutomatic {
		t.engine.Limits().Reached(automaticLimit, "%d automatic jobs are running, so %q has no report", running, id)
		return
	}
	e := newEntry(Job{ID: id, Automatic: true}, t.last)
	if same {
		e = old
		e.resume(t.last)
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
	t.moveAside(e)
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
	e.last = now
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

func (t *Tracker) count(matches func(*Job) bool) (n int) {
	for _, e := range t.entries {
		if matches(&e.job) {
			n++
		}
	}
	return n
}
