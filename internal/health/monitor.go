package health

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	interval = time.Second
	// refreshTimeout bounds the wait for fresh readings in Check.
	refreshTimeout = 2 * time.Second
)

// Options are a monitor's dependencies and settings.
type Options struct {
	Engine    *telemetry.Engine
	Store     *state.Store
	Workloads func() []workload.Use
	// HostRoot is where the PCI bus is read, or empty for nowhere.
	HostRoot     string
	Thresholds   Thresholds
	ExpectedGPUs int
	Log          *zap.Logger
}

// Monitor judges the node every second. Its methods are safe for concurrent use.
type Monitor struct {
	opts           Options
	watch, history *telemetry.Watch
	report         atomic.Pointer[Report]
	readBus        func(hostRoot string) busState
	// unsaved wakes the goroutine that writes to the store, and writing orders those writes.
	unsaved chan struct{}
	writing sync.Mutex

	mu        sync.Mutex
	gpus      map[device.Address]*evidence
	node      *evidence
	readings  []telemetry.Reading
	lastEvent uint64
	bus       busState // from the latest scan that ended
	scan      *busScan // the latest that began
	acks      acks
	incidents incidents
}

// New starts to watch what the rules need.
func New(opts Options) (*Monitor, error) {
	m := &Monitor{opts: opts, readBus: readBus, unsaved: make(chan struct{}, 1), gpus: map[device.Address]*evidence{}, node: newEvidence()}
	m.report.Store(&Report{Status: Unknown, Reason: "the daemon has just started"})
	var err error
	if m.acks.active, err = ackTable.All(opts.Store); err != nil {
		opts.Log.Error("some stored acknowledgements cannot be read", zap.Error(err))
	}
	if m.acks.active == nil {
		m.acks.active = map[string]ack{}
	}
	if err := m.incidents.load(opts.Store); err != nil {
		opts.Log.Error("some stored incidents cannot be read", zap.Error(err))
	}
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
		_ = m.watch.Refresh(ctx, interval) // a GPU that hangs is judged by its silence
		m.update(ctx)
	}
	return m.Report()
}

// Configure changes the limits.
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
	var saver sync.WaitGroup
	defer saver.Wait()
	saver.Go(func() { m.saveLoop(ctx) })
	m.Check(ctx)
	for range tick.Every(ctx, interval) {
		m.update(ctx)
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
		if e := m.gpus[slot.PCI]; e != nil && !slot.IsPartition() {
			r.GPUs = append(r.GPUs, m.judge(e))
		}
	}
	r.GPUs = append(r.GPUs, m.judgeBus(before, now)...)
	m.judgeNode(r, before)
	m.report.Store(r)
	for i := range r.GPUs {
		m.compare(before.Of(r.GPUs[i].PCI), &r.GPUs[i], now)
	}
	if len(m.acks.expired) > 0 || m.incidents.changed() {
		select {
		case m.unsaved <- struct{}{}:
		default:
		}
	}
	return scan
}

// gather takes in the readings, the workloads and the events.
func (m *Monitor) gather(now time.Time) {
	m.node.now = now
	m.readings = m.watch.Latest(m.readings[:0])
	for row := range slices.Chunk(m.readings, len(watchedFields)) {
		slot := row[0].Device
		if slot.IsPartition() {
			continue
		}
		e := m.gpus[slot.PCI]
		if e == nil {
			e = newEvidence()
			m.gpus[slot.PCI] = e
		}
		e.take(row, now, m.opts.Thresholds)
	}
	m.trackWorkloads(now)
	for _, event := range m.opts.Engine.Events(m.lastEvent) {
		m.lastEvent = event.Sequence
		if !event.Past && m.gpus[event.Device.PCI] != nil && !m.isAttributed(event.Event, now) {
			m.gpus[event.Device.PCI].addEvent(event.Event)
		}
	}
}

// compare logs what has changed for a GPU, and records an incident for a new alarm.
func (m *Monitor) compare(before, g *GPU, now time.Time) {
	counts := func(of *GPU, rule string) bool {
		return slices.ContainsFunc(of.Faults, func(f Fault) bool { return f.Rule == rule && f.Counts() })
	}
	var fresh []string
	for _, f := range g.Faults {
		if f.Counts() && !counts(before, f.Rule) {
			fresh = append(fresh, f.Rule)
			m.opts.Log.Warn("GPU fault", zap.Stringer("pci", g.PCI), zap.String("rule", f.Rule), zap.Stringer("severity", f.Severity),
				zap.String("evidence", f.Evidence), zap.String("action", f.Action))
		}
	}
	for _, f := range before.Faults {
		if f.Counts() && !counts(g, f.Rule) {
			m.opts.Log.Info("GPU fault ended", zap.Stringer("pci", g.PCI), zap.String("rule", f.Rule))
		}
	}
	if m.incidents.isNew(g.PCI, fresh, now) {
		m.incidents.add(m.record(g, now))
	}
}

// saveLoop writes to the store, so that a slow disk does not delay a verdict.
func (m *Monitor) saveLoop(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		select {
		case <-m.unsaved:
		case <-ctx.Done():
		}
		err := m.save()
		if err != nil && !failing {
			m.opts.Log.Error("incidents cannot be saved; they stay in memory", zap.Error(err))
		}
		failing = err != nil
		if failing {
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
		}
	}
}

func (m *Monitor) save() error {
	m.writing.Lock()
	defer m.writing.Unlock()
	m.mu.Lock()
	expired := slices.Clone(m.acks.expired)
	kept := slices.Clone(m.incidents.kept)
	stored := m.incidents.stored
	changed := m.incidents.changed()
	m.mu.Unlock()
	if len(expired) == 0 && !changed {
		return nil
	}
	err := m.opts.Store.Update(func(tx *state.Tx) error {
		for _, key := range expired {
			ackTable.Delete(tx, key)
		}
		storeIncidents(tx, stored, kept)
		return nil
	})
	if err == nil {
		m.mu.Lock()
		m.acks.expired = m.acks.expired[len(expired):]
		m.incidents.stored = kept
		m.mu.Unlock()
	}
	return err
}
