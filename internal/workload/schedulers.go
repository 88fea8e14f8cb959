package workload

import (
	"regexp"
	"strings"
)

// otherSchedulers have the cgroup paths of the schedulers besides Slurm. The first group is the job's id.
var otherSchedulers = []struct {
	name Scheduler
	path *regexp.Regexp
}{
	{PBS, regexp.MustCompile(`/(?:pbs_jobs\.service/(?:jobid|jobs)|pbspro(?:\.service/jobid)?|torque)/(\d+(?:\[\d+\])?)(?:[./]|$)`)},
	{LSF, regexp.MustCompile(`/lsf/[^/]+/job\.(\d+(?:\[\d+\])?)(?:[./]|$)`)},
}

// fluxUnit is a job of Flux's system instance. It runs under the systemd of the user flux.
var fluxUnit = regexp.MustCompile(`/user@(\d+)\.service/(?:app\.slice/)?(?:imp-)?shell-\d+-(f[1-9A-HJ-NP-Za-km-z]+)\.service(?:/|$)`)

func parseOtherSchedulers(path string) placement {
	if unit := fluxUnit.FindStringSubmatch(path); unit != nil {
		return placement{job: unit[2], scheduler: Flux, managerUID: unit[1]}
	}
	// A user may name groups at will within the tree that systemd delegates.
	if strings.Contains(path, "/user.slice/") {
		return placement{}
	}
	for _, s := range otherSchedulers {
		if job := s.path.FindStringSubmatch(path); job != nil {
			return placement{job: job[1], scheduler: s.name}
		}
	}
	return placement{}
}
