package health

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
	"github.com/rdcd/rdcd/internal/topology"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	interval = time.Second
	// refreshTimeout bounds the wait for fresh readings in Check.
	refreshTimeout = 2 * time.Second
	// urgentInterval is the least time between the verdicts that events bring forward.
	urgentInterval = 250 * time.Millisecond
)

// Options are a monitor's dependencies and settings.
type Options struct {
	Engine    *telemetry.Engine
	Store     *state.Store
	Workloads func() []workload.Use
	// TestFailure, if set, gives the failure of `rdcd diag` that stands against a GPU, or nil.
	TestFailure func(*device.Slot) *diag.Failure
	// Fabric, if set, has the RDMA ports and the PCIe links.
	Fabric *topology.Fabric
	// HostRoot is where the PCI bus and the boot id are read. If it is empty, no fault is saved.
	HostRoot         string
	Thresholds       Thresholds
	ExpectedGPUs     int
	ExpectedNICPorts int
	Log              *zap.Logger
}

// Monitor judges the node every second. Its methods are safe for concurrent use.
type Monitor struct {
	opts           Options
	watch, history *telemetry.Watch
	report         atomic.Pointer[Report]
	readBus        func(hostRoot string) busState
	started        time.Time
	bootID         string
	inbox          inbox
	// unsaved wakes the goroutine that writes to the store, and writing orders those writes.
	unsaved chan struct{}
	writing sync.Mutex

	mu        sync.Mutex
	gpus      map[device.Address]*evidence
	node      *evidence
	network   network
	readings  []telemetry.Reading
	bus       busState // from the latest scan that ended
	scan      *busScan // the latest that began
	acks      acks
	incidents incidents
	saving    saveState
	// lastRecord is the last record of the kernel log that has been judged.
	lastRecord uint64
}

// New restores the saved faults and events, and starts to watch what the rules need.
// It comes before the engine runs.
func New(opts Options) (*Monitor, error) {
	m := &Monitor{opts: opts, readBus: readBus, unsaved: make(chan struct{}, 1), gpus: map[device.Address]*evidence{}, node: newEvidence()}
	m.network = network{ports: map[string]*portRecord{}, failures: map[string]string{}, linkErrors: map[device.Address]*linkErrors{}}
	m.started = time.Now()
	m.bootID = readBootID(opts.HostRoot)
	m.inbox.urgent = make(chan struct{}, 1)
	m.report.Store(&Report{Status: Unknown, Reason: "the daemon has just started"})
	var err error
	if m.acks.active, err = ackTable.All(opts.Store); err != nil {
		opts.Log.Error("some stored acknowledgements cannot be read", zap.Error(err))
	}
	if err := m.incidents.load(opts.Store); err != nil {
		opts.Log.Error("some stored incidents cannot be read", zap.Error(err))
	}
	if m.bootID != "" {
		if err := m.restore(); err != nil {
			opts.Log.Error("some stored faults or events cannot be read", zap.Error(err))
		}
	}
	opts.Engine.ObserveEvents(m.inbox.add)
	if m.watch, err = opts.Engine.Watch(telemetry.Spec{Fields: watchedFields, Interval: interval, Relaxed: true}); err != nil {
		return nil, err
	}
	m.history, err = opts.Engine.Watch(telemetry.Spec{Fields: recordedFields, Interval: interval, Relaxed: true, KeepAge: recordedSpan})
	return m, err
}

// Report returns the latest verdicts. It never waits.
func (m *Monitor) Report() *Report { return m.report.Load() }

// Check is Report after reading whatever is more than a second old.
func (m *Monitor) Check(ctx context.Context) *Report {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if m.opts.Engine.WaitReady(ctx) == nil {
		m.refresh(ctx)
		m.update(ctx)
		m.awaitSave(ctx)
	}
	return m.Report()
}

// refresh asks the GPUs and the NICs side by side, so that one that hangs delays no other.
func (m *Monitor) refresh(ctx context.Context) {
	var reads sync.WaitGroup
	if fabric := m.opts.Fabric; fabric != nil {
		reads.Go(func() {
			fabric.RefreshNICs(ctx, judgedNICFields...)
			fabric.RefreshLinks(ctx)
		})
	}
	_ = m.watch.Refresh(ctx, interval) // a GPU that hangs is judged by its silence
	reads.Wait()
}

// ExpectNICPorts changes how many RDMA ports must be up.
func (m *Monitor) ExpectNICPorts(count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.opts.ExpectedNICPorts = count
}

// Configure changes the thresholds, and how many GPUs the node must have.
func (m *Monitor) Configure(t Thresholds, expectedGPUs int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.opts.Thresholds = t
	m.opts.ExpectedGPUs = expectedGPUs
}

// Run judges until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	if m.opts.Engine.WaitReady(ctx) != nil {
		return
	}
	var tasks sync.WaitGroup
	tasks.Go(func() { m.saveLoop(ctx) })
	// The backlog is judged with the first readings, which may show that a fault is over.
	m.Check(ctx)
	tasks.Go(func() { m.judgeUrgentEvents(ctx) })
	for range tick.Every(ctx, interval) {
		m.update(ctx)
	}
	tasks.Wait()
	m.mu.Lock()
	m.takeEvents(time.Now())
	m.requestSave(time.Now())
	m.mu.Unlock()
	m.save()
}

// judgeUrgentEvents does not wait for the next second, so that a failure is soon on the disk.
func (m *Monitor) judgeUrgentEvents(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-m.inbox.urgent:
			m.evaluate()
		case <-ctx.Done():
		}
		select {
		case <-time.After(urgentInterval):
		case <-ctx.Done():
		}
	}
}

// update judges the node and, if a scan of the bus then ends in time, does so again.
func (m *Monitor) update(ctx context.Context) {
	if scan := m.evaluate(); scan != nil && scan.wait(ctx) {
		m.evaluate()
	}
}

// evaluate judges the node from what is in memory. It returns the scan of the
// bus that is under way, if there is one.
func (m *Monitor) evaluate() *busScan {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.Report()
	now := time.Now()
	m.gather(now)
	scan := m.followBus(now)
	r := &Report{Time: now}
	for _, slot := range m.opts.Engine.Devices() {
		if e := m.gpus[slot.PCI]; e != nil && e.Slot != nil && !slot.IsPartition() {
			r.GPUs = append(r.GPUs, m.judge(e))
		}
	}
	r.GPUs = append(r.GPUs, m.judgeUnlisted()...)
	m.judgeNode(r)
	m.report.Store(r)
	for i := range r.GPUs {
		m.reportChanges(before.Of(r.GPUs[i].PCI), &r.GPUs[i], now)
	}
	m.logChanges("node fault", zap.Skip, before.Faults, r.Faults)
	m.requestSave(now)
	return scan
}

// gather takes in the readings, the workloads and the events.
func (m *Monitor) gather(now time.Time) {
	m.node.now = now
	m.node.thresholds = m.opts.Thresholds
	m.readings = m.watch.Latest(m.readings[:0])
	for row := range slices.Chunk(m.readings, len(watchedFields)) {
		if slot := row[0].Device; !slot.IsPartition() {
			m.evidenceOfSlot(slot).take(row, now, m.opts.Thresholds)
		}
	}
	for _, e := range m.gpus {
		e.now = now
		e.thresholds = m.opts.Thresholds
		e.forgetOldEvents()
	}
	m.node.forgetOldEvents()
	m.trackWorkloads(now)
	m.gatherNetwork(now)
	m.takeEvents(now)
	for _, e := range m.gpus {
		e.followRecoveryAction()
	}
	m.followNodeResets()
}

// evidenceOfSlot starts afresh for a board that has replaced another at its address.
func (m *Monitor) evidenceOfSlot(slot *device.Slot) *evidence {
	e := m.gpus[slot.PCI]
	if e == nil || e.Slot == nil && e.uuid != "" && slot.UUID != "" && e.uuid != slot.UUID {
		e = newEvidence()
		m.gpus[slot.PCI] = e
	}
	return e
}

// reportChanges logs what has changed for a GPU, and records an incident for a new fault.
func (m *Monitor) reportChanges(before, g *GPU, now time.Time) {
	fresh := m.logChanges("GPU fault", func() zap.Field { return zap.Stringer("pci", g.PCI) }, before.Faults, g.Faults)
	// A fault from before the daemon started has no last minute to record.
	fresh = slices.DeleteFunc(fresh, func(rule string) bool {
		f, _ := findFault(g.Faults, rule)
		return f.Since.Before(m.started) && f.lastEvent.Before(m.started)
	})
	if m.incidents.isNew(g.PCI, fresh, now) {
		m.incidents.add(m.record(g, now), m.opts.Engine.Limits())
	}
}

// logChanges logs the faults that have begun or ceased to count, and returns the rules of the new ones.
func (m *Monitor) logChanges(what string, subject func() zap.Field, before, after []Fault) (fresh []string) {
	counts := func(faults []Fault, rule string) bool {
		f, holds := findFault(faults, rule)
		return holds && f.Counts()
	}
	for _, f := range after {
		if f.Counts() && !counts(before, f.Rule) {
			fresh = append(fresh, f.Rule)
			m.opts.Log.Warn(what, subject(), zap.String("rule", f.Rule), zap.Stringer("severity", f.Severity),
				zap.String("evidence", f.Evidence), zap.String("action", f.Action))
		}
	}
	for _, f := range before {
		if f.Counts() && !counts(after, f.Rule) {
			m.opts.Log.Info(what+" ended", subject(), zap.String("rule", f.Rule))
		}
	}
	return fresh
}
