package workload

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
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
	// visible is set once seesHostPIDs holds. It stays set, since a process keeps its namespaces.
	visible bool
	// lastJobIDs maps the SLUIDs of the last poll to job ids.
	lastJobIDs map[string]string
}

func newProcessScan(root string, listers []source.Component) *processScan {
	return &processScan{root: root, listers: listers, drm: fdinfo.New(filepath.Join(root, "proc")), users: users{root: root}}
}

func (s *processScan) poll(ctx context.Context, devices []device.Device) pollResult {
	found := pollResult{state: source.Ready}
	listed, err := s.askListers(ctx)
	if err != nil {
		found.detail = strings.ReplaceAll(err.Error(), "\n", "; ")
		if len(listed) == 0 && !errors.Is(err, source.ErrNotRunning) {
			found.state = source.InitFailed
			return found
		}
	}
	s.visible = s.visible || s.seesHostPIDs()
	if s.visible {
		listed = addDRMClients(listed, s.drm.Processes(devices))
	} else if len(listed) > 0 || s.root == "/" {
		found.detail = "the host's processes are hidden, so jobs and users are not shown; share the host's PIDs, and mount /proc without hidepid"
	}
	if found.detail == "" && hasVendor(devices, device.Intel) && s.drm.Denied() {
		found.detail = "other users' processes on Intel's GPUs are hidden; give the daemon CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
	}
	found.processes, found.findings = limitProcesses(s.findOwners(ctx, listed, devices))
	return found
}

// askListers returns the processes that the vendors' sources list, even if some of them fail.
func (s *processScan) askListers(ctx context.Context) (listed []source.Process, failures error) {
	for _, lister := range source.ListProcesses.Providers(s.listers) {
		if len(lister.Describe().Devices) == 0 {
			continue // its worker need not be running
		}
		processes, err := source.ListProcesses.Do(ctx, lister, source.None{})
		listed = append(listed, processes...)
		failures = errors.Join(failures, err)
	}
	return listed, failures
}

// findOwners adds what /proc says of each process. It leaves out the daemon's own workers.
func (s *processScan) findOwners(ctx context.Context, listed []source.Process, devices []device.Device) (all []ownedProcess) {
	lookup := ownerLookup{processScan: s, known: map[int]ownedProcess{}, jobIDs: map[string]string{}, parents: map[int]int{}}
	for _, p := range listed {
		var owned ownedProcess
		var isWorker bool
		if s.visible || s.process(p.PID).hasNVIDIAOpen() && isNVIDIA(devices, p.Device) {
			owned, isWorker = lookup.identify(ctx, p.PID)
		}
		if isWorker {
			continue
		}
		owned.device = p.Device
		owned.PID = p.PID
		owned.MemoryBytes = p.MemoryBytes
		owned.HasMemory = p.HasMemory
		owned.Utilization = p.Utilization
		owned.UtilizationMethod = p.UtilizationMethod
		all = append(all, owned)
	}
	s.lastJobIDs = lookup.jobIDs
	return all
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
func (s *processScan) seesHostPIDs() bool {
	const initialNamespace = "pid:[4026531836]"
	proc := filepath.Join(s.root, "proc")
	var fs unix.Statfs_t
	if err := unix.Statfs(proc, &fs); err != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		return err == nil // a tree of plain files has no namespace
	}
	namespace, _ := os.Readlink(filepath.Join(proc, "self/ns/pid"))
	return namespace == initialNamespace && s.process(1).name() != "" || s.process(2).name() == "kthreadd"
}
