package amdgpu

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

const (
	// occupancySamples is how many reads of cu_occupancy, one for each listing, make an estimate.
	occupancySamples = 4
	// occupancyTimeout bounds the reads of one listing, which reach the GPU's registers.
	occupancyTimeout = time.Second
)

type processKey struct {
	device device.Key
	pid    int
}

// occupancy holds the latest shares of its device's compute units that each process occupied.
type occupancy struct {
	mu     sync.Mutex
	recent map[processKey][]float64
}

// addOccupancy estimates each process's utilisation. KFD counts no busy time, and
// tells only how many compute units a process's waves would fill at this instant.
func (s *Source) addOccupancy(ctx context.Context, processes []source.Process) {
	ctx, cancel := context.WithTimeout(ctx, occupancyTimeout)
	defer cancel()
	s.occupancy.mu.Lock()
	defer s.occupancy.mu.Unlock()
	earlier := s.occupancy.recent
	s.occupancy.recent = map[processKey][]float64{}
	devices := s.Describe().Devices
	for i := range processes {
		p := &processes[i]
		at := slices.IndexFunc(devices, func(d device.Device) bool { return d.Key == p.Device })
		if at < 0 {
			continue
		}
		share, ok := s.readOccupancy(ctx, p.PID, devices[at])
		if !ok {
			continue
		}
		key := processKey{p.Device, p.PID}
		shares := append(earlier[key], share) //nolint:gocritic // earlier is dropped
		shares = shares[max(0, len(shares)-occupancySamples):]
		s.occupancy.recent[key] = shares
		for _, share := range shares {
			p.Utilization += share / float64(len(shares))
		}
		p.UtilizationMethod = source.UtilizationEstimated
	}
}

func (s *Source) readOccupancy(ctx context.Context, pid int, d device.Device) (share float64, ok bool) {
	if d.Suspended || d.ComputeUnits == 0 || ctx.Err() != nil {
		return 0, false
	}
	text, err := sysfs.ReadFileContext(ctx, filepath.Join(s.processDir(), strconv.Itoa(pid), fmt.Sprint("stats_", d.KFDGPUID), "cu_occupancy"))
	if err != nil {
		return 0, false
	}
	units, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32)
	return min(1, float64(units)/float64(d.ComputeUnits)), err == nil
}
