package amdgpu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
	keys := map[uint64]device.Key{} // by KFD's id
	for _, d := range devices {
		if d.KFDGPUID != 0 {
			keys[uint64(d.KFDGPUID)] = d.Key
		}
	}
	if len(keys) == 0 && len(devices) > 0 {
		return nil, fmt.Errorf("%d processes use KFD, but its topology cannot be read to tell on which GPUs; give the daemon access to /dev/dri", len(entries))
	}
	var processes []source.Process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry); err == nil {
			processes = append(processes, usesOf(filepath.Join(dir, entry), pid, keys)...)
		}
	}
	return processes, nil
}

// usesOf opens only the files that the process's directory lists. A job that is
// confined to its GPUs has none for the others.
func usesOf(dir string, pid int, keys map[uint64]device.Key) (uses []source.Process) {
	memory := map[uint64]uint64{}
	var used []uint64
	names, _ := sysfs.List(dir) // the process may have ended
	for _, name := range names {
		if name == "queues" {
			used = append(used, queueGPUs(filepath.Join(dir, name))...)
		}
		suffix, isMemory := strings.CutPrefix(name, "vram_")
		if !isMemory {
			continue
		}
		id, _ := strconv.ParseUint(suffix, 10, 64) // no GPU has the id 0
		bytes, ok := decimalFile(filepath.Join(dir, name))
		// The driver's count can drop below zero, and then prints as a huge number.
		if !ok || bytes >= 1<<50 {
			continue
		}
		memory[id] = bytes
		if bytes > 0 {
			used = append(used, id)
		}
	}
	slices.Sort(used)
	for _, id := range slices.Compact(used) {
		if key, known := keys[id]; known {
			bytes, hasMemory := memory[id]
			uses = append(uses, source.Process{Device: key, PID: pid, MemoryBytes: bytes, HasMemory: hasMemory})
		}
	}
	return uses
}

func queueGPUs(dir string) (ids []uint64) {
	queues, _ := sysfs.List(dir) // the process may have ended
	for _, queue := range queues {
		if id, ok := decimalFile(filepath.Join(dir, queue, "gpuid")); ok {
			ids = append(ids, id)
		}
	}
	return ids
}

func decimalFile(path string) (uint64, bool) {
	text, err := sysfs.ReadText(path)
	if err != nil {
		return 0, false
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return n, err == nil
}
