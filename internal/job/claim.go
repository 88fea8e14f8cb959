package job

import (
	"cmp"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/workload"
)

// claim is what a job did on a device at the latest sample, and what it pays for that.
type claim struct {
	processes []workload.Process
	// partners is how many started jobs claim the same processes, if no process tree tells whose they are.
	partners int
	// parent is the claim of the automatic job that has these processes too.
	parent *claim
	share  float64
	method SplitMethod
}

// utilization adds up that of the processes.
func (c *claim) utilization() (busy float64, method SplitMethod) {
	method = ByUtilization
	for i := range c.processes {
		switch p := &c.processes[i]; p.UtilizationMethod {
		case source.UtilizationMeasured:
			busy += p.Utilization
		case source.UtilizationEstimated:
			busy += p.Utilization
			method = max(method, ByOccupancy)
		default:
			method = Equally
		}
	}
	return busy / float64(max(1, c.partners)), method
}

// holdOn returns the job's hold that covers a device, or nil.
func (e *entry) holdOn(key device.Key) *hold {
	for i := range e.holds {
		if h := &e.holds[i]; !e.job.Devices[i].Released && (h.key == key || h.key == device.GPU(key.PCI)) {
			return h
		}
	}
	return nil
}

// dropExited leaves out the processes of the wrapped jobs that have just ended, which
// the list still shows for a moment.
func (t *Tracker) dropExited(uses []workload.Use) []workload.Use {
	var exited []int
	for _, e := range t.entries {
		if e.job.Root != 0 && !e.job.Running() && t.sampledAt.Sub(e.endedAt) <= processLag+interval {
			for i := range e.holds {
				exited = append(exited, e.holds[i].pids...)
			}
		}
	}
	if len(exited) == 0 {
		return uses
	}
	uses = slices.Clone(uses)
	for i := range uses {
		if use := &uses[i]; automaticID(use) == "" {
			use.Processes = slices.DeleteFunc(slices.Clone(use.Processes), func(p workload.Process) bool { return slices.Contains(exited, p.PID) })
		}
	}
	return uses
}

// assignProcesses gives each hold its job's processes. It returns the uses of each
// automatic job by id, and by user those of the processes that are in no job.
func assignProcesses(running []*entry, uses []workload.Use) (byJob, byUser map[string][]workload.Use) {
	var started []*entry
	jobs := map[string]*entry{}
	users := map[string]*entry{}
	for _, e := range running {
		for i := range e.holds {
			e.holds[i].claim = claim{}
		}
		switch {
		case !e.job.Automatic:
			started = append(started, e)
		case e.job.ID == "":
			users[e.job.Workload.User] = e
		default:
			jobs[e.job.ID] = e
		}
	}
	byJob = map[string][]workload.Use{}
	byUser = map[string][]workload.Use{}
	for _, use := range uses {
		if id := automaticID(&use); id != "" {
			byJob[id] = append(byJob[id], use)
			claimWithin(started, &use, id, claimAll(jobs[id], &use))
			continue
		}
		use.Processes = claimStarted(started, &use)
		if len(use.Processes) > 0 {
			byUser[use.User] = append(byUser[use.User], use)
			claimAll(users[use.User], &use)
		}
	}
	return byJob, byUser
}

// claimAll gives a use's processes to a job, and returns its hold if it has one yet.
func claimAll(e *entry, use *workload.Use) *hold {
	if e == nil {
		return nil
	}
	h := e.holdOn(use.Device)
	if h != nil {
		h.processes = append(h.processes, use.Processes...)
	}
	return h
}

// claimWithin finds the started jobs that run within an automatic job.
func claimWithin(started []*entry, use *workload.Use, id string, parent *hold) {
	for _, p := range use.Processes {
		e, h := jobOfProcess(started, use.Device, &p)
		if e == nil {
			continue
		}
		e.job.Within = id
		e.job.Workload.User = cmp.Or(e.job.Workload.User, use.User)
		if parent != nil {
			h.processes = append(h.processes, p)
			h.parent = &parent.claim
		}
	}
}

// claimStarted gives a user's processes to the started jobs, and returns the rest.
func claimStarted(started []*entry, use *workload.Use) (rest []workload.Process) {
	for _, p := range use.Processes {
		if e, h := jobOfProcess(started, use.Device, &p); e != nil {
			e.job.Workload.User = cmp.Or(e.job.Workload.User, use.User)
			h.processes = append(h.processes, p)
			continue
		}
		// A job without a root process takes any process. A process whose ancestors are
		// unknown goes to every job.
		var takers []*hold
		for _, e := range started {
			if h := e.holdOn(use.Device); h != nil && e.job.Within == "" && (e.job.Root == 0 || len(p.Ancestors) == 0) {
				takers = append(takers, h)
			}
		}
		for _, h := range takers {
			h.partners = len(takers)
			h.processes = append(h.processes, p)
		}
		if len(takers) == 0 {
			rest = append(rest, p)
		}
	}
	return rest
}

// jobOfProcess returns the started job on a device whose root is nearest above a process.
func jobOfProcess(started []*entry, key device.Key, p *workload.Process) (*entry, *hold) {
	if len(started) == 0 {
		return nil, nil
	}
	for _, pid := range slices.Concat([]int{p.PID}, p.Ancestors) {
		for _, e := range started {
			if e.job.Root != pid || pid == 0 {
				continue
			}
			if h := e.holdOn(key); h != nil {
				return e, h
			}
		}
	}
	return nil, nil
}
