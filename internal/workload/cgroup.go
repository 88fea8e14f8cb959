package workload

import (
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// placement is what a process's control groups say of it.
type placement struct {
	// job is a batch job's id or, from Slurm 26.05, its SLUID.
	job string
	// scheduler is empty for Slurm.
	scheduler Scheduler
	// managerUID is the user whose systemd made a Flux job's group.
	managerUID string
	// step is the path of the job step's group, for a SLUID.
	step string
	// daemon is set for Slurm's own process of that step.
	daemon bool
	podUID string
}

var (
	slurmRoot = regexp.MustCompile(`^(slurm(_.+)?|(.+_)?slurmstepd\.scope)$`)
	slurmJob  = regexp.MustCompile(`^(?:job_(\d+)|(s[0-9A-Z]{13}))$`)
	podGroup  = regexp.MustCompile(`(?:^|-)pod([[:xdigit:]]{8}(?:[-_]?[[:xdigit:]]{4}){3}[-_]?[[:xdigit:]]{12})(?:\.slice)?$`)
)

// placementOf matches components of each group's path, because seen from another
// cgroup namespace a path begins with /../.. and lacks its top.
func placementOf(groups []procfs.Cgroup) (p placement) {
	for _, group := range groups {
		parts := strings.Split(group.Path, "/")
		if slurm := parseSlurm(parts); slurm.job != "" && p.job == "" {
			p.job = slurm.job
			p.step = slurm.step
			p.daemon = slurm.daemon
		}
		if other := parseOtherSchedulers(group.Path); other.job != "" && p.job == "" {
			p.job = other.job
			p.scheduler = other.scheduler
			p.managerUID = other.managerUID
		}
		for _, part := range parts {
			if uid := podGroup.FindStringSubmatch(part); uid != nil && p.podUID == "" {
				p.podUID = strings.ReplaceAll(uid[1], "_", "-")
			}
		}
	}
	return p
}

func parseSlurm(parts []string) (p placement) {
	at := slices.IndexFunc(parts, slurmRoot.MatchString) + 1
	// A user may name groups at will within the tree that systemd delegates.
	if at == 0 || slices.Contains(parts[:at], "user.slice") {
		return p
	}
	if at < len(parts) && strings.HasPrefix(parts[at], "uid_") {
		at++
	}
	if at == len(parts) {
		return p
	}
	if job := slurmJob.FindStringSubmatch(parts[at]); job != nil {
		p.job = job[1] + job[2]
		p.daemon = at+2 < len(parts) && parts[at+2] == "slurm"
		if job[2] != "" && at+1 < len(parts) {
			p.step = strings.Join(parts[:at+2], "/")
		}
	}
	return p
}
