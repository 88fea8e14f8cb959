package amdgpu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const maxProcesses = 4096

// Processes lists the processes that KFD shows with memory or a queue on a
// device. One that has only opened /dev/kfd is on none. No file that it reads
// reaches the hardware.
func (s *Source) Processes(context.Context) ([]source.Process, error) { return s.listProcesses() }

func (s *Source) processFolder() string { return filepath.Join(s.root, "sys/class/kfd/kfd/proc") }

func (s *Source) listProcesses() ([]source.Process, error) {
	folder := s.processFolder()
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	devices := s.Describe().Devices
	known := slices.DeleteFunc(slices.Clone(devices), func(d device.Device) bool { return d.KFDGPUID == 0 })
	if len(known) == 0 && len(devices) > 0 {
		return nil, fmt.Errorf("%d processes use KFD, but its topology cannot be read to tell on which GPUs; give the daemon access to /dev/dri", len(entries))
	}
	var processes []source.Process
	for _, entry := range entries[:min(len(entries), maxProcesses)] {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			processes = appendUses(processes, filepath.Join(folder, entry.Name()), pid, known)
		}
	}
	return processes, nil
}

func appendUses(dst []source.Process, folder string, pid int, devices []device.Device) []source.Process {
	queued := map[uint64]bool{}
	queues, _ := os.ReadDir(filepath.Join(folder, "queues")) // the process may have ended
	for _, queue := range queues {
		if id, ok := decimalFile(filepath.Join(folder, "queues", queue.Name(), "gpuid")); ok {
			queued[id] = true
		}
	}
	for _, d := range devices {
		bytes, known := decimalFile(filepath.Join(folder, fmt.Sprint("vram_", d.KFDGPUID)))
		// The driver's count can drop below zero, and then prints as a huge number.
		if known = known && bytes < 1<<50; !known {
			bytes = 0
		}
		if bytes > 0 || queued[uint64(d.KFDGPUID)] {
			dst = append(dst, source.Process{Device: d.Key, PID: pid, MemoryBytes: bytes, HasMemory: known})
		}
	}
	return dst
}

func decimalFile(path string) (uint64, bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, false
	}
	n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return n, err == nil
}
