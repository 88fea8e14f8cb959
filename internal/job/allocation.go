package job

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/workload"
)

// attempt names one ended allocation of a batch job.
type attempt struct {
	id  string
	end int64
}

// endedAllocations follows the scheduler's list of the allocations that it has ended.
type endedAllocations struct {
	list []workload.Use
	// known has the attempts in list, and ids their jobs.
	known map[attempt]bool
	ids   map[string]bool
	// pending has the uses of the attempts whose records are yet to be ended.
	pending map[attempt][]workload.Use
}

func (a *endedAllocations) update(list []workload.Use) {
	// The list is long and seldom changes, and Options.Ended returns the same slice until it does.
	if len(list) == len(a.list) && (len(list) == 0 || &list[0] == &a.list[0]) {
		return
	}
	known := map[attempt]bool{}
	a.ids = map[string]bool{}
	if a.pending == nil {
		a.pending = map[attempt][]workload.Use{}
	}
	for i := range list {
		key := attempt{automaticID(&list[i]), list[i].End.UnixNano()}
		if !a.known[key] {
			a.pending[key] = append(a.pending[key], list[i])
		}
		known[key] = true
		a.ids[key.id] = true
	}
	a.list = list
	a.known = known
}

// reassignOrphans gives the processes that outlive their batch job to their user.
func (a *endedAllocations) reassignOrphans(uses []workload.Use) []workload.Use {
	if len(a.ids) == 0 {
		return uses
	}
	uses = slices.Clone(uses)
	for i := range uses {
		if use := &uses[i]; !use.Allocated && a.ids[automaticID(use)] {
			use.Workload = workload.Workload{User: use.User}
			use.Details = workload.Details{}
		}
	}
	return uses
}

// endAllocations ends the records of the allocations that have ended, at their true
// times. The caller holds writing.
func (t *Tracker) endAllocations() {
	t.mu.Lock()
	pending := t.allocations.pending
	t.allocations.pending = nil
	t.mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(pending), func(a, b attempt) int { return cmp.Compare(a.end, b.end) }) {
		uses := pending[key]
		if t.history.isTooOld(uses[0].End) {
			continue
		}
		latest := t.lookUp(key.id)
		earlier := t.lookUp(datedID(key.id, cmp.Or(uses[0].Start, uses[0].End)))
		t.mu.Lock()
		t.endAllocation(t.recordOf(key.id, uses, latest, earlier), &uses[0])
		t.mu.Unlock()
	}
}

// recordOf picks an ended allocation's record, or makes one if the daemon never saw it.
// latest is the job that has the id, and earlier the one that has its dated id. Either may be nil.
func (t *Tracker) recordOf(id string, uses []workload.Use, latest, earlier *entry) *entry {
	use := &uses[0]
	switch {
	case earlier != nil:
		return earlier
	case latest == nil:
	case latest.job.Start.After(use.End): // a later attempt has the id
		id = datedID(id, cmp.Or(use.Start, use.End))
	case latest.job.matches(use):
		return latest
	default:
		t.retire(latest)
	}
	e := newEntry(Job{ID: id, Automatic: true}, cmp.Or(use.Start, use.End))
	for _, use := range uses[:min(len(uses), maxDevices)] {
		e.job.addDevice(use.Device, t.slots)
		e.holds = append(e.holds, hold{key: use.Device})
	}
	return e
}

func (t *Tracker) endAllocation(e *entry, use *workload.Use) {
	j := &e.job
	if j.Final {
		return
	}
	if j.Running() {
		t.finish(e)
	}
	j.describe(use)
	if use.End.Sub(j.Sampled) > maxStep {
		j.markGap(use.End)
	} else {
		j.skipTo(use.End)
	}
	if j.Sampled.Before(j.Start) { // the wall clock was set back
		j.Sampled = j.Start
	}
	for i := range j.Devices {
		u := &j.Devices[i]
		u.HeldSeconds = min(u.HeldSeconds, j.Sampled.Sub(j.Start).Seconds())
	}
	j.End = j.Sampled
	j.Final = true
	e.unsaved = true
	e.endedAt = time.Now()
	t.entries[j.ID] = e
	t.updateCounters(e)
}
