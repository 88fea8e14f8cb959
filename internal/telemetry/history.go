package telemetry

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// minAfterWatch is the least time for which a Recorder keeps a pair's newest
// sample once nothing watches the pair.
const minAfterWatch = time.Minute

// Recorder keeps history at the interval of its own watches.
//
// A pair's shared history, which Engine.History reads, holds every sample that
// its fastest watcher causes. There, the last ten samples of a watch with an
// interval of a minute may span ten seconds. A Recorder gives each pair a ring
// of its own, within the same memory budget. It keeps present values only, and
// they stay after the watch ends, until they age out.
type Recorder struct {
	engine *Engine
	tracks map[source.Pair]*track // guarded by engine.mu
}

// track is what a Recorder holds for one pair.
type track struct {
	history    ring
	recordings []*Recording
	// keep is the widest limits of the recordings, or those of the last one.
	keep retention
	// latest is the newest value that the present recordings were given, or pending.
	latest source.Value
	at     time.Duration
	// A watch samples at once and then on the engine's ticks. Before settled, a
	// sample replaces the first one, so that the number of samples does not
	// depend on how close to a tick the watch began.
	settled time.Duration
}

// Recording is a watch of a Recorder.
type Recording struct {
	*Watch
	recorder *Recorder
	keep     retention
	tracks   []*track
}

// NewRecorder returns an empty Recorder. Its owner calls Expire now and then.
func (e *Engine) NewRecorder() *Recorder {
	return &Recorder{engine: e, tracks: map[source.Pair]*track{}}
}

// Record watches the devices that spec names, which are one at least. It keeps
// the newest sample, and the others within both KeepAge and KeepCount; here a
// zero keeps none. The caller closes the result.
func (r *Recorder) Record(spec Spec) (*Recording, error) {
	rec := &Recording{recorder: r, keep: retention{spec.KeepAge, spec.KeepCount}}
	spec.KeepAge, spec.KeepCount = 0, 0 // nothing goes to the shared history
	spec.Observe = r.observe
	watch, err := r.engine.open(spec, nil, func(w *Watch) { rec.attach(w.spec) })
	if err != nil {
		return nil, err
	}
	rec.Watch = watch
	return rec, nil
}

// attach adds the recording to the track of each pair. The caller holds engine.mu.
func (rec *Recording) attach(spec Spec) {
	r := rec.recorder
	now := r.engine.clock.now()
	for _, id := range spec.Fields {
		f, _ := field.ByID(id) // the watch has checked it
		for _, key := range spec.Devices {
			pair := source.Pair{Device: key, Field: id}
			t := r.tracks[pair]
			if t == nil {
				t = &track{history: ring{text: f.Type == field.Text}}
				r.tracks[pair] = t
			}
			t.settled = 0
			if len(t.recordings) == 0 {
				t.latest = pending // an earlier watch's sample is not this one's first
				t.settled = now + spec.Interval/2
			}
			t.recordings = append(t.recordings, rec)
			t.mergeLimits()
			rec.tracks = append(rec.tracks, t)
		}
	}
}

// Close ends the recording.
func (rec *Recording) Close() {
	rec.Watch.Close()
	rec.engine.mu.Lock()
	defer rec.engine.mu.Unlock()
	for _, t := range rec.tracks {
		t.recordings = slices.DeleteFunc(t.recordings, func(other *Recording) bool { return other == rec })
		if len(t.recordings) > 0 {
			t.mergeLimits()
		}
	}
}

func (t *track) mergeLimits() {
	t.keep = retention{}
	for _, rec := range t.recordings {
		t.keep = retention{max(t.keep.age, rec.keep.age), max(t.keep.count, rec.keep.count)}
	}
}

// retentions adds the newest sample, whatever its age, to the track's limits.
func (t *track) retentions() []retention { return []retention{t.keep, {age: never, count: 1}} }

// observe runs with the engine locked.
func (r *Recorder) observe(reading Reading) {
	if reading.Device == nil {
		return
	}
	t := r.tracks[source.Pair{Device: reading.Device.Key, Field: reading.Field.ID}]
	at := r.engine.clock.fromWall(reading.Time)
	replaces := t.latest.Present() && at < t.settled && reading.Field.Kind != field.Event
	t.latest, t.at = reading.Value, at
	// Each recording of the pair delivers the same sample.
	repeated := t.history.count > 0 && at <= t.history.newest
	if repeated || !reading.Value.Present() {
		return
	}
	if replaces && t.history.count > 0 {
		t.history.count--
	}
	t.history.add(at, reading.Value, t.retentions(), &r.engine.budget)
}

// Latest returns a pair's newest value and its time. The value is absent if the
// last read failed, and answered is false if there has been no read yet.
func (r *Recorder) Latest(pair source.Pair) (value source.Value, at time.Time, answered bool) {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	t := r.tracks[pair]
	if t == nil {
		return pending, time.Time{}, false
	}
	return t.latest, r.engine.clock.toWall(t.at), t.latest != pending
}

// History returns up to limit samples of a pair, oldest first, from since on.
// Only their Value and Time are set.
func (r *Recorder) History(pair source.Pair, since time.Time, limit int) (readings []Reading) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.tracks[pair]
	if t == nil {
		return nil
	}
	for i := t.history.search(e.clock.fromWall(since)); i < t.history.count && len(readings) < limit; i++ {
		readings = append(readings, Reading{Value: t.history.value(i), Time: e.clock.toWall(t.history.time(i))})
	}
	return readings
}

// Expire drops the samples that have aged out, and gives back their memory.
func (r *Recorder) Expire() {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.clock.now()
	for pair, t := range r.tracks {
		t.history.trim(now, t.retentions())
		expired := t.history.count == 0 || now-t.history.newest > max(t.keep.age, minAfterWatch)
		if len(t.recordings) == 0 && expired {
			t.history.trim(now, nil)
			delete(r.tracks, pair)
		}
		t.history.compact(&e.budget)
	}
}
