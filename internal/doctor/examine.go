package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/crosscheck"
	"github.com/rdcd/rdcd/internal/tick"
	"github.com/rdcd/rdcd/internal/topology"
)

const (
	// scanTimeout and startTimeout are longer than the sources' own timeouts,
	// whose messages are more specific.
	scanTimeout  = 15 * time.Second
	startTimeout = 25 * time.Second
	stopTimeout  = 3 * time.Second
)

// Options say what to examine.
type Options struct {
	Version  string
	HostRoot string
	// Bundle is the file that HostRoot was unpacked from, if any.
	Bundle    string
	PauseFile string
	// Socket is that of the daemon whose pause counts. Without it, the default directories are searched.
	Socket string
	// Active allows what disturbs: waking a GPU, and reading the expensive fields.
	Active bool
	// Sources have not been run yet. The most trusted comes first.
	Sources []source.Component
	Vendors []Vendor
}

// Vendor is what a node needs so that one vendor's GPUs can be monitored.
type Vendor struct {
	Name device.Vendor
	// DeviceNodes are patterns for the files in /dev that its libraries open.
	DeviceNodes []string
	// CheckedNode, if set, is the path of one whose permissions crosscheck reports.
	CheckedNode string
	// NoDriverFix is the fix for a GPU without a driver, and NoSourceFix for one that no source sees.
	NoDriverFix, NoSourceFix string
	// ProfilerNeedsPerfmon is set if its profiler fields need CAP_PERFMON.
	ProfilerNeedsPerfmon bool
	// Compiler names the library whose fact "isas" lists the architectures that it supports.
	Compiler string
}

// vendor returns the zero Vendor for an unknown name.
func (o *Options) vendor(name device.Vendor) Vendor {
	for _, v := range o.Vendors {
		if v.Name == name {
			return v
		}
	}
	return Vendor{}
}

// examination is the state of one call of Examine.
type examination struct {
	Options
	cards []card
	// unpaused ends when an operator asks for a pause.
	unpaused context.Context
	running  sync.WaitGroup

	// descriptions has one entry for each source.
	descriptions []source.Description
	slots        []device.Slot
	// readChecks has one entry for each source.
	readChecks []*readCheck
	layout     *topology.Layout
	nics       []NIC
}

// Examine inspects the node. Whatever hangs, it returns in bounded time, with
// every worker ended. It fails only if ctx ends.
func Examine(ctx context.Context, o Options) (*Result, error) {
	work, finish := context.WithCancel(ctx)
	e := &examination{Options: o, cards: findCards(o.HostRoot)}
	e.followPauses(work)
	e.describe(work)
	e.slots = e.merge()
	e.checkReads(work)
	e.examineNICs(work)
	result := &Result{Report: e.report(), FabricFiles: e.fabricFiles(), descriptions: e.descriptions}
	finish()
	callWithTimeout(context.WithoutCancel(ctx), stopTimeout, func(context.Context) struct{} { e.running.Wait(); return struct{}{} })
	return result, ctx.Err()
}

// Result is a report, and what it was made from.
type Result struct {
	*Report
	// FabricFiles are patterns, below the host root, for what was read of the NICs and the PCI tree.
	FabricFiles  []string
	descriptions []source.Description
}

// Identifiers lists the UUIDs, hive ids and serial numbers that any discoverer gave.
func (r *Result) Identifiers() (ids, serials []string) {
	for _, d := range r.descriptions {
		for _, seen := range d.Devices {
			ids = append(ids, seen.UUID, seen.HiveID)
			serials = append(serials, seen.Serial)
		}
	}
	return ids, serials
}

// callWithTimeout abandons a call that takes too long, since it may be stuck in the kernel.
func callWithTimeout[T any](ctx context.Context, limit time.Duration, call func(context.Context) T) (result T, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan T, 1)
	go func() { done <- call(ctx) }()
	select {
	case result = <-done:
	case <-ctx.Done():
	}
	return result, ctx.Err() == nil
}

// wouldWake reports whether opening a vendor's GPUs would wake one, and --active is not set.
func (e *examination) wouldWake(vendor device.Vendor) bool {
	return !e.Active && slices.ContainsFunc(e.cards, func(c card) bool { return c.sleeps() && c.Vendor == vendor })
}

// guard calls start unless rdcd is paused or the worker would wake a GPU.
func (e *examination) guard(name string, vendor device.Vendor, start func(context.Context) source.Description) source.Description {
	held := func(why string) source.Description {
		return source.Description{Name: name, State: source.Paused, Detail: why}
	}
	if p := e.pause(); p != nil {
		return held(p.reason)
	}
	if e.wouldWake(vendor) {
		return held("it would wake a suspended GPU")
	}
	d := start(e.unpaused)
	if p := e.pause(); p != nil && d.State != source.Ready {
		return held(p.reason)
	}
	return d
}

// describe starts the sources that read files, and then, with the devices that
// those found, every worker at once.
func (e *examination) describe(ctx context.Context) {
	e.descriptions = make([]source.Description, len(e.Sources))
	for i, s := range e.Sources {
		if !opensGPUs(s) {
			e.descriptions[i] = e.start(ctx, s, scanTimeout)
		}
	}
	var devices []device.Device
	for _, slot := range e.merge() {
		devices = append(devices, slot.Device)
	}
	var asked sync.WaitGroup
	for i, s := range e.Sources {
		can := s.Capabilities()
		if can.SetDevices != nil {
			can.SetDevices(devices)
		}
		if can.Worker == nil {
			continue
		}
		asked.Go(func() {
			e.descriptions[i] = e.guard(s.Describe().Name, can.Worker.Opens(), func(ctx context.Context) source.Description {
				if e.Active {
					e.running.Go(func() { _ = can.Worker.Rescan(ctx) }) // the description tells how it went
				}
				return e.start(ctx, s, startTimeout)
			})
		})
	}
	asked.Wait()
}

func opensGPUs(c source.Component) bool { return c.Capabilities().Worker != nil }

// start runs a source and waits until it has left Starting. A source that is Ready
// keeps running until ctx ends; any other is stopped.
func (e *examination) start(ctx context.Context, s source.Component, timeout time.Duration) source.Description {
	run := s.Capabilities().Run
	if run == nil {
		return s.Describe()
	}
	ctx, stop := context.WithCancel(ctx)
	changed := make(chan struct{}, 1)
	e.running.Go(func() {
		defer stop()
		run(ctx, func() { tick.Wake(changed) })
	})
	expired := time.After(timeout)
	for d := s.Describe(); ; d = s.Describe() {
		if d.State == source.Ready {
			return d
		}
		if d.State != source.Starting {
			stop() // it would try again
			return d
		}
		select {
		case <-changed:
			continue
		case <-expired:
		case <-ctx.Done():
		}
		stop()
		d.State = source.InitFailed
		d.Detail = fmt.Sprintf("no answer in %v", timeout)
		return d
	}
}

func (e *examination) merge() []device.Slot {
	sightings := make([]device.Sighting, len(e.descriptions))
	for i, d := range e.descriptions {
		sightings[i] = device.Sighting{By: d.Name, Devices: d.Devices}
	}
	return new(device.Inventory).Update(sightings)
}

// checkReads reads from every source that is ready.
func (e *examination) checkReads(ctx context.Context) {
	var tried sync.WaitGroup
	for i, s := range e.Sources {
		rc := &readCheck{source: s.Capabilities().Source, description: e.descriptions[i], active: e.Active, gpus: map[device.Address]outcome{}}
		e.readChecks = append(e.readChecks, rc)
		switch {
		case rc.source == nil || rc.description.State != source.Ready:
		case opensGPUs(s):
			tried.Go(func() { rc.run(e.unpaused, e.slots) })
		default:
			tried.Go(func() { rc.run(ctx, e.slots) })
		}
	}
	tried.Wait()
}

func (e *examination) report() *Report {
	r := &Report{
		Version: e.Version, HostRoot: e.HostRoot, Active: e.Active,
		Kernel: readLine(e.HostRoot, "proc/sys/kernel/osrelease"), Drivers: drivers(e.HostRoot, e.cards),
		Libraries: []Library{}, Devices: []Device{}, Costs: []Cost{}, Findings: []Finding{}, NICs: e.nics,
	}
	if e.Bundle == "" {
		r.Access = findAccess(e.HostRoot, e.Vendors)
	} else {
		r.HostRoot = e.Bundle
		r.Replay = true
	}
	for _, d := range e.descriptions {
		r.addDescription(d)
		r.addFindings(d.Findings...)
	}
	for _, slot := range e.slots {
		r.addDevice(slot, e.vendor(slot.Vendor).Compiler, e.outcomeOf(slot.Key).readings)
	}
	for _, rc := range e.readChecks {
		r.Costs = append(r.Costs, rc.costs...)
		r.addFindings(rc.findings...)
	}
	r.addFindings(slices.Concat(
		e.checkGPUs(), e.checkCards(), crosscheck.Compare(e.HostRoot, e.descriptions), e.checkAccess(r.Access),
		e.checkStates(), e.checkACS(), e.checkIOMMU(), e.noteSkipped(),
	)...)
	r.Monitorable = r.count(source.Fault) == 0
	return r
}

// outcomeOf returns the outcome with the most readings that any source got from a GPU.
func (e *examination) outcomeOf(key device.Key) (best outcome) {
	for _, rc := range e.readChecks {
		if o, tried := rc.gpus[key.PCI]; tried && !key.IsPartition() && (o.readings > best.readings || !best.tried) {
			best = o
		}
	}
	return best
}
