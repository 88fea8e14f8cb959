package amdgpu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	scanInterval = 2 * time.Second
	// scanPatience is how long a scan waits for a GPU before it goes on without it.
	scanPatience = time.Second
	// The first topology is worth a longer wait: partitions that were found late
	// would get their indexes after all GPUs'.
	firstTopologyPatience = 10 * time.Second
)

// gpu is one PCI device for as long as it stays bound to the driver.
type gpu struct {
	facts   atomic.Pointer[facts]
	readers [queueCount]*reader
	// restUntil is the end of the time in which no lane touches the hardware.
	restUntil    atomic.Pointer[time.Time]
	probe        *errand[board]
	stopEvents   context.CancelFunc
	processCount func(device.Key) source.Value
}

// scanner follows the host's GPUs. Only Run's goroutine uses it.
type scanner struct {
	*Source
	sysfs        bool
	topology     *errand[topology]
	warnedHidden bool
}

// Run scans at once and then every two seconds, until ctx ends. It does not
// wait for reads that are stuck in the kernel: each closes its files when it ends.
func (s *Source) Run(ctx context.Context, changed func()) {
	sc := &scanner{Source: s, sysfs: isSysfs(filepath.Join(s.root, "sys"))}
	watcher := newTopologyWatcher(s.root, sc.sysfs)
	sc.topology = startErrand(ctx, watcher.look, watcher.tree.reset)
	for range tick.Every(ctx, scanInterval) {
		if sc.scan(ctx) {
			changed()
		}
	}
	for _, g := range s.found.Load().gpus {
		g.retire()
	}
}

// scan publishes a new inventory, and reports whether it describes anything new.
func (s *scanner) scan(ctx context.Context) bool {
	old := s.found.Load()
	addresses, err := s.boundDevices()
	if err != nil && len(old.gpus) > 0 {
		return false // running out of descriptors, say, loses no GPU
	}
	next := &inventory{state: source.Ready, gpus: make(map[device.Address]*gpu, len(addresses))}
	for _, a := range addresses {
		if next.gpus[a] = old.gpus[a]; next.gpus[a] == nil {
			next.gpus[a] = s.newGPU(ctx, a)
		}
	}
	if len(addresses) == 0 {
		next.state, next.detail = source.NotInstalled, s.whyNoGPU(err)
	} else {
		next.devices = s.survey(ctx, addresses, next.gpus)
	}
	s.found.Store(next)
	for a, g := range old.gpus {
		if next.gpus[a] == nil {
			g.retire()
		}
	}
	return next.state != old.state || next.detail != old.detail || !slices.Equal(next.devices, old.devices)
}

// survey asks all GPUs at once, and uses what it last knew of any that is slow.
func (s *scanner) survey(ctx context.Context, addresses []device.Address, gpus map[device.Address]*gpu) []device.Device {
	for _, g := range gpus {
		g.probe.ask()
	}
	t := s.currentTopology(ctx)
	ctx, cancel := context.WithTimeout(ctx, scanPatience)
	defer cancel()
	var devices []device.Device
	for _, a := range addresses {
		b, answered := gpus[a].probe.answer(ctx)
		if !answered {
			b.identity = unidentified
		}
		f := gather(a, b, t.nodesOf(a, addresses), t)
		if !answered {
			f.parts[0].Problem = "its files do not answer"
		}
		gpus[a].facts.Store(f)
		for _, p := range f.parts {
			devices = append(devices, p.Device)
		}
	}
	return devices
}

func (s *scanner) currentTopology(ctx context.Context) topology {
	patience := scanPatience
	if !s.topology.answered {
		patience = firstTopologyPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.topology.ask()
	t, _ := s.topology.answer(ctx)
	if t.lack().Reason() == source.Denied && !s.warnedHidden {
		s.warnedHidden = true
		s.log.Info("some KFD nodes are hidden, so their GPUs lack architecture, compute units and partitions", zap.Int("nodes", t.unreadable))
	}
	return t
}

func (s *scanner) devicesPath() string { return filepath.Join(s.root, "sys/bus/pci/devices") }

// boundDevices lists the PCI devices whose driver is amdgpu, in address order.
func (s *scanner) boundDevices() ([]device.Address, error) {
	candidates := s.devicesPath()
	if s.sysfs {
		// A server has hundreds of devices, and the kernel keeps this list in step.
		candidates = filepath.Join(s.root, "sys/bus/pci/drivers/amdgpu")
	}
	names, err := listNames(candidates)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	var bound []device.Address
	for _, name := range names {
		a, err := device.ParseAddress(name)
		if err != nil || a.String() != name {
			continue
		}
		if driver, _ := os.Readlink(filepath.Join(s.devicesPath(), name, "driver")); filepath.Base(driver) == Name {
			bound = append(bound, a)
		}
	}
	slices.SortFunc(bound, device.Address.Compare)
	return bound, nil
}

func (s *scanner) whyNoGPU(listing error) string {
	if listing != nil {
		return listing.Error()
	}
	if _, err := os.Stat(s.devicesPath()); err != nil {
		return fmt.Sprintf("%s is missing; if this node has AMD GPUs, mount its /sys and check --host-root", s.devicesPath())
	}
	return fmt.Sprintf("no device in %s is bound to amdgpu; one that appears is picked up", s.devicesPath())
}

func (s *scanner) newGPU(ctx context.Context, a device.Address) *gpu {
	path, g := filepath.Join(s.devicesPath(), a.String()), new(gpu)
	for i := range g.readers {
		g.readers[i] = newReader(g, queue(i), newTree(path, s.sysfs), s.log.With(zap.Stringer("pci", a)))
	}
	p := &prober{root: s.root, tree: newTree(path, s.sysfs), known: board{identity: unidentified}}
	g.probe = startErrand(ctx, p.look, p.tree.reset)
	g.processCount = s.processCount
	ctx, g.stopEvents = context.WithCancel(ctx)
	if s.notify != nil {
		go (&errorPoller{gpu: g, key: device.GPU(a), tree: newTree(path, s.sysfs), notify: s.notify}).run(ctx)
	}
	return g
}

func (g *gpu) retire() {
	g.probe.stop()
	g.stopEvents()
	for _, r := range g.readers {
		r.retire()
	}
}
