package job

import (
	"cmp"
	"fmt"
	"time"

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

// datedID is the id that a job gets when a later one takes its own, as after a requeue.
func (j *Job) datedID() string { return datedID(j.ID, cmp.Or(j.Allocated, j.Start)) }

func datedID(id string, start time.Time) string { return fmt.Sprintf("%s@%d", id, start.Unix()) }

// renameToDated frees a job's id for another job.
func (t *Tracker) renameToDated(e *entry) {
	delete(t.entries, e.job.ID)
	e.job.ID = e.job.datedID()
	e.unsaved = true
	t.entries[e.job.ID] = e
}

// matches reports whether a use with the job's id belongs to the job, and not to a later
// attempt or to another pod of the same name.
func (j *Job) matches(use *workload.Use) bool {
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
