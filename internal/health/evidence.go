package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// A GPU answers if any of livenessFields can be read.
var livenessFields = []field.ID{field.Temperature, field.Power, field.Utilization, field.GPUClock}

// risingFields are the fields whose recent rise is kept.
var risingFields = []field.ID{
	field.ECCCorrectable, field.RetiredPages, field.PCIeReplays, field.LinkErrors[1],
	field.PowerResidency, field.ThermalResidency, field.HBMResidency, field.RegulatorResidency, field.ProchotResidency,
}

// timedFlags are the flags for which the seconds that they were set are kept, as their rise.
var timedFlags = []field.ID{field.ThrottledThermal, field.ThrottledBrake}

var linkECC = field.ECCBlockUncorrectable[slices.Index(field.ECCBlocks, "xgmi_wafl")]

// watchedFields has no field twice.
var watchedFields = slices.Concat(livenessFields, risingFields, timedFlags, restartingFields, field.LinkUp, field.FabricFault, field.CriticalTemperature, []field.ID{
	field.MemoryUsed, field.AccumulationCounter, field.ECCDeferred, linkECC, field.PendingPages, field.UnretirablePages, field.RetiredPageLimit,
	field.RemapPending, field.RemapFailed, field.PCIeWidth, field.PCIeMaxWidth,
	field.RecoveryAction, field.SRAMThresholdExceeded, field.FabricState, field.FabricStatus,
	field.EdgeTemperature, field.JunctionTemperature, field.MemoryTemperature, field.GPUCriticalTemperature,
})

// columns has each watched field's place among a GPU's values.
var columns = func() map[field.ID]int {
	places := map[field.ID]int{}
	for i, id := range watchedFields {
		places[id] = i
	}
	return places
}()

// evidence is what is known of one GPU, or of the node. It outlasts the GPU's loss.
type evidence struct {
	// Slot is nil for the node, and for a GPU that no source has found.
	*device.Slot
	now        time.Time
	thresholds Thresholds
	// uuid outlasts the daemon, to tell another board at the same address.
	uuid string
	// found is set once a source has listed the GPU while it was on the PCI bus.
	found bool
	// booted is set once the host's drivers and services have had time to start.
	booted bool

	values   []source.Value              // of watchedFields
	previous map[field.ID]counterReading // of counters
	rises    map[field.ID]slidingSum
	// tickSeconds is the length of the firmware's tick, or 0 if that is not known.
	tickSeconds float64
	firstTicks  counterReading

	events  map[string]*recentEvents // by rule
	reports map[source.EventKind]lastReport
	// asked is the remedy that the driver last asked for, until it withdraws the request.
	asked   source.Remedy
	resetAt time.Time

	// lostAt is when the GPU was last found to be lost. The loss is unconfirmed until
	// a later scan of the bus shows whether another driver has taken the GPU.
	lostAt          time.Time
	lossUnconfirmed bool

	// answered is set once the GPU has answered. silentSince is when it last stopped.
	answered    bool
	silentSince time.Time
	// held has when each condition began, by its name.
	held map[string]time.Time

	linksSeenUp         uint64 // a bit for each link
	linksUp, usualLinks int

	testFailure *diag.Failure

	workloads map[job.Workload]time.Time
	// restored are the faults that the previous daemon saved.
	faults, restored []Fault
	// changed is set if there is something to save, and urgent if that cannot wait.
	changed, urgent bool
}

// counterReading is a reading of a counter. Those of two sources cannot be compared. It is
// also stored: its JSON names are part of the state's format.
type counterReading struct {
	Value  int64     `json:"value"`
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
}

func newEvidence() *evidence {
	return &evidence{
		values: make([]source.Value, len(watchedFields)), previous: map[field.ID]counterReading{}, rises: map[field.ID]slidingSum{},
		events: map[string]*recentEvents{}, reports: map[source.EventKind]lastReport{},
		held: map[string]time.Time{}, workloads: map[job.Workload]time.Time{},
	}
}

// take records the latest readings, one for each of watchedFields.
func (e *evidence) take(readings []telemetry.Reading, now time.Time, thresholds Thresholds) {
	slot := readings[0].Device
	if slot.Lost && (e.Slot == nil || !e.Lost) {
		e.lostAt = now
	}
	sinceLast := interval
	if e.Slot != nil {
		sinceLast = min(now.Sub(e.now), 2*interval)
	}
	e.Slot = slot
	e.uuid = cmp.Or(slot.UUID, e.uuid)
	e.now = now
	e.thresholds = thresholds
	for i := range readings {
		e.values[i] = readings[i].Value
	}
	e.trackRises(readings)
	for _, id := range timedFlags {
		if set, _ := e.number(id); set > 0 {
			e.rises[id] = e.rises[id].add(now, sinceLast.Seconds(), thresholds.Window)
		}
	}
	e.trackLinks()
	e.followRestartingCounters(readings)
	if e.answers() {
		e.answered = e.answered || e.has(livenessFields...)
		e.silentSince = time.Time{}
	} else if e.silentSince.IsZero() || !e.isSilent() {
		e.silentSince = now
	}
}

func (e *evidence) trackRises(readings []telemetry.Reading) {
	ticks := e.advance(&readings[columns[field.AccumulationCounter]])
	e.measureTick(ticks)
	for _, id := range risingFields {
		r := &readings[columns[id]]
		if amount := e.advance(r); amount > 0 && !e.isThrottledWhileIdle(r.Field, amount, ticks) {
			e.rises[id] = e.rises[id].add(e.now, amount, e.spanOf(id))
			e.changed = e.changed || id == field.RetiredPages
		}
	}
}

// advance records a counter's reading, and returns its rise since the previous one.
func (e *evidence) advance(r *telemetry.Reading) float64 {
	if !r.Value.Present() {
		return 0
	}
	before, known := e.previous[r.Field.ID]
	latest := counterReading{r.Value.Int(), r.Source, r.Time}
	e.previous[r.Field.ID] = latest
	if !known || before.Source != latest.Source {
		return 0
	}
	return float64(max(0, latest.Value-before.Value))
}

// measureTick estimates the length of the firmware's tick from how fast its count rises.
// It starts afresh after each window, and when the count goes back or has another source.
func (e *evidence) measureTick(risen float64) {
	latest := e.previous[field.AccumulationCounter]
	first := e.firstTicks
	if first.Time.IsZero() || first.Source != latest.Source || latest.Value <= first.Value {
		e.firstTicks = latest
	} else if risen > 0 {
		e.tickSeconds = latest.Time.Sub(first.Time).Seconds() / float64(latest.Value-first.Value)
	}
	if e.firstTicks.Time.Add(e.thresholds.Window).Before(latest.Time) {
		e.firstTicks = latest
	}
}

// isThrottledWhileIdle spots firmware that counts an idle GPU as throttled on every tick.
func (e *evidence) isThrottledWhileIdle(f *field.Field, amount, ticks float64) bool {
	busy, known := e.number(field.Utilization)
	return f.Row.Label == "reason" && known && busy < 5 && ticks > 0 && amount >= 0.99*ticks
}

// setFaults replaces the faults, and notes how soon a change must be saved. A fault that
// is only informational is saved along with the next other change.
func (e *evidence) setFaults(faults []Fault) {
	for i := range faults {
		f := &faults[i]
		before, held := findFault(e.faults, f.Rule)
		e.urgent = e.urgent || !held && f.Severity == Fail
		e.changed = e.changed || warnsOrFails(*f) && (!held || before.Level != f.Level)
	}
	for _, before := range e.faults {
		if _, holds := findFault(faults, before.Rule); !holds && warnsOrFails(before) {
			e.urgent = e.urgent || before.Severity == Fail
			e.changed = true
		}
	}
	e.faults = faults
}

func (e *evidence) hasFault(rule string) bool {
	_, holds := findFault(e.faults, rule)
	return holds
}

func (e *evidence) spanOf(id field.ID) time.Duration {
	if id == field.RetiredPages {
		return e.thresholds.Hold
	}
	return e.thresholds.Window
}

// value returns a field's latest value. A field that is not watched is pending.
func (e *evidence) value(id field.ID) source.Value {
	if column, watched := columns[id]; watched {
		return e.values[column]
	}
	return source.Value{}
}

func (e *evidence) number(id field.ID) (float64, bool) { return e.value(id).Number() }

func (e *evidence) has(ids ...field.ID) bool {
	return slices.ContainsFunc(ids, func(id field.ID) bool { return e.value(id).Present() })
}

func (e *evidence) isAbsent(id field.ID, reason source.Reason) bool {
	return !e.value(id).Present() && e.value(id).Reason() == reason
}

// rise returns how much a counter has risen lately.
func (e *evidence) rise(id field.ID) (sum float64, known bool) {
	sum = e.rises[id].within(e.now, e.spanOf(id))
	return sum, sum > 0 || e.has(id)
}

// answers reports whether the GPU can be read. A guest with a share of a GPU has no sensors, only memory.
func (e *evidence) answers() bool {
	lacksSensors := !e.answered && !slices.ContainsFunc(livenessFields, func(id field.ID) bool { return e.value(id).Reason() != source.Unsupported })
	return !e.Lost && (e.has(livenessFields...) || lacksSensors && e.has(field.MemoryUsed))
}

// isSilent reports whether a GPU without readings is being read at all: it is not
// lost or suspended, and its source is running and has asked about it.
func (e *evidence) isSilent() bool {
	return !e.Lost && !slices.ContainsFunc(livenessFields, func(id field.ID) bool {
		reason := e.value(id).Reason()
		return reason == source.Suspended || reason == source.SourcePaused || reason == source.Unavailable || e.isAbsent(id, source.Pending)
	})
}

// whyUnknown explains a GPU that does not answer, by the first reason other than "unsupported".
func (e *evidence) whyUnknown() string {
	if e.Lost {
		return "it is gone"
	}
	if e.Problem != "" {
		return e.Problem
	}
	for _, id := range livenessFields {
		if v := e.value(id); v.Reason() != source.Unsupported {
			return v.String()
		}
	}
	return "it has no sensor that can be read"
}

// heldFor records whether a named condition holds now, and reports whether it has
// held without a break for d. Call it at every verdict.
func (e *evidence) heldFor(name string, holds bool, d time.Duration) bool {
	if !holds {
		delete(e.held, name)
	} else if e.held[name].IsZero() {
		e.held[name] = e.now
	}
	return holds && e.now.Sub(e.held[name]) >= d
}
