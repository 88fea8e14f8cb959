package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

// The ids of automatic jobs begin with these.
const (
	podPrefix   = "pod/"
	slurmPrefix = "slurm/"
)

// How long a vanished workload is waited for. A Slurm job that is known only by
// its processes vanishes between its steps, while it still holds its GPUs.
const (
	podGracePeriod   = 20 * time.Second
	slurmGracePeriod = 10 * time.Minute
)

func automaticID(w workload.Workload) string {
	switch {
	case w.Pod != "":
		return podPrefix + w.Namespace + "/" + w.Pod
	case w.JobID != "":
		return slurmPrefix + w.JobID
	default:
		return ""
	}
}

// automaticJobs groups uses by the job that they belong to.
func automaticJobs(uses []workload.Use) map[string][]workload.Use {
	jobs := map[string][]workload.Use{}
	for _, use := range uses {
		if id := automaticID(use.Workload); id != "" {
			jobs[id] = append(jobs[id], use)
		}
	}
	return jobs
}

// follow keeps an automatic job in step with its workload, and reports whether
// that has vanished or returned.
func (e *entry) follow(uses []workload.Use, slots []device.Slot, now time.Time) (changed bool) {
	gone := len(uses) == 0
	wasGone := e.vanished != nil
	switch {
	case gone && !wasGone:
		e.vanish(now)
	case !gone:
		e.vanished = nil
	}
	for _, use := range uses {
		w := &e.job.Workload
		w.Namespace = use.Namespace
		w.Pod = use.Pod
		w.JobID = use.JobID
		w.User = cmp.Or(w.User, use.User)
		w.JobPartition = cmp.Or(w.JobPartition, use.JobPartition)
		switch {
		case e.job.covers(use.Device):
		case len(e.job.Devices) < MaxDevices:
			e.job.addDevice(use.Device, slots)
		default:
			e.omitted.devices = true
		}
	}
	return gone != wasGone
}

// vanish freezes the job's report, and starts the wait for its workload to return.
func (e *entry) vanish(now time.Time) {
	ended := e.job.clone()
	ended.End = ended.Sampled
	e.vanished = &ended
	e.expires = now.Add(podGracePeriod)
	if ended.Workload.Pod == "" {
		e.expires = now.Add(slurmGracePeriod)
	}
}

// beginAutomatic starts a job for each workload that has none, and returns the
// entries that it changed. They are in memory even if the disk then refuses them.
func (t *Tracker) beginAutomatic(seen map[string][]workload.Use, now time.Time) (changed []*entry) {
	running := t.count(func(j *Job) bool { return j.Automatic && j.Running() })
	slots := t.engine.Devices()
	for id, uses := range seen {
		old := t.entries[id]
		if old != nil && old.job.Running() {
			continue
		}
		if running >= MaxAutomatic {
			t.engine.Limits().Reached(automaticLimit, "%d automatic jobs are running, so %q has no report", running, id)
			continue
		}
		e := &entry{job: Job{ID: id, Automatic: true, Start: now, Sampled: now, Boot: currentBoot()}, sampler: sampler{last: now}}
		if old != nil && old.job.Workload.Pod == "" {
			// Slurm does not give an id twice, so this is the same job again.
			e.job = old.job
			e.job.End = time.Time{}
			e.job.markGap(now)
		} else if old != nil {
			// Kubernetes does give a name twice, and the earlier pod keeps its report.
			old.job.ID = fmt.Sprintf("%s@%d", id, old.job.Start.Unix())
			old.unsaved = true
			t.entries[old.job.ID] = old
			changed = append(changed, old)
		}
		e.follow(uses, slots, now)
		slices.SortFunc(e.job.Devices, func(a, b Usage) int { return a.Key().Compare(b.Key()) })
		t.syncWatch(e, slots)
		t.entries[id] = e
		changed = append(changed, e)
		running++
	}
	return changed
}

func (t *Tracker) count(matches func(*Job) bool) (n int) {
	for _, e := range t.entries {
		if matches(&e.job) {
			n++
		}
	}
	return n
}
