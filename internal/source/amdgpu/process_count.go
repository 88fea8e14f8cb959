package amdgpu

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// maxProcessScanAge is how long process counts are taken from an earlier scan.
const maxProcessScanAge = 2 * time.Second

// A process scan reads a file for each queue of each process.
var minIntervals = map[field.ID]time.Duration{field.ProcessCount: 10 * time.Second}

var noProcessList = source.Absent(source.Unsupported, "KFD lists no processes on this node")

// processScan is the latest walk of KFD's process directory. Processes and the
// process count and memory of every device share it.
type processScan struct {
	mu        sync.Mutex
	at        time.Time
	processes []source.Process
	err       error
}

// scanProcesses walks the directory. The caller holds the scan's lock.
func (s *Source) scanProcesses() {
	s.processScan.processes, s.processScan.err = s.listProcesses()
	s.processScan.at = time.Now()
}

// processCount counts a process once on a GPU, however many partitions it uses.
func processCount(r *reader) source.Value {
	return r.gpu.processTotal(r.pair.Device, func(uses []source.Process) int64 {
		pids := map[int]bool{}
		for _, p := range uses {
			pids[p.PID] = true
		}
		return int64(len(pids))
	})
}

// processMemory is the memory that KFD has given to processes.
func processMemory(r *reader) source.Value {
	return r.gpu.processTotal(r.pair.Device, func(uses []source.Process) (bytes int64) {
		for _, p := range uses {
			bytes += int64(p.MemoryBytes)
		}
		return bytes
	})
}

func (s *Source) processTotal(key device.Key, total func([]source.Process) int64) source.Value {
	scan := &s.processScan
	scan.mu.Lock()
	defer scan.mu.Unlock()
	if time.Since(scan.at) >= maxProcessScanAge {
		s.scanProcesses()
	}
	covers := func(other device.Key) bool { return other == key || device.GPU(other.PCI) == key }
	hasNode := slices.ContainsFunc(s.found.Load().devices, func(d device.Device) bool { return d.KFDGPUID != 0 && covers(d.Key) })
	switch {
	case errors.Is(scan.err, fs.ErrNotExist):
		return noProcessList
	case scan.err != nil:
		return source.Absent(source.Failed, scan.err.Error())
	case !hasNode:
		return source.Absent(source.Unsupported, "its KFD node is missing or hidden")
	}
	var uses []source.Process
	for _, p := range scan.processes {
		if covers(p.Device) {
			uses = append(uses, p)
		}
	}
	return source.Int(total(uses))
}
