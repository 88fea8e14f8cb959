// Package kmsg turns the GPU and NIC drivers' messages in /dev/kmsg into events.
// It only ever reads the log, and takes nothing from its other readers.
//
// Each vendor's messages are rows in a rules file. match.go finds the driver and the
// GPU of a line, and burst.go makes one event of the lines that belong together.
package kmsg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// Name is the name of this source.
const Name = "kernellog"

const (
	pollInterval  = time.Second
	retryInterval = 10 * time.Second
	// maxRecord is the kernel's own limit; a read into a smaller buffer can fail.
	maxRecord = 8192
	// maxReadsPerPoll bounds what a flooded log costs, once the backlog is read.
	maxReadsPerPoll = 20_000
	// lossShownFor is how long a finding tells of overwritten records.
	lossShownFor = 10 * time.Minute
)

var overrunLimit = limit.Limit{Name: "kernel_log", Fix: "stop what floods the kernel log, or make its buffer larger with log_buf_len"}

// Source follows the kernel log while Run runs. It gives events, and no readings.
type Source struct {
	root        string
	log         *zap.Logger
	notify      func(source.Event)
	description atomic.Pointer[source.Description]
	// Only Run uses the latest scan of the bus.
	amdGPUs []pci.GPU
	scanned time.Time
}

// New returns a source for the host whose dev directory lies in hostRoot.
func New(hostRoot string, log *zap.Logger) *Source {
	s := &Source{root: cmp.Or(hostRoot, "/"), log: log.With(zap.String("source", Name)), notify: func(source.Event) {}}
	s.description.Store(&source.Description{Name: Name})
	return s
}

// Describe says whether the log is read and, if not, how to permit it.
func (s *Source) Describe() source.Description { return *s.description.Load() }

// SendEventsTo sets where events go. It comes before Run.
func (s *Source) SendEventsTo(notify func(source.Event)) { s.notify = notify }

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	return source.Capabilities{SendEventsTo: s.SendEventsTo, Run: s.Run}
}

// Run follows the log until ctx ends, and keeps trying while it cannot.
func (s *Source) Run(ctx context.Context, changed func()) {
	f := &follower{Source: s, changed: changed, past: true, matcher: newMatcher(s.onlyGPU)}
	path := filepath.Join(s.root, "dev/kmsg")
	for range tick.Every(ctx, retryInterval) {
		if err := f.follow(ctx, path); err != nil {
			f.setState(explain(path, err))
		}
	}
}

// explain gives the state for an error. Missing permission counts as disabled,
// because an operator may withhold it on purpose.
func explain(path string, err error) (source.State, string) {
	const cost = "so resets, hangs and page faults go unseen"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return source.NotInstalled, fmt.Sprintf("%s is missing, %s; in a container, mount the host's /dev/kmsg there", path, cost)
	case errors.Is(err, fs.ErrPermission):
		return source.Disabled, fmt.Sprintf("%s may not be read, %s; grant CAP_SYSLOG and the device, and under systemd set ProtectKernelLogs=no", path, cost)
	default:
		return source.InitFailed, fmt.Sprintf("reading %s: %v", path, err)
	}
}

// onlyGPU returns the GPU of a node that has exactly one for amdgpu. One that the
// driver failed to take counts, or else its lines would go to a sound neighbour.
func (s *Source) onlyGPU() (device.Address, bool) {
	if time.Since(s.scanned) >= retryInterval {
		s.scanned = time.Now()
		s.amdGPUs = slices.DeleteFunc(pci.Scan(s.root, pci.BoundToAMDGPU), func(g pci.GPU) bool {
			return g.Vendor != device.AMD || g.Driver != "" && g.Driver != "amdgpu"
		})
	}
	if len(s.amdGPUs) != 1 {
		return device.Address{}, false
	}
	return s.amdGPUs[0].Address, true
}
