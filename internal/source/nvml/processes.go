package nvml

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/rdcd/rdcd/internal/source"
)

const maxProcesses = 4096

// Processes lists the processes of every GPU, or of its MIG instances.
func (s *Source) Processes(ctx context.Context, _ source.None) ([]source.Process, error) {
	var all []source.Process
	for _, d := range s.description.Devices {
		dev := s.devices[d.Key]
		if dev == nil || dev.instances > 0 { // a hung GPU has no handle
			continue
		}
		source.ReportProgress(ctx, source.Progress{GPU: d.PCI})
		found, st := s.processesOn(dev)
		if st != success && st != gpuLost && reasons[st] != source.Unsupported {
			return nil, fmt.Errorf("processes of %s: %v", d.Key, s.absent(st))
		}
		s.addUtilization(dev, found)
		all = append(all, found...)
	}
	return all, nil
}

// processesOn counts a process with both a compute and a graphics context once.
func (s *Source) processesOn(dev *nvmlDevice) (found []source.Process, result status) {
	result = noFunction
	for _, list := range []getProcesses{s.api.ComputeProcesses, s.api.GraphicsProcesses} {
		if list == nil {
			continue
		}
		infos, st := s.list(list, dev.handle)
		if st != success && reasons[st] != source.Unsupported {
			return nil, st
		}
		if result != success {
			result = st
		}
		for _, info := range infos {
			if !slices.ContainsFunc(found, func(p source.Process) bool { return p.PID == int(info.PID) }) {
				p := source.Process{Device: dev.Key, PID: int(info.PID), HasMemory: info.Memory != math.MaxUint64}
				if p.HasMemory {
					p.MemoryBytes = info.Memory
				}
				found = append(found, p)
			}
		}
	}
	return found, result
}

func (s *Source) list(get getProcesses, h handle) ([]processInfo, status) {
	for size := max(len(s.processes), 64); size <= maxProcesses; size *= 2 {
		if len(s.processes) < size {
			s.processes = make([]processInfo, size, 2*size) // spare room, should the struct grow
		}
		count := uint32(size)
		switch st := get(h, &count, &s.processes[0]); st {
		case success:
			return s.processes[:min(int(count), size)], st
		case insufficientSize:
		default:
			return nil, st
		}
	}
	return nil, insufficientSize
}

func processCount(s *Source, dev *nvmlDevice) (int64, status) {
	found, st := s.processesOn(dev)
	return int64(len(found)), st
}
