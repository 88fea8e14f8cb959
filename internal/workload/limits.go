package workload

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// maxProcessPairs bounds the pairs of a process and a device that are listed.
	maxProcessPairs = 4096
	// maxUses bounds the series that attribution can add.
	maxUses = 4096
	// maxMappingFiles bounds the files that are read in one prolog directory.
	maxMappingFiles = device.MaxDevices
	// maxEndedUses bounds the pairs of an ended job and a device that wait for their records.
	maxEndedUses = 16384
)

var (
	processPairsLimit = limit.Limit{Name: "process_pairs", Fix: "find the workload with the most processes in `rdcd ps`"}
	usesLimit         = limit.Limit{Name: "workload_pairs", Fix: "let fewer workloads share a GPU"}
	endedLimit        = limit.Limit{Name: "ended_allocations", Fix: "see in the system log why the epilog cannot report them"}
	mappingFilesLimit = limit.Limit{Name: "prolog_files", Fix: "remove the files that are not named after a GPU of this node"}
)

// limitProcesses shortens the longest lists of one owner's processes on one device,
// so that a workload with thousands of them costs no other workload anything.
// Every owner keeps a process on each of its devices.
func limitProcesses(all []ownedProcess) ([]ownedProcess, []source.Finding) {
	if len(all) <= maxProcessPairs {
		return all, nil
	}
	type list struct {
		device device.Key
		owner  Workload
		podUID string
	}
	lengths := map[list]int{}
	for _, p := range all {
		lengths[list{p.device, p.owner, p.podUID}]++
	}
	longest := fairLength(slices.Collect(maps.Values(lengths)), maxProcessPairs)
	var kept []ownedProcess
	taken := map[list]int{}
	for _, p := range all {
		l := list{p.device, p.owner, p.podUID}
		if taken[l] < longest {
			taken[l]++
			p.othersOmitted = lengths[l] > longest
			kept = append(kept, p)
		}
	}
	text := fmt.Sprintf("there are more than %d pairs of a process and a GPU; the workloads with the most have only some listed, and no memory figure", maxProcessPairs)
	return kept, []source.Finding{processPairsLimit.Finding(text)}
}

// fairLength returns the greatest length, of at least 1, to which lists can be cut to fit in room.
func fairLength(lengths []int, room int) int {
	slices.Sort(lengths)
	for i, length := range lengths {
		if share := room / (len(lengths) - i); length > share {
			return max(share, 1)
		}
		room -= length
	}
	return lengths[len(lengths)-1]
}

// limitUses keeps maxUses at most. The first use of each workload goes before all
// others, so that its job does not end.
func limitUses(all []Use) []Use {
	if len(all) <= maxUses {
		return all
	}
	var first, further []Use
	seen := map[Workload]bool{}
	for _, use := range all {
		if seen[use.Workload] {
			further = append(further, use)
		} else {
			first = append(first, use)
		}
		seen[use.Workload] = true
	}
	ranked := slices.Concat(first, further)
	incomplete := map[device.Address]bool{}
	for _, use := range ranked[maxUses:] {
		incomplete[use.Device.PCI] = true
	}
	kept := ranked[:maxUses]
	for i := range kept {
		kept[i].NeighborsOmitted = incomplete[kept[i].Device.PCI]
	}
	slices.SortFunc(kept, compareUses)
	return kept
}

// usesFindings reports whether limitUses cuts what the feeds found.
func usesFindings(found pollResult) []source.Finding {
	if len(found.allocations)+len(found.processes) <= maxUses || len(join(found)) <= maxUses {
		return nil
	}
	text := fmt.Sprintf("there are more than %d pairs of a workload and a device; the rest are not shown or accounted, and their GPUs have no shares", maxUses)
	return []source.Finding{usesLimit.Finding(text)}
}
