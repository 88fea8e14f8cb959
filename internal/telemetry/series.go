package telemetry

import (
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	// A value is stale after staleIntervals of the interval that its source
	// achieves, and no sooner than minFreshness.
	staleIntervals = 3
	minFreshness   = 2 * time.Second
	// pendingRetry is how soon a source is asked again when it says that a
	// value, such as a rate, needs another reading.
	pendingRetry = time.Second
	// unsupportedInterval is how often the daemon's own watches ask again for a pair that
	// has been unsupported for that long, and has never had a value.
	unsupportedInterval = 10 * time.Second
	maxText             = 255
	maxRetentions       = 8
	// eventInterval is the longest time for which a message waits in its source.
	eventInterval = 250 * time.Millisecond
)

var (
	pending = source.Absent(source.Pending, "")
	stale   = source.Absent(source.Stale, "its source has stopped answering")
	// workerBusy stands for stale where one request holds up a whole worker, so that it
	// says nothing about any one GPU.
	workerBusy = source.Absent(source.Unavailable, "its worker is slow to answer")
	// noEvent is the value of a watched event field before its first message.
	noEvent = source.Absent(source.Pending, "no such event has happened")
)

// series is the state of one pair, shared by all that watch it.
type series struct {
	// What every reader needs comes first, to share a cache line or two.
	latest  source.Value
	at      time.Duration
	expires time.Duration
	queue   *queue // nil while no source can read it
	field   *field.Field
	slot    *device.Slot // the last known, if the device is gone
	primary *component   // the most preferred source that has given a value

	pair  source.Pair
	links []*link
	// receivers are the links that want each sample, so that idle watches cost a fast one nothing.
	receivers []*link

	// What the links ask for, merged. Retentions outlive the last link, so that
	// history ages out.
	interval   time.Duration
	retentions []retention
	// mayBackOff is set if no watch named an interval or receives each sample. An
	// unsupported pair is then read only every unsupportedInterval.
	mayBackOff bool

	queuePos        int
	due             time.Duration
	lastRead        time.Duration // when its previous read ended
	lastCycle       time.Duration // and how long that took from falling due
	noFailoverUntil time.Duration // no failover before this
	joined          time.Duration // when it came to its queue
	// requests counts the calls of requestRead, and served those that came before the
	// start of the last finished read.
	requests, served uint64
	pass             uint64 // the queue's last pass that gave a sample

	history ring
}

func (s *series) isStale(now time.Duration) bool { return s.queue != nil && now > s.expires }

// staleValue is what a stale series shows.
func (s *series) staleValue() source.Value {
	if s.queue.component.can.Worker != nil {
		return workerBusy
	}
	return stale
}

func (s *series) awaitsSource() bool {
	return !s.latest.Present() && (s.latest.Reason() == source.Pending || s.latest.Reason() == source.Unavailable)
}

func (s *series) source() *component {
	if s.queue == nil {
		return nil
	}
	return s.queue.component
}

func freshness(interval time.Duration) time.Duration {
	return max(staleIntervals*interval, minFreshness)
}

// requestRead has s read as soon as its queue is free. A read that is in flight
// does not count, since it may have seen the state from before the request.
func (s *series) requestRead(now time.Duration) {
	s.requests++
	s.due = min(s.due, now)
	tick.Wake(s.queue.wake)
}

// merge derives the interval and the retentions from the links.
func (s *series) merge() {
	active, passive := never, never
	s.retentions = s.retentions[:0]
	s.mayBackOff = true
	for _, l := range s.links {
		s.mayBackOff = s.mayBackOff && l.watch.spec.Relaxed && !l.watch.receivesSamples()
		interval := l.interval
		if comp := s.source(); comp != nil && l.watch.spec.Relaxed {
			interval = max(interval, comp.desc.MinIntervals[s.pair.Field])
		}
		if l.watch.spec.Passive {
			passive = min(passive, interval)
		} else {
			active = min(active, interval)
		}
		s.retain(l.watch.retention)
	}
	s.interval = active
	if active == never {
		s.interval = passive
	}
	if s.field.Kind == field.Event {
		s.interval = min(s.interval, eventInterval)
	}
}

// retain adds a retention. Each sample is checked against all of them, so past
// maxRetentions the last one is widened instead, which keeps more than was asked for.
func (s *series) retain(r retention) {
	switch {
	case r.count == 0 || slices.Contains(s.retentions, r):
	case len(s.retentions) < maxRetentions:
		s.retentions = append(s.retentions, r)
	default:
		last := &s.retentions[maxRetentions-1]
		*last = retention{max(last.age, r.age), max(last.count, r.count)}
	}
}

// schedule sets when s is read next and when its value goes stale, after a read
// that fell due at due and ran from start to end.
func (s *series) schedule(due, start, end time.Duration) {
	// One slow read may be a fault. Two in a row show what the source can achieve.
	cycle := end - max(due, s.lastRead)
	achieved := max(s.interval, min(cycle, s.lastCycle))
	s.lastRead = end
	s.lastCycle = cycle

	s.due = nextTick(start, s.interval)
	s.expires = start + freshness(achieved)
	switch {
	case s.field.Kind == field.Event:
		s.expires = never // silence is no fault
	case s.latest.Present() && s.field.Kind == field.Constant:
		s.due = never
		s.expires = never
	case s.latest.Present():
		s.expires = min(start, s.at) + freshness(achieved)
	case s.latest.Reason() == source.Pending:
		s.due = min(s.due, start+pendingRetry)
	case s.mayBackOff && s.primary == nil && s.latest.Reason() == source.Unsupported && start-s.joined >= unsupportedInterval && s.interval < unsupportedInterval:
		s.due = nextTick(start, unsupportedInterval)
		s.expires = start + freshness(unsupportedInterval)
	}
}

// record makes v the latest value of s, and passes it on.
func (e *Engine) record(s *series, at time.Duration, v source.Value) {
	if v != s.latest {
		v = normalize(v, s.field)
	}
	// Distinct times let a client page through history by time.
	at = max(at.Truncate(time.Millisecond), s.at+time.Millisecond)
	previous := s.latest
	s.latest = v
	s.at = at
	s.expires = never

	presenceChanged := v.Present() != previous.Present() || isPending(v) != isPending(previous) || !v.Present() && v.Reason() != previous.Reason()
	if v.Present() && (s.primary == nil || s.source().rank < s.primary.rank) {
		s.primary = s.source()
	}
	// An absence is kept once, and only where it ends a run of values.
	if len(s.retentions) > 0 && (v.Present() || previous.Present() && s.history.count > 0) {
		s.history.add(at, v, s.retentions, &e.budget)
	}
	links := s.receivers
	if presenceChanged {
		links = s.links
	}
	for _, l := range links {
		e.deliver(l, presenceChanged)
	}
}

// normalize gives a value the catalogue's type, and makes its text fit to serve.
func normalize(v source.Value, f *field.Field) source.Value {
	kind, bits, text := v.Parts()
	switch {
	case kind == source.KindInt && f.Type == field.Int, kind == source.KindFloat && f.Type == field.Float:
		return v
	case kind == source.KindAbsent:
		return source.FromParts(kind, bits, strings.ToValidUTF8(text, "\uFFFD"))
	case kind == source.KindInt && f.Type == field.Float:
		return source.Float(float64(v.Int()))
	case kind == source.KindText && f.Type == field.Text:
		return source.Text(strings.ToValidUTF8(text[:min(len(text), maxText)], "?"))
	default:
		return source.Absent(source.Invalid, "its source sent a value of the wrong type")
	}
}
