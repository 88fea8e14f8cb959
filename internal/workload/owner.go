package workload

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// ownerLookup finds the owners of processes in /proc, and caches what it reads for one poll.
type ownerLookup struct {
	*processScan
	known   map[int]ownedProcess
	jobIDs  map[string]string // by SLUID
	parents map[int]int
	pods    map[string]Workload // by UID; read when first needed
}

// identify also reports whether the process is one of the daemon's own workers.
func (l *ownerLookup) identify(ctx context.Context, pid int) (owned ownedProcess, isWorker bool) {
	if owned, ok := l.known[pid]; ok {
		return owned, false
	}
	p := l.process(pid)
	owned.Name = clean(p.name())
	if owned.Name == "rdcd-worker" && p.parent() == os.Getpid() {
		return owned, true
	}
	owned.Ancestors = l.ancestors(p)
	place := p.placement()
	// Any user can name a unit as Flux does, so only those of the user flux count.
	if place.managerUID != "" && l.users.name(ctx, place.managerUID) != "flux" {
		place.job = ""
	}
	if place.job != "" && !place.daemon {
		owned.scheduler = place.scheduler
		owned.owner.JobID = l.jobID(place, p)
	} else if place.podUID != "" {
		owned.podUID = place.podUID
		owned.owner = l.pod(owned.podUID)
	}
	// A user id in a pod is the image's, and says nothing of who ran it.
	if owned.podUID == "" && p.hasStatus {
		owned.owner.User = l.users.name(ctx, strconv.FormatUint(p.status.UIDs[0], 10))
	}
	l.known[pid] = owned
	return owned, false
}

const maxAncestors = 32

func (l *ownerLookup) ancestors(p hostProcess) (pids []int) {
	for pid := p.parent(); pid > 0 && len(pids) < maxAncestors; pid = l.parents[pid] {
		pids = append(pids, pid)
		if _, known := l.parents[pid]; !known {
			l.parents[pid] = l.process(pid).parent()
		}
	}
	return pids
}

// pod names a pod from the directory in which the kubelet keeps its logs, if that is mounted.
func (l *ownerLookup) pod(uid string) Workload {
	if l.pods == nil {
		l.pods = map[string]Workload{}
		entries, _ := os.ReadDir(filepath.Join(l.root, "var/log/pods"))
		for _, entry := range entries {
			if parts := strings.Split(entry.Name(), "_"); len(parts) == 3 {
				l.pods[parts[2]] = Workload{Namespace: parts[0], Pod: parts[1]}
			}
		}
	}
	return l.pods[uid]
}

var stepDaemon = regexp.MustCompile(`^slurmstepd: \[(\d+)\.`)

// jobID turns a SLUID into the id that users know, which only the command line
// of the step's slurmstepd has. Failing that, the SLUID names the job.
func (l *ownerLookup) jobID(place placement, p hostProcess) string {
	if place.step == "" {
		return place.job
	}
	id := l.lastJobIDs[place.job]
	if id == "" {
		id = l.findJobID(place, p)
	}
	if id == "" {
		return place.job
	}
	l.jobIDs[place.job] = id
	return id
}

// findJobID looks in the step's own group and then, should the cgroup
// dir not be the host's, among the process's ancestors.
func (l *ownerLookup) findJobID(place placement, p hostProcess) string {
	var candidates []hostProcess
	members, _ := os.ReadFile(filepath.Join(l.root, "sys/fs/cgroup", filepath.Clean("/"+place.step), "slurm/cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, err := strconv.Atoi(member); err == nil {
			candidates = append(candidates, l.process(pid))
		}
	}
	for range maxAncestors {
		parent := p.parent()
		if parent <= 1 {
			break
		}
		p = l.process(parent)
		// A job can give its own processes any command line, but not Slurm's group.
		if theirs := p.placement(); theirs.daemon && theirs.job == place.job {
			candidates = append(candidates, p)
		}
	}
	for _, candidate := range candidates {
		if id := stepDaemon.FindStringSubmatch(candidate.commandLine()); id != nil {
			return id[1]
		}
	}
	return ""
}
