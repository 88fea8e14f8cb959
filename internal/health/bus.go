package health

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// The PCI bus shows the GPUs that no source has found. A read of sysfs can block
// for good, so a scan has a goroutine of its own, only one runs at a time, and
// the monitor goes on with the result of the last one that ended.

const (
	busInterval = 10 * time.Second
	// scanTimeout is how long a verdict waits for a scan.
	scanTimeout = time.Second
	// bootTime is how long after the host's start a driver may still be loading.
	bootTime = 5 * time.Minute
)

// busState is the result of a scan.
type busState struct {
	began time.Time // zero if no scan has ended
	gpus  []pci.GPU
	// bootEnds is when bootTime has passed. It is zero if that is not known.
	bootEnds time.Time
}

// readBus finds nothing under an empty host root.
func readBus(hostRoot string) busState {
	if hostRoot == "" {
		return busState{}
	}
	bus := busState{gpus: pci.GPUs(hostRoot)}
	text, _ := sysfs.ReadText(filepath.Join(hostRoot, "proc/uptime"))
	word, _, _ := strings.Cut(text, " ")
	if seconds, err := strconv.ParseFloat(word, 64); err == nil {
		bus.bootEnds = time.Now().Add(bootTime - time.Duration(seconds)*time.Second)
	}
	return bus
}

// isKnown reports whether any scan has ended.
func (b *busState) isKnown() bool { return !b.began.IsZero() }

// isSettled reports whether the bus is known, and drivers have had time to load.
func (b *busState) isSettled(now time.Time) bool { return b.isKnown() && now.After(b.bootEnds) }

func (b *busState) find(address device.Address) (gpu pci.GPU, listed bool) {
	at := slices.IndexFunc(b.gpus, func(g pci.GPU) bool { return g.Address == address })
	if at < 0 {
		return pci.GPU{}, false
	}
	return b.gpus[at], true
}

// hasDriver reports whether a GPU is on the bus and bound to any driver.
func (b *busState) hasDriver(address device.Address) bool {
	gpu, _ := b.find(address)
	return gpu.Driver != ""
}

// busScan is one reading of the bus. All but result is guarded by Monitor.mu.
type busScan struct {
	began  time.Time
	done   chan struct{}
	result busState // valid once done is closed
	warned bool
}

// wait reports whether the scan ends within scanTimeout of its start.
func (s *busScan) wait(ctx context.Context) bool {
	ctx, cancel := context.WithDeadline(ctx, s.began.Add(scanTimeout))
	defer cancel()
	select {
	case <-s.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// followBus takes up the result of a scan that has ended, and starts one that is
// due. It returns the scan that is under way, or nil. The caller holds mu.
func (m *Monitor) followBus(now time.Time) *busScan {
	if m.scan != nil {
		select {
		case <-m.scan.done:
			m.bus = m.scan.result
			m.bus.began = m.scan.began
		default:
			if !m.scan.warned && now.Sub(m.scan.began) >= busInterval {
				m.scan.warned = true
				m.opts.Log.Warn("a read of the PCI bus in sysfs is blocked; until it ends, a GPU without a driver may go unnoticed")
			}
			return m.scan
		}
	}
	due := now.Sub(m.bus.began) >= busInterval
	for _, e := range m.gpus {
		due = due || e.lostAt.After(m.bus.began)
	}
	if !due {
		return nil
	}
	scan := &busScan{began: now, done: make(chan struct{})}
	go func(read func(string) busState, hostRoot string) {
		defer close(scan.done)
		scan.result = read(hostRoot)
	}(m.readBus, m.opts.HostRoot)
	m.scan = scan
	return scan
}
