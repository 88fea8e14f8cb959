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
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	scanInterval = 2 * time.Second
	// scanTimeout is how long a scan waits for a GPU before it goes on without it.
	scanTimeout = time.Second
	// The first topology gets a longer timeout: partitions that were found late
	// would get their indexes after all GPUs'.
	firstTopologyTimeout = 10 * time.Second
)

// gpu is one PCI device for as long as it stays bound to the driver.
type gpu struct {
	info    atomic.Pointer[gpuInfo]
	readers [queueCount]*reader
	// quietUntil is the end of the time in which no queue touches the hardware.
	quietUntil atomic.Pointer[time.Time]
	prober     *prober
	probe      *sysfs.AsyncCall[board]
	stopEvents context.CancelFunc
	// processTotal adds up a figure over the processes of a device.
	processTotal func(device.Key, func([]source.Process) int64) source.Value
}

// scanner follows the host's GPUs. Only Run's goroutine uses it.
type scanner struct {
	*Source
	topology     *sysfs.AsyncCall[topology]
	warnedHidden bool
	// While these and a GPU's board stay the same, so does its gpuInfo.
	lastTopology  topology
	lastAddresses []device.Address
}

// Run scans at once and then every two seconds, until ctx ends. It does not
// wait for reads that are stuck in the kernel: each closes its files when it ends.
func (s *Source) Run(ctx context.Context, changed func()) {
	sc := &scanner{Source: s}
	watcher := newTopologyWatcher(s.root)
	sc.topology = sysfs.NewAsyncCall(ctx, watcher.poll, watcher.tree.Close)
	for range tick.Every(ctx, scanInterval) {
		if sc.scan(ctx) {
			changed()
		}
	}
	for _, g := range s.found.Load().gpus {
		g.close()
	}
}

// scan publishes a new inventory, and reports whether it differs from the last.
func (s *scanner) scan(ctx context.Context) bool {
	old := s.found.Load()
	addresses, err := pci.BoundTo(s.root, Name)
	if err != nil && len(old.gpus) > 0 {
		return false // a failed listing, such as EMFILE, must not drop the GPUs
	}
	next := &inventory{state: source.Ready, gpus: make(map[device.Address]*gpu, len(addresses))}
	for _, a := range addresses {
		next.gpus[a] = old.gpus[a]
		if next.gpus[a] == nil {
			next.gpus[a] = s.newGPU(ctx, a)
		}
	}
	if len(addresses) == 0 {
		next.state = source.NotInstalled
		next.detail = s.explainNoGPU(err)
	} else {
		next.devices = s.probeAll(ctx, addresses, next.gpus)
	}
	s.found.Store(next)
	for a, g := range old.gpus {
		if next.gpus[a] == nil {
			g.close()
		}
	}
	return next.state != old.state || next.detail != old.detail || !slices.Equal(next.devices, old.devices)
}

// probeAll probes all GPUs concurrently. A GPU that is slow keeps its previous result.
func (s *scanner) probeAll(ctx context.Context, addresses []device.Address, gpus map[device.Address]*gpu) []device.Device {
	t := s.currentTopology(ctx)
	sameHost := t.equal(s.lastTopology) && slices.Equal(addresses, s.lastAddresses)
	s.lastTopology = t
	s.lastAddresses = addresses
	for _, g := range gpus {
		g.prober.generation.Store(&t.generation)
		g.probe.Start()
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	devices := make([]device.Device, 0, len(s.found.Load().devices))
	for _, a := range addresses {
		b, answered := gpus[a].probe.Wait(ctx)
		if !answered {
			b.identity = unidentified
		}
		info := gpus[a].info.Load()
		if !sameHost || info == nil || info.board != b || !answered {
			info = newGPUInfo(a, b, t.nodesOf(a, addresses), t)
			if !answered {
				info.parts[0].Problem = "its files do not answer"
			}
			gpus[a].info.Store(info)
		}
		for _, p := range info.parts {
			devices = append(devices, p.Device)
		}
	}
	return devices
}

func (s *scanner) currentTopology(ctx context.Context) topology {
	timeout := scanTimeout
	if !s.topology.HasResult() {
		timeout = firstTopologyTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.topology.Start()
	t, _ := s.topology.Wait(ctx)
	if t.kfdAbsence().Reason() == source.Denied && !s.warnedHidden {
		s.warnedHidden = true
		s.log.Info("some KFD nodes are hidden, so their GPUs lack architecture, compute units and partitions", zap.Int("nodes", t.unreadable))
	}
	return t
}

func (s *scanner) devicesPath() string { return filepath.Join(s.root, pci.DevicesDir) }

func (s *scanner) explainNoGPU(listing error) string {
	if listing != nil {
		return listing.Error()
	}
	if _, err := os.Stat(s.devicesPath()); err != nil {
		return fmt.Sprintf("%s is missing; if this node has AMD GPUs, mount its /sys and check --host-root", s.devicesPath())
	}
	return fmt.Sprintf("no device in %s is bound to amdgpu; one that appears is picked up", s.devicesPath())
}

func (s *scanner) newGPU(ctx context.Context, a device.Address) *gpu {
	path := filepath.Join(s.devicesPath(), a.String())
	g := new(gpu)
	for i := range g.readers {
		g.readers[i] = newReader(g, queue(i), sysfs.NewTree(path), s.log.With(zap.Stringer("pci", a)))
	}
	g.prober = &prober{root: s.root, tree: sysfs.NewTree(path), known: board{identity: unidentified}}
	g.probe = sysfs.NewAsyncCall(ctx, g.prober.poll, g.prober.tree.Close)
	g.processTotal = s.processTotal
	ctx, g.stopEvents = context.WithCancel(ctx)
	if s.notify != nil {
		go (&errorPoller{gpu: g, key: device.GPU(a), tree: sysfs.NewTree(path), notify: s.notify}).run(ctx)
	}
	return g
}

func (g *gpu) close() {
	g.probe.Stop()
	g.stopEvents()
	for _, r := range g.readers {
		r.close()
	}
}
