package group

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// dormantAfter is how long a watch is sampled unread, unless it keeps samples for longer.
	dormantAfter = time.Hour
	// abandonedAfter takes its place once the rdci dmon that made the watch is gone.
	abandonedAfter = time.Minute
	maxEnded       = 4096
	// An event field keeps at least this much. rdci dmon asks for ten samples,
	// which one burst of messages would overrun.
	minMessages   = 1024
	minMessageAge = time.Minute
)

// restoredOwner has the watches from before this start, whose callers are not stored.
var restoredOwner = limit.Caller{Name: "restored", Operator: true}

var watchTable = state.Table[watchRecord]{Name: "watches"}

// Schedule says how often a watch samples, and what it keeps. The latest sample
// is kept whatever the limits.
type Schedule struct {
	Interval  time.Duration `json:"interval_ns"`
	KeepAge   time.Duration `json:"keep_age_ns"`
	KeepCount int           `json:"keep_count"`
}

type watchID struct {
	GPUGroup   ID `json:"gpu_group"`
	FieldGroup ID `json:"field_group"`
}

func (id watchID) key() string { return id.GPUGroup.key() + "/" + id.FieldGroup.key() }

// watchRecord is a stored watch. It copies its groups, which it may outlive.
type watchRecord struct {
	watchID
	Schedule
	Members []identity `json:"members"`
	Fields  []field.ID `json:"fields"`
	Created time.Time  `json:"created"`
	// Temporary is set if either group was.
	Temporary bool `json:"temporary,omitempty"`
}

// A watch has three parts that go dormant separately, so that a client that
// reads a temperature does not keep the profiler locked or /dev/kfd open.
const (
	ordinary = iota
	profiler
	events
	partCount
)

func partOf(f *field.Field) int {
	if f.Profiler {
		return profiler
	}
	if f.Kind == field.Event {
		return events
	}
	return ordinary
}

type watch struct {
	watchRecord
	claim
	// owner is whose quotas the watch counts against.
	owner limit.Caller
	// restored is set for a watch from before this start.
	restored bool
	devices  []device.Key
	parts    [partCount]part
}

type part struct {
	fields []*field.Field
	awake  bool
	read   time.Time
	// sampling is nil while the engine is not asked for these fields.
	sampling *sampling
}

// sampling is the engine's watches for one part.
type sampling struct {
	watches []*telemetry.Recording
	began   time.Time
}

func newWatch(rec watchRecord, now time.Time) *watch {
	w := &watch{watchRecord: rec, claim: claim{used: now}}
	for i := range w.parts {
		w.parts[i] = part{awake: true, read: now}
	}
	for _, id := range rec.Fields {
		if f, ok := field.ByID(id); ok {
			p := &w.parts[partOf(f)]
			p.fields = append(p.fields, f)
		}
	}
	return w
}

// pairOf repeats a field of the whole GPU on its partitions, as AMD's RDC does.
func pairOf(key device.Key, f *field.Field) source.Pair {
	if !f.PerPartition {
		key = device.GPU(key.PCI)
	}
	return source.Pair{Device: key, Field: f.ID}
}

func (w *watch) covers(pair source.Pair, f *field.Field) bool {
	return slices.Contains(w.Fields, f.ID) && slices.ContainsFunc(w.devices, func(key device.Key) bool { return pairOf(key, f) == pair })
}

// idle makes the parts dormant that have not been read for too long.
func (w *watch) idle(now time.Time) {
	timeout := dormantAfter
	if w.Temporary && !w.holder.connected() {
		timeout = abandonedAfter
	}
	for i := range w.parts {
		if p := &w.parts[i]; now.Sub(p.read) >= max(timeout, w.KeepAge) {
			p.awake = false
		}
	}
}

// sync makes the engine sample the parts of w that are awake, on the present
// devices of its members. The caller holds mu.
func (r *Registry) sync(w *watch) error {
	var devices []device.Key
	for _, m := range resolve(r.engine.Devices(), w.Members) {
		devices = append(devices, m.Device.Key)
	}
	moved := !slices.Equal(devices, w.devices)
	w.devices = devices
	var failure error
	for i := range w.parts {
		p := &w.parts[i]
		if !moved && p.awake == (p.sampling != nil) {
			continue
		}
		old := p.sampling
		p.sampling = nil
		if p.awake {
			var err error
			if p.sampling, err = r.sample(w, p.fields); err != nil {
				failure = err
			}
		}
		old.stop() // only now, so that a pair in both is never unwatched
	}
	return failure
}

func (r *Registry) sample(w *watch, fields []*field.Field) (*sampling, error) {
	devices := w.devices
	schedule := w.Schedule
	s := &sampling{began: time.Now()}
	if len(devices) == 0 { // which the engine would take for all
		return s, nil
	}
	specs := map[bool]telemetry.Spec{} // by whether partitions have their own values
	for _, f := range fields {
		spec := specs[f.PerPartition]
		spec.Fields = append(spec.Fields, f.ID)
		spec.Devices = nil
		for _, key := range devices {
			spec.Devices = append(spec.Devices, pairOf(key, f).Device)
		}
		specs[f.PerPartition] = spec
		if f.Kind == field.Event {
			schedule.KeepAge = max(schedule.KeepAge, minMessageAge)
			schedule.KeepCount = max(schedule.KeepCount, minMessages)
		}
	}
	for _, spec := range specs {
		spec.Interval = schedule.Interval
		spec.KeepAge, spec.KeepCount = schedule.KeepAge, schedule.KeepCount
		spec.Owner = w.owner
		spec.Origin = fmt.Sprintf("RDC groups %d and %d", w.GPUGroup, w.FieldGroup)
		spec.OnEnd = func() error { return r.Unwatch(w.GPUGroup, w.FieldGroup) }
		recording, err := r.history.Record(spec)
		if err != nil {
			s.stop()
			return nil, err
		}
		s.watches = append(s.watches, recording)
	}
	return s, nil
}

func (s *sampling) stop() {
	if s == nil {
		return
	}
	for _, w := range s.watches {
		w.Close()
	}
}

func (w *watch) stop() {
	for _, p := range w.parts {
		p.sampling.stop()
	}
}

// Watch samples the fields of one group on the present members of another. A
// schedule beyond the engine's limits is brought within them.
func (r *Registry) Watch(by Client, owner limit.Caller, gpuGroup, fieldGroup ID, schedule Schedule) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	gpus, err := r.get(&r.gpus, gpuGroup)
	if err != nil {
		return err
	}
	fields, err := r.get(&r.fields, fieldGroup)
	if err != nil {
		return err
	}
	id := watchID{gpuGroup, fieldGroup}
	if r.rejoin(id, by) {
		return ErrWatched
	}
	if err := r.makeRoomForWatch(); err != nil {
		return err
	}
	schedule.Interval = min(max(schedule.Interval, telemetry.MinInterval), telemetry.MaxInterval)
	schedule.KeepAge = min(max(schedule.KeepAge, 0), telemetry.MaxKeepAge)
	now := time.Now()
	w := newWatch(watchRecord{id, schedule, gpus.Members, fields.Fields, now, gpus.Temporary || fields.Temporary}, now)
	w.holder = by
	w.owner = owner
	r.mu.Lock()
	err = r.sync(w)
	r.mu.Unlock()
	if err == nil {
		err = r.commit(func(tx *state.Tx) { watchTable.Put(tx, id.key(), w.watchRecord) }, func() { r.watches[id] = w })
	}
	if err != nil {
		w.stop()
	}
	return err
}

// rejoin wakes a watch that exists, for a client that asks for it again.
func (r *Registry) rejoin(id watchID, by Client) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[id]
	if w != nil {
		w.holder = by
		r.wake(w, profiler)
		r.wake(w, events)
	}
	return w != nil
}

// wake notes a read of one part. Any part wakes the ordinary one too.
func (r *Registry) wake(w *watch, which int) {
	w.used = time.Now()
	asleep := false
	for _, i := range [...]int{ordinary, which} {
		p := &w.parts[i]
		asleep = asleep || p.sampling == nil
		p.awake = true
		p.read = w.used
	}
	if asleep {
		_ = r.sync(w) // Run tries again
	}
}

// Unwatch ends a watch, whose samples stay until they age out. It may be repeated.
func (r *Registry) Unwatch(gpuGroup, fieldGroup ID) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	id := watchID{gpuGroup, fieldGroup}
	if r.watches[id] != nil {
		return r.commit(func(tx *state.Tx) { watchTable.Delete(tx, id.key()) }, func() { r.end(id) })
	}
	if slices.Contains(r.ended, id) {
		return nil
	}
	return fmt.Errorf("%w: GPU group %d is not watched with field group %d", telemetry.ErrNotFound, gpuGroup, fieldGroup)
}

func (r *Registry) end(id watchID) {
	r.watches[id].stop()
	delete(r.watches, id)
	r.ended = append(r.ended[max(0, len(r.ended)+1-maxEnded):], id)
}
