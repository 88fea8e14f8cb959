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
// process count of every device share it.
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
func (s *Source) processCount(key device.Key) source.Value {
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
	pids := map[int]bool{}
	for _, p := range scan.processes {
		if covers(p.Device) {
			pids[p.PID] = true
		}
	}
	return source.Int(int64(len(pids)))
}
