package topology

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	// checkInterval is how often the devices and their load are looked at, in memory.
	checkInterval = 5 * time.Second
	// The PCIe links are read this often while a GPU is busy, and while none is.
	busyInterval = 10 * time.Second
	idleInterval = time.Minute
	// freshFor is how old a reading may be after Refresh, and so how often callers can cause one.
	freshFor = time.Second
)

// Fabric follows the path from the GPUs to the network: the RDMA ports, which GPUs each
// serves, and the PCIe links of both. Its methods are safe for concurrent use.
type Fabric struct {
	engine *telemetry.Engine
	bus    Bus
	// requests asks Run for fresh links. Run closes the channel that it receives once it has them.
	requests chan chan struct{}
	ready    chan struct{}

	// Only Run uses these.
	devices   []device.Slot
	loadWatch *telemetry.Watch
	loads     []telemetry.Reading
	busySince map[device.Key]time.Time
	linksRead time.Time

	mu       sync.Mutex
	layout   *Layout
	links    []PCIeLink
	nicWatch *telemetry.Watch // nil without a port
	drops    map[device.Key]dropCounter
}

// NewFabric returns a Fabric that knows no device until it runs.
func NewFabric(engine *telemetry.Engine, bus Bus) *Fabric {
	return &Fabric{
		engine: engine, bus: bus, requests: make(chan chan struct{}), ready: make(chan struct{}),
		busySince: map[device.Key]time.Time{}, layout: &Layout{}, drops: map[device.Key]dropCounter{},
	}
}

// Run follows the devices until ctx ends.
func (f *Fabric) Run(ctx context.Context) {
	if f.engine.WaitReady(ctx) != nil {
		return
	}
	f.followDevices()
	close(f.ready)
	f.update(true)
	timer := time.NewTimer(checkInterval)
	defer timer.Stop()
	for {
		timer.Reset(tick.Until(checkInterval))
		select {
		case <-timer.C:
			f.update(false)
		case done := <-f.requests:
			f.update(true)
			close(done)
		case <-ctx.Done():
			return
		}
	}
}

func (f *Fabric) update(asked bool) {
	f.followDevices()
	now := time.Now()
	busy := f.trackLoad(now)
	// Ticks are not exactly an interval apart.
	maxAge := idleInterval - freshFor
	if asked {
		maxAge = freshFor
	} else if busy {
		maxAge = busyInterval - freshFor
	}
	if links := f.Links(); len(links) > 0 && now.Sub(f.linksRead) >= maxAge {
		f.linksRead = now
		links = f.readLinks(links, now)
		f.mu.Lock()
		f.links = links
		f.mu.Unlock()
	}
}

// followDevices looks at the tree only when a device has come or gone.
func (f *Fabric) followDevices() {
	devices, nics := f.engine.Devices(), f.engine.NICs()
	earlier := f.Layout()
	if samePresence(devices, f.devices) && samePresence(nics, earlier.NICs) {
		return
	}
	f.devices = devices
	f.linksRead = time.Time{}
	clear(f.busySince)
	layout := NewLayout(f.bus, devices, nics, earlier)
	links := linksOf(layout, f.Links())
	if len(links) > 0 && f.loadWatch == nil {
		f.loadWatch, _ = f.engine.Watch(telemetry.Spec{Fields: loadFields, Interval: checkInterval}) // it fails only once the engine has stopped
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.layout = layout
	f.links = links
	// A port keeps its slot for good, so the list only grows.
	if len(nics) > len(earlier.NICs) {
		f.watchNICs(nics)
	}
}

func samePresence(a, b []device.Slot) bool {
	return slices.EqualFunc(a, b, func(a, b device.Slot) bool {
		return a.Key == b.Key && a.Name == b.Name && a.Lost == b.Lost
	})
}

// watchNICs replaces the watch of the ports. The caller holds mu.
func (f *Fabric) watchNICs(nics []device.Slot) {
	spec := telemetry.Spec{Fields: nicFields}
	for _, nic := range nics {
		spec.Devices = append(spec.Devices, nic.Key)
	}
	watch, err := f.engine.Watch(spec)
	if err != nil {
		return // the engine has stopped
	}
	if f.nicWatch != nil {
		f.nicWatch.Close()
	}
	f.nicWatch = watch
}

// Layout returns where the devices are.
func (f *Fabric) Layout() *Layout {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.layout
}

// portWatch returns the watch of the ports once they are known. It is nil if there are none, or ctx ends.
func (f *Fabric) portWatch(ctx context.Context) *telemetry.Watch {
	select {
	case <-f.ready:
	case <-ctx.Done():
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.nicWatch
}

// Wait waits for the ports' first readings, until ctx ends.
func (f *Fabric) Wait(ctx context.Context) {
	if watch := f.portWatch(ctx); watch != nil {
		_ = watch.Wait(ctx) // what is missing then says so
	}
}

// RefreshNICs reads some fields of every port, or all, unless they are fresh. It waits until ctx ends at most.
func (f *Fabric) RefreshNICs(ctx context.Context, fields ...field.ID) {
	if watch := f.portWatch(ctx); watch != nil {
		_ = watch.Refresh(ctx, freshFor, fields...) // a port that hangs goes stale
	}
}

// RefreshLinks follows the devices, and reads the PCIe links unless they are fresh. It waits until ctx ends at most.
func (f *Fabric) RefreshLinks(ctx context.Context) {
	done := make(chan struct{})
	select {
	case f.requests <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}
