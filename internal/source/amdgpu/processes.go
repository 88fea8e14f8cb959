package amdgpu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// Processes lists the processes that KFD shows with memory or a queue on a
// device. One that has only opened /dev/kfd is on none. The list
// is never cut, since sums are taken over it.
func (s *Source) Processes(ctx context.Context) ([]source.Process, error) {
	processes, err := s.freshProcesses()
	s.addOccupancy(ctx, processes)
	return processes, err
}

// freshProcesses reads no file that reaches the hardware.
func (s *Source) freshProcesses() ([]source.Process, error) {
	s.processScan.mu.Lock()
	defer s.processScan.mu.Unlock()
	s.scanProcesses()
	if errors.Is(s.processScan.err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.Clone(s.processScan.processes), s.processScan.err
}

func (s *Source) processDir() string { return filepath.Join(s.root, "sys/class/kfd/kfd/proc") }

func (s *Source) listProcesses() ([]source.Process, error) {
	dir := s.processDir()
	entries, err := sysfs.List(dir)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	devices := s.Describe().Devices
	known := slices.DeleteFunc(slices.Clone(devices), func(d device.Device) bool { return d.KFDGPUID == 0 })
	if len(known) == 0 && len(devices) > 0 {
		return nil, fmt.Errorf("%d processes use KFD, but its topology cannot be read to tell on which GPUs; give the daemon access to /dev/dri", len(entries))
	}
	var processes []source.Process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry); err == nil {
			processes = appendUses(processes, filepath.Join(dir, entry), pid, known)
		}
	}
	return processes, nil
}

func appendUses(dst []source.Process, dir string, pid int, devices []device.Device) []source.Process {
	queued := map[uint64]bool{}
	queues, _ := sysfs.List(filepath.Join(dir, "queues")) // the process may have ended
	for _, queue := range queues {
		if id, ok := decimalFile(filepath.Join(dir, "queues", queue, "gpuid")); ok {
			queued[id] = true
		}
	}
	for _, d := range devices {
		bytes, known := decimalFile(filepath.Join(dir, fmt.Sprint("vram_", d.KFDGPUID)))
		// The driver's count can drop below zero, and then prints as a huge number.
		known = known && bytes < 1<<50
		if !known {
			bytes = 0
		}
		if bytes > 0 || queued[uint64(d.KFDGPUID)] {
			dst = append(dst, source.Process{Device: d.Key, PID: pid, MemoryBytes: bytes, HasMemory: known})
		}
	}
	return dst
}

func decimalFile(path string) (uint64, bool) {
	text, err := sysfs.ReadText(path)
	if err != nil {
		return 0, false
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return n, err == nil
}
