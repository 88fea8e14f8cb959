package health

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// A GPU answers if any of livenessFields can be read.
var livenessFields = []field.ID{field.Temperature, field.Power, field.Utilization, field.GPUClock}

// risingFields are the fields whose recent rise is kept.
var risingFields = []field.ID{
	field.ECCCorrectable, field.RetiredPages, field.PCIeReplays, field.LinkErrors[1], field.AccumulationCounter,
	field.PowerResidency, field.ThermalResidency, field.HBMResidency, field.RegulatorResidency, field.ProchotResidency,
}

var linkECC = field.ECCBlockUncorrectable[slices.Index(field.ECCBlocks, "xgmi_wafl")]

// watchedFields has no field twice.
var watchedFields = slices.Concat(livenessFields, risingFields, field.LinkUp, field.CriticalTemperature, []field.ID{
	field.MemoryUsed, field.ECCUncorrectable, linkECC, field.PendingPages, field.UnretirablePages, field.RetiredPageLimit,
	field.RemapPending, field.RemapFailed, field.PCIeWidth, field.PCIeMaxWidth,
	field.ThrottledThermal, field.ThrottledOther, field.EdgeTemperature, field.JunctionTemperature, field.MemoryTemperature, field.GPUCriticalTemperature,
})

// columns has each watched field's place among a GPU's values.
var columns = func() map[field.ID]int {
	places := map[field.ID]int{}
	for i, id := range watchedFields {
		places[id] = i
	}
	return places
}()

// slidingSum adds up amounts over a sliding span, in a bounded number of steps.
type slidingSum []step

type step struct {
	began, last time.Time
	amount      float64
}

const maxSteps = 128

func (t *slidingSum) add(now time.Time, amount float64, span time.Duration) {
	*t = slices.DeleteFunc(*t, func(s step) bool { return now.Sub(s.last) > span })
	if n := len(*t); n > 0 && now.Sub((*t)[n-1].began) < span/maxSteps {
		(*t)[n-1].last = now
		(*t)[n-1].amount += amount
	} else {
		*t = append(*t, step{now, now, amount})
	}
}

func (t slidingSum) within(now time.Time, span time.Duration) (sum float64, last time.Time) {
	for _, s := range t {
		if now.Sub(s.last) <= span {
			sum += s.amount
			last = s.last
		}
	}
	return sum, last
}

// evidence is what is known of one GPU. It outlasts the GPU's loss.
type evidence struct {
	*device.Slot
	now    time.Time
	limits Thresholds

	values   []source.Value     // of watchedFields
	previous map[field.ID]count // of risingFields
	rises    map[field.ID]*slidingSum
	events   map[string]*recentEvents // by rule
	// attributed has when each kind of event was last known to be this GPU's own.
	attributed map[source.EventKind]time.Time

	// lostAt is when the GPU was last found to be lost. The loss is unconfirmed until
	// a later scan of the bus shows whether another driver has taken the GPU.
	lostAt          time.Time
	lossUnconfirmed bool

	// answered is set once the GPU has answered. silentSince is when it last stopped.
	answered    bool
	silentSince time.Time
	// By the name of a condition, held has when it began and seen when it was last true.
	held, seen  map[string]time.Time
	linksSeenUp map[field.ID]bool
	workloads   map[job.Workload]time.Time
	faults      []Fault
}

// count is a reading of a counter. Those of two sources cannot be compared.
type count struct {
	value  int64
	source string
}

// recentEvents are the recent events that one rule is about.
type recentEvents struct {
	slidingSum
	message string
}

func newEvidence() *evidence {
	return &evidence{
		values: make([]source.Value, len(watchedFields)), previous: map[field.ID]count{}, rises: map[field.ID]*slidingSum{}, events: map[string]*recentEvents{},
		held: map[string]time.Time{}, seen: map[string]time.Time{}, linksSeenUp: map[field.ID]bool{}, workloads: map[job.Workload]time.Time{},
		attributed: map[source.EventKind]time.Time{},
	}
}

func (e *evidence) take(readings []telemetry.Reading, now time.Time, limits Thresholds) {
	slot := readings[0].Device
	if slot.Lost && (e.Slot == nil || !e.Lost) {
		e.lostAt = now
	}
	e.Slot = slot
	e.now = now
	e.limits = limits
	for i := range readings {
		e.values[i] = readings[i].Value
	}
	steps := map[field.ID]float64{}
	for _, id := range risingFields {
		r := &readings[columns[id]]
		if !r.Value.Present() {
			continue
		}
		latest := count{r.Value.Int(), r.Source}
		if before, known := e.previous[id]; known && before.source == latest.source && latest.value > before.value {
			steps[id] = float64(latest.value - before.value)
		}
		e.previous[id] = latest
	}
	for id, amount := range steps {
		if e.rises[id] == nil {
			e.rises[id] = new(slidingSum)
		}
		if !e.isIdleQuirk(id, amount, steps[field.AccumulationCounter]) {
			e.rises[id].add(now, amount, e.spanOf(id))
		}
	}
	if e.answers() {
		e.answered = e.answered || e.has(livenessFields...)
		e.silentSince = time.Time{}
	} else if e.silentSince.IsZero() || !e.isSilent() {
		e.silentSince = now
	}
}

// isIdleQuirk spots the MI300X firmware that counts an idle GPU as throttled on every tick.
func (e *evidence) isIdleQuirk(id field.ID, amount, ticks float64) bool {
	f, _ := field.ByID(id)
	busy, known := e.number(field.Utilization)
	return f.Row.Label == "reason" && known && busy < 5 && ticks > 0 && amount >= 0.99*ticks
}

func (e *evidence) spanOf(id field.ID) time.Duration {
	if id == field.RetiredPages {
		return e.limits.Hold
	}
	return e.limits.Window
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

// rise adds up how much counters have risen lately.
func (e *evidence) rise(ids ...field.ID) (sum float64, known bool) {
	for _, id := range ids {
		if t := e.rises[id]; t != nil {
			amount, _ := t.within(e.now, e.spanOf(id))
			sum += amount
		}
	}
	return sum, sum > 0 || e.has(ids...)
}

// answers reports whether the GPU can be read. A guest with a share of a GPU has no sensors, only memory.
func (e *evidence) answers() bool {
	lacksSensors := !e.answered && !slices.ContainsFunc(livenessFields, func(id field.ID) bool { return e.value(id).Reason() != source.Unsupported })
	return !e.Lost && (e.has(livenessFields...) || lacksSensors && e.has(field.MemoryUsed))
}

// isSilent reports whether a GPU without readings is being read at all: it is not
// lost or suspended, and its source is running.
func (e *evidence) isSilent() bool {
	return !e.Lost && !slices.ContainsFunc(livenessFields, func(id field.ID) bool {
		reason := e.value(id).Reason()
		return reason == source.Suspended || reason == source.SourcePaused || reason == source.Unavailable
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

// heldFor reports whether a condition has held without a break for some time.
func (e *evidence) heldFor(name string, holds bool, d time.Duration) bool {
	if !holds {
		delete(e.held, name)
	} else if e.held[name].IsZero() {
		e.held[name] = e.now
	}
	return holds && e.now.Sub(e.held[name]) >= d
}

// heldRecently reports whether a condition has held at any time in the window.
func (e *evidence) heldRecently(name string, holds bool) bool {
	if holds {
		e.seen[name] = e.now
	}
	return !e.seen[name].IsZero() && e.now.Sub(e.seen[name]) <= e.limits.Window
}

func (e *evidence) addEvent(event source.Event) {
	for i := range rules {
		if r := &rules[i]; r.event != nil && r.event(event) {
			if e.events[r.name] == nil {
				e.events[r.name] = new(recentEvents)
			}
			e.events[r.name].add(e.now, float64(max(1, event.Count)), r.span(e.limits))
			e.events[r.name].message = event.Message
		}
	}
}
