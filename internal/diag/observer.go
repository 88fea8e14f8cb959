package diag

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// sampleInterval is short, since a GPU at its cap swings by a tenth around it.
	sampleInterval = 100 * time.Millisecond
	refreshTimeout = 2 * time.Second
)

// errorCounters fail the load if they rise: by more than the threshold if the errors were corrected.
var errorCounters = []struct {
	id        field.ID
	what      string
	corrected bool
}{
	{field.ECCUncorrectable, "uncorrectable errors", false},
	{field.ECCDeferred, "deferred errors", false},
	{field.RetiredPages, "retired pages", false},
	{field.PendingPages, "bad pages", false},
	{field.LinkErrors[1], "link recoveries", false},
	{field.ECCCorrectable, "corrected errors", true},
	{field.PCIeReplays, "PCIe replays", true},
}

// heatResidencies count the firmware's ticks in which heat slowed the GPU.
var heatResidencies = []field.ID{field.ThermalResidency, field.HBMResidency, field.RegulatorResidency}

// observer reads the sensors and events of GPUs under test.
type observer struct {
	engine         *telemetry.Engine
	counters, load *telemetry.Watch
	began, ended   time.Time
	lastEvent      uint64
	before, after  map[source.Pair]source.Value

	mu     sync.Mutex
	loaded bool
	// underLoad has the samples that were taken during the load test.
	underLoad map[source.Pair]*samples
}

type samples struct{ first, last, sum, count float64 }

func (s *samples) mean() float64 { return s.sum / s.count }

// observe starts to watch. The caller calls end.
func observe(ctx context.Context, engine *telemetry.Engine, gpus []device.Address) (*observer, error) {
	o := &observer{engine: engine, began: time.Now(), lastEvent: engine.LastEvent(), underLoad: map[source.Pair]*samples{}}
	var keys []device.Key
	for _, gpu := range gpus {
		keys = append(keys, device.GPU(gpu))
	}
	fields := slices.Concat([]field.ID{field.MemoryMaxBandwidth, field.PCIeMaxSpeed, field.PCIeMaxWidth, field.PowerCap}, field.LinkUp)
	for _, counter := range errorCounters {
		fields = append(fields, counter.id)
	}
	var err error
	if o.counters, err = engine.Watch(telemetry.Spec{Devices: keys, Fields: fields}); err != nil {
		return nil, err
	}
	fields = slices.Concat([]field.ID{field.Power, field.ThrottledThermal, field.AccumulationCounter}, heatResidencies)
	if o.load, err = engine.Watch(telemetry.Spec{Devices: keys, Fields: fields, Interval: sampleInterval, Observe: o.add}); err != nil {
		o.counters.Close()
		return nil, err
	}
	o.before = o.readCounters(ctx)
	return o, nil
}

func (o *observer) end(ctx context.Context) {
	o.load.Close()
	o.after = o.readCounters(ctx)
	o.counters.Close()
	o.ended = time.Now()
}

func (o *observer) readCounters(ctx context.Context) map[source.Pair]source.Value {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	_ = o.counters.Refresh(ctx, 0) // what comes too late is absent, or counts in the health rules
	values := map[source.Pair]source.Value{}
	for _, r := range o.counters.Latest(nil) {
		values[source.Pair{Device: r.Device.Key, Field: r.Field.ID}] = r.Value
	}
	return values
}

func (o *observer) setLoaded(loaded bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.loaded = loaded
}

func (o *observer) add(r telemetry.Reading) {
	o.mu.Lock()
	defer o.mu.Unlock()
	value, present := r.Value.Number()
	if !present || !o.loaded {
		return
	}
	pair := source.Pair{Device: r.Device.Key, Field: r.Field.ID}
	s := o.underLoad[pair]
	if s == nil {
		s = &samples{first: value}
		o.underLoad[pair] = s
	}
	s.last = value
	s.sum += value
	s.count++
}

// judge fails a GPU's load for what the sensors saw, and notes what they say of its limits.
func (o *observer) judge(s *subject, t Thresholds) {
	s.limits.read(func(id field.ID) float64 {
		value, _ := o.before[source.Pair{Device: s.Key, Field: id}].Number()
		return value
	})
	load := s.result.Test(source.LoadTest)
	if load.Outcome == source.Untested {
		return
	}
	if power := o.underLoad[source.Pair{Device: s.Key, Field: field.Power}]; power != nil {
		figure := Figure{Name: Power, Value: power.mean() / 1e6}
		if s.limits.powerCap > 0 {
			figure.Expected = s.limits.powerCap
			figure.Basis = Attributes
		}
		load.Figures = append(load.Figures, figure)
	}
	if share := o.shareThrottled(s.Key); share > t.Throttled {
		load.fail(fmt.Sprintf("heat slowed it for %.0f %% of the load", 100*share))
	}
	for _, reason := range o.newErrors(s.Key, t) {
		load.fail(reason)
	}
	if reason, found := o.firstFault(s); found {
		load.fail(reason)
	}
}

// shareThrottled goes by the firmware's ticks if it counts them, or else by samples of a flag.
func (o *observer) shareThrottled(gpu device.Key) (share float64) {
	rise := func(id field.ID) float64 {
		if s := o.underLoad[source.Pair{Device: gpu, Field: id}]; s != nil {
			return s.last - s.first
		}
		return 0
	}
	if ticks := rise(field.AccumulationCounter); ticks > 0 {
		for _, id := range heatResidencies {
			share = max(share, rise(id)/ticks)
		}
		return share
	}
	if flag := o.underLoad[source.Pair{Device: gpu, Field: field.ThrottledThermal}]; flag != nil {
		return flag.mean()
	}
	return 0
}

func (o *observer) newErrors(gpu device.Key, t Thresholds) (reasons []string) {
	minutes := math.Ceil(o.ended.Sub(o.began).Minutes())
	for _, counter := range errorCounters {
		pair := source.Pair{Device: gpu, Field: counter.id}
		before, wasKnown := o.before[pair].Number()
		after, isKnown := o.after[pair].Number()
		var allowed float64
		if counter.corrected {
			allowed = t.CorrectedErrors * minutes
		}
		if wasKnown && isKnown && after-before > allowed {
			reasons = append(reasons, fmt.Sprintf("new %s: %.0f", counter.what, after-before))
		}
	}
	return reasons
}

// firstFault describes the first event that blames the GPU, since the later ones mostly follow from it.
func (o *observer) firstFault(s *subject) (reason string, found bool) {
	for _, e := range o.engine.Events(o.lastEvent) {
		harmless := e.Impact == source.ImpactNone || e.Kind == source.AERCorrectable
		// The test's own kernels are known to be right, but another program may not be.
		othersFault := e.Impact == source.ImpactProgram && s.shared
		if e.Device.PCI == s.PCI && !e.NodeWide && !e.Past && !harmless && !othersFault {
			return fmt.Sprintf("the driver reported %s: %s", e.Kind, e.Message), true
		}
	}
	return "", false
}
