package amdgpu

import (
	"os"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// censusLife lets all devices that fall due together share one walk of KFD's processes.
const censusLife = 500 * time.Millisecond

// That walk reads a file for each queue of each process.
var dear = map[field.ID]time.Duration{field.ProcessCount: 10 * time.Second}

var noProcessList = source.Absent(source.Unsupported, "KFD lists no processes on this node")

// census is the latest count of processes.
type census struct {
	mu     sync.Mutex
	taken  time.Time
	counts map[device.Key]int64
	lack   source.Value // stands in while counts is nil
}

func (s *Source) processCount(key device.Key) source.Value {
	c := &s.census
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.taken) >= censusLife {
		c.counts, c.lack = s.countProcesses()
		c.taken = time.Now()
	}
	if c.counts == nil {
		return c.lack
	}
	if n, ok := c.counts[key]; ok {
		return source.Int(n)
	}
	return source.Absent(source.Unsupported, "its KFD node is missing or hidden")
}

// countProcesses counts a process once on a GPU, however many partitions it uses.
func (s *Source) countProcesses() (map[device.Key]int64, source.Value) {
	if _, err := os.Stat(s.processFolder()); err != nil {
		return nil, noProcessList
	}
	processes, err := s.listProcesses()
	if err != nil {
		return nil, source.Absent(source.Failed, err.Error())
	}
	counts := map[device.Key]int64{}
	for _, d := range s.Describe().Devices {
		if d.KFDGPUID != 0 {
			counts[d.Key], counts[device.GPU(d.PCI)] = 0, 0
		}
	}
	seen := map[source.Process]bool{}
	for _, p := range processes {
		for _, key := range [...]device.Key{p.Device, device.GPU(p.Device.PCI)} {
			if use := (source.Process{Device: key, PID: p.PID}); !seen[use] {
				seen[use] = true
				counts[key]++
			}
		}
	}
	return counts, source.Value{}
}
