package workload

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/workload/fdinfo"
)

// processScan finds the owner of each process on a GPU. It remembers no process id
// from one poll to the next, so an id that is reused cannot mislead it.
type processScan struct {
	root    string
	listers []source.Component
	drm     *fdinfo.Scanner
	users   users
	// visible stays set, since a process keeps its namespaces.
	visible bool
	// jobIDs maps the SLUIDs of the last poll to job ids.
	jobIDs map[string]string
}

func newProcessScan(root string, listers []source.Component) *processScan {
	return &processScan{root: root, listers: listers, drm: fdinfo.New(filepath.Join(root, "proc")), users: users{root: root}}
}

func (c *processScan) poll(ctx context.Context, devices []device.Device) pollResult {
	var listed []source.Process
	var failures error
	for _, lister := range source.ListProcesses.Providers(c.listers) {
		if len(lister.Describe().Devices) == 0 {
			continue // its worker need not be running
		}
		processes, err := source.ListProcesses.Do(ctx, lister, source.None{})
		listed = append(listed, processes...)
		failures = errors.Join(failures, err)
	}
	found := pollResult{state: source.Ready}
	if failures != nil && len(listed) == 0 && !errors.Is(failures, source.ErrNotRunning) {
		return pollResult{state: source.InitFailed, detail: strings.ReplaceAll(failures.Error(), "\n", "; ")}
	} else if failures != nil {
		found.detail = strings.ReplaceAll(failures.Error(), "\n", "; ")
	}
	c.visible = c.visible || c.seesHostPIDs()
	if !c.visible && (len(listed) > 0 || c.root == "/") {
		found.detail = "the host's processes are hidden, so jobs and users are not shown; share the host's PIDs, and mount /proc without hidepid"
	}
	if c.visible {
		listed = addDRMClients(listed, c.drm.Processes(devices))
	}
	if found.detail == "" && hasVendor(devices, device.Intel) && c.drm.Denied() {
		found.detail = "other users' processes on Intel's GPUs are hidden; give the daemon CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
	}
	r := scanPass{processScan: c, known: map[int]ownedProcess{}, jobIDs: map[string]string{}, parents: map[int]int{}}
	for _, p := range listed {
		s := ownedProcess{}
		ours := false
		if c.visible || c.process(p.PID).hasNVIDIAOpen() && isNVIDIA(devices, p.Device) {
			s, ours = r.identify(ctx, p.PID)
		}
		if !ours {
			s.device = p.Device
			s.PID = p.PID
			s.MemoryBytes = p.MemoryBytes
			s.HasMemory = p.HasMemory
			s.Utilization = p.Utilization
			s.UtilizationMethod = p.UtilizationMethod
			found.processes = append(found.processes, s)
		}
	}
	c.jobIDs = r.jobIDs
	found.processes, found.findings = limitProcesses(found.processes)
	return found
}

// addDRMClients adds the processes that the vendor's own list lacks. One that is in
// both keeps the greater utilisation, since KFD's work does not show in fdinfo.
func addDRMClients(listed, clients []source.Process) []source.Process {
	for _, client := range clients {
		at := slices.IndexFunc(listed, func(p source.Process) bool { return p.PID == client.PID && p.Device == client.Device })
		if at < 0 {
			listed = append(listed, client)
		} else if client.Utilization > listed[at].Utilization {
			listed[at].Utilization = client.Utilization
			listed[at].UtilizationMethod = source.UtilizationEstimated
		}
	}
	return listed
}

func hasVendor(devices []device.Device, vendor device.Vendor) bool {
	return slices.ContainsFunc(devices, func(d device.Device) bool { return d.Vendor == vendor })
}

func isNVIDIA(devices []device.Device, key device.Key) bool {
	return slices.ContainsFunc(devices, func(d device.Device) bool { return d.Key == key && d.Vendor == device.NVIDIA })
}

// seesHostPIDs reports whether a host's process id means the same process in our
// proc directory. In another PID namespace it would name an unrelated process.
func (c *processScan) seesHostPIDs() bool {
	const initialNamespace = "pid:[4026531836]"
	proc := filepath.Join(c.root, "proc")
	var fs unix.Statfs_t
	if err := unix.Statfs(proc, &fs); err != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		return err == nil // a tree of plain files has no namespace
	}
	namespace, _ := os.Readlink(filepath.Join(proc, "self/ns/pid"))
	return namespace == initialNamespace && c.process(1).name() != "" || c.process(2).name() == "kthreadd"
}

// scanPass is what one poll has learnt so far.
type scanPass struct {
	*processScan
	known   map[int]ownedProcess
	jobIDs  map[string]string
	parents map[int]int
	pods    map[string]Workload // by UID; read when first needed
}

// identify also reports whether the process is one of the daemon's own workers.
func (r *scanPass) identify(ctx context.Context, pid int) (s ownedProcess, ours bool) {
	if s, ok := r.known[pid]; ok {
		return s, false
	}
	p := r.process(pid)
	s.Name = clean(p.name())
	if s.Name == "rdcd-worker" && p.parent() == os.Getpid() {
		return s, true
	}
	s.Ancestors = r.ancestors(p)
	place := p.placement()
	if place.managerUID != "" && r.users.name(ctx, place.managerUID) != "flux" {
		place.job = ""
	}
	if place.job != "" && !place.daemon {
		s.scheduler = place.scheduler
		s.owner.JobID = r.jobID(place, p)
	} else if place.podUID != "" {
		s.podUID = place.podUID
		s.owner = r.pod(s.podUID)
	}
	// A user id in a pod is the image's, and says nothing of who ran it.
	if s.podUID == "" && p.hasStatus {
		s.owner.User = r.users.name(ctx, strconv.FormatUint(p.status.UIDs[0], 10))
	}
	r.known[pid] = s
	return s, false
}

const maxAncestors = 32

func (r *scanPass) ancestors(p hostProcess) (pids []int) {
	for pid := p.parent(); pid > 0 && len(pids) < maxAncestors; pid = r.parents[pid] {
		pids = append(pids, pid)
		if _, known := r.parents[pid]; !known {
			r.parents[pid] = r.process(pid).parent()
		}
	}
	return pids
}

// pod names a pod from the directory in which the kubelet keeps its logs, if that is mounted.
func (r *scanPass) pod(uid string) Workload {
	if r.pods == nil {
		r.pods = map[string]Workload{}
		entries, _ := os.ReadDir(filepath.Join(r.root, "var/log/pods"))
		for _, entry := range entries {
			if parts := strings.Split(entry.Name(), "_"); len(parts) == 3 {
				r.pods[parts[2]] = Workload{Namespace: parts[0], Pod: parts[1]}
			}
		}
	}
	return r.pods[uid]
}

var stepDaemon = regexp.MustCompile(`^slurmstepd: \[(\d+)\.`)

// jobID turns a SLUID into the id that users know, which only the command line
// of the step's slurmstepd has. Failing that, the SLUID names the job.
func (r *scanPass) jobID(place placement, p hostProcess) string {
	if place.step == "" {
		return place.job
	}
	id := r.processScan.jobIDs[place.job]
	if id == "" {
		id = r.findJobID(place, p)
	}
	if id == "" {
		return place.job
	}
	r.jobIDs[place.job] = id
	return id
}

// findJobID looks in the step's own group and then, should the cgroup
// dir not be the host's, among the process's ancestors.
func (r *scanPass) findJobID(place placement, p hostProcess) string {
	var candidates []hostProcess
	members, _ := os.ReadFile(filepath.Join(r.root, "sys/fs/cgroup", filepath.Clean("/"+place.step), "slurm/cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, err := strconv.Atoi(member); err == nil {
			candidates = append(candidates, r.process(pid))
		}
	}
	for range maxAncestors {
		parent := p.parent()
		if parent <= 1 {
			break
		}
		p = r.process(parent)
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
