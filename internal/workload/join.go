package workload

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
)

const maxName = 253 // the longest name of a pod

// ownedProcess is a process on a device, with what its own files say of its owner.
type ownedProcess struct {
	device device.Key
	Process
	owner     Workload
	scheduler Scheduler
	// podUID is set if it runs in a pod, whose name owner may lack.
	podUID string
	// othersOmitted is set if its owner has processes on the device that are not listed.
	othersOmitted bool
}

// join puts each process under the allocation that it belongs to, or else under its own owner.
func join(found pollResult) []Use {
	byDevice := map[device.Key][]Use{}
	for _, a := range found.allocations {
		a.Workload = a.clean()
		if !slices.ContainsFunc(byDevice[a.Device], func(u Use) bool { return u.Workload == a.Workload }) {
			byDevice[a.Device] = append(byDevice[a.Device], a)
		}
	}
	pods := podsByDevice(found.processes)
	for _, p := range found.processes {
		p.owner = p.owner.clean()
		unallocated := unallocatedUse(p, found.allocations)
		p.owner = unallocated.Workload
		key := p.device
		at := allocationOf(p, byDevice[p.device], pods)
		if whole := device.GPU(key.PCI); at < 0 && key.IsPartition() {
			at = allocationOf(p, byDevice[whole], pods)
			if at >= 0 {
				key = whole
			}
		}
		if at < 0 {
			at = slices.IndexFunc(byDevice[key], func(u Use) bool { return u.Workload == p.owner })
		}
		if at < 0 {
			at = len(byDevice[key])
			byDevice[key] = append(byDevice[key], unallocated)
		}
		use := &byDevice[key][at]
		use.Processes = append(use.Processes, p.Process)
		use.ProcessesOmitted = use.ProcessesOmitted || p.othersOmitted
		if use.JobID != "" {
			use.User = cmp.Or(use.User, p.owner.User)
		}
	}
	var uses []Use
	for _, group := range byDevice {
		uses = append(uses, group...)
	}
	slices.SortFunc(uses, compareUses)
	return slices.CompactFunc(uses, func(a, b Use) bool { return a.Device == b.Device && a.Workload == b.Workload })
}

// unallocatedUse is the use of a process on a device that its owner was not given.
// A batch job is described as on the devices that it was given.
func unallocatedUse(p ownedProcess, allocations []Use) Use {
	use := Use{Device: p.device, Workload: p.owner, Details: Details{Scheduler: p.scheduler}}
	at := slices.IndexFunc(allocations, func(a Use) bool { return a.JobID == p.owner.JobID && !a.Start.IsZero() })
	if at >= 0 && p.scheduler == "" {
		use.Workload = allocations[at].Workload
		use.Details = allocations[at].Details
		use.Start = allocations[at].Start
	}
	return use
}

func compareUses(a, b Use) int { return cmp.Or(a.Device.Compare(b.Device), a.compare(b.Workload)) }

// podsByDevice collects the UIDs of the pods that have a process on each device.
func podsByDevice(processes []ownedProcess) map[device.Key][]string {
	pods := map[device.Key][]string{}
	for _, p := range processes {
		for _, key := range []device.Key{p.device, device.GPU(p.device.PCI)} {
			if p.podUID != "" && !slices.Contains(pods[key], p.podUID) {
				pods[key] = append(pods[key], p.podUID)
			}
		}
	}
	return pods
}

// allocationOf returns the one allocation that a process can belong to, or -1.
// The kubelet gives a pod's name and a cgroup its UID, so without the name they
// are joined only where one pod holds the device and one pod runs on it.
func allocationOf(p ownedProcess, uses []Use, pods map[device.Key][]string) int {
	belongs := func(u Use) bool {
		switch {
		case !u.Allocated:
			return false
		case p.owner.JobID != "":
			return u.JobID == p.owner.JobID
		case p.owner.Pod != "":
			return u.Pod == p.owner.Pod && u.Namespace == p.owner.Namespace
		default:
			return p.podUID != "" && u.Pod != "" && len(pods[u.Device]) == 1
		}
	}
	first := slices.IndexFunc(uses, belongs)
	if first < 0 || slices.ContainsFunc(uses[first+1:], belongs) {
		return -1
	}
	return first
}

func (w Workload) compare(o Workload) int {
	return slices.Compare(
		[]string{w.Namespace, w.Pod, w.Container, w.JobID, w.JobPartition, w.User},
		[]string{o.Namespace, o.Pod, o.Container, o.JobID, o.JobPartition, o.User})
}

func (w Workload) clean() Workload {
	return Workload{clean(w.Namespace), clean(w.Pod), clean(w.Container), clean(w.JobID), clean(w.JobPartition), clean(w.User)}
}

// clean makes text from a user's process or file fit for a label or a protobuf string.
func clean(s string) string {
	return strings.ToValidUTF8(strings.TrimSpace(s[:min(len(s), maxName)]), "?")
}
