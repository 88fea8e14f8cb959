package telemetry

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	maxEvents = 1024
	// maxEventClasses bounds the counters. Past it, new codes are counted as code 0.
	maxEventClasses = 4096
	maxEventMessage = 1024
)

var eventClassLimit = limit.Limit{Name: "event_counters", Fix: "read the codes with `rdcd events`, or restart the daemon"}

// Event is an event in the engine's log.
type Event struct {
	source.Event
	// Sequence numbers events from 1, so that a reader can tell what it missed.
	Sequence uint64
	// amended is set once another source's report has corrected it.
	amended bool
}

// EventReport is one source's report of an event. Its Count is 0 if another
// source has reported the event before.
type EventReport struct {
	source.Event
	// Replaces is that earlier report, if this one is better informed.
	Replaces *source.Event
}

// EventClass is what events are counted by.
type EventClass struct {
	Device   device.Key
	Kind     source.EventKind
	Code     uint64
	NodeWide bool
}

func classOf(event source.Event) EventClass {
	return EventClass{event.Device, event.Kind, event.Code, event.NodeWide}
}

type eventLog struct {
	limits *limit.Reporter

	mu           sync.Mutex
	recent       []Event
	counts       map[EventClass]uint64
	total        uint64
	deduplicator deduplicator
	added        chan struct{} // closed by the next event, if anyone waits
	observers    []func(EventReport)
	// lastRecord is the last record of the kernel log that an earlier daemon read.
	lastRecord uint64
}

// ObserveEvents passes every report to a function, which must not block or call
// the engine. Unlike a reader of Events, it misses none in a storm.
func (e *Engine) ObserveEvents(observe func(EventReport)) {
	e.events.mu.Lock()
	defer e.events.mu.Unlock()
	e.events.observers = append(e.events.observers, observe)
}

// RestoreEvents lists an earlier daemon's events as past ones, and has the engine
// ignore the kernel log's backlog up to lastRecord. It comes before Run.
func (e *Engine) RestoreEvents(events []source.Event, lastRecord uint64) {
	e.events.mu.Lock()
	defer e.events.mu.Unlock()
	e.events.lastRecord = lastRecord
	for _, event := range events {
		event.Past = true
		e.events.keep(event)
	}
}

// Notify logs and counts an event, unless another source has already reported
// it. It never blocks.
func (e *Engine) Notify(event source.Event) {
	event.Message = strings.ToValidUTF8(event.Message[:min(len(event.Message), maxEventMessage)], "?")
	event.Count = max(event.Count, 1)
	event = withImpact(event)
	if event.Time.IsZero() {
		event.Time = e.opts.WallClock()
	}
	before, after := e.events.add(event)
	// A storm is logged each time that its count doubles.
	if bits.Len64(after) > bits.Len64(before) {
		e.opts.Log.Warn(logMessage(event.Kind), zap.Stringer("device", event.Device), zap.String("kind", string(event.Kind)),
			zap.Uint64("code", event.Code), zap.String("message", event.Message), zap.Uint64("count", after))
	}
}

// logMessage names the kind of device that an event is about.
func logMessage(kind source.EventKind) string {
	switch kind {
	case source.NICError, source.NICRecovery:
		return "NIC event"
	case source.SXid:
		return "NVSwitch event"
	default:
		return "GPU event"
	}
}

// add returns the count of the event's class before and after, if it counts.
func (l *eventLog) add(event source.Event) (before, after uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if event.Past && event.Record != 0 && event.Record <= l.lastRecord {
		return 0, 0
	}
	if event.Past {
		l.keep(event)
		l.report(EventReport{Event: event})
		return 0, 0
	}
	event.Count = l.deduplicator.deduplicate(event, time.Now())
	if event.Count == 0 {
		l.report(EventReport{Event: event, Replaces: l.amend(event)})
		return 0, 0
	}
	l.keep(event)
	l.report(EventReport{Event: event})
	if l.counts == nil {
		l.counts = map[EventClass]uint64{}
	}
	class := classOf(event)
	if _, known := l.counts[class]; !known && len(l.counts) >= maxEventClasses {
		class.Code = 0
		l.limits.Reached(eventClassLimit, "there are %d event counters, and new codes are counted as code 0", maxEventClasses)
	}
	before = l.counts[class]
	l.counts[class] += event.Count
	return before, l.counts[class]
}

func (l *eventLog) report(r EventReport) {
	for _, observe := range l.observers {
		observe(r)
	}
}

func (l *eventLog) keep(event source.Event) {
	l.total++
	l.recent = append(l.recent[max(0, len(l.recent)+1-maxEvents):], Event{Event: event, Sequence: l.total})
	if l.added != nil {
		close(l.added)
		l.added = nil
	}
}

// AwaitEvent returns once there is an event whose sequence number is above after.
func (e *Engine) AwaitEvent(ctx context.Context, after uint64) error {
	l := &e.events
	for {
		l.mu.Lock()
		if l.added == nil {
			l.added = make(chan struct{})
		}
		total, added := l.total, l.added
		l.mu.Unlock()
		if total > after {
			return nil
		}
		if err := e.await(ctx, added); err != nil {
			return err
		}
	}
}

// LastEvent returns the sequence number of the newest event, or 0.
func (e *Engine) LastEvent() uint64 {
	e.events.mu.Lock()
	defer e.events.mu.Unlock()
	return e.events.total
}

// Events returns the kept events whose sequence number is above after, oldest first.
func (e *Engine) Events(after uint64) []Event {
	l := &e.events
	l.mu.Lock()
	defer l.mu.Unlock()
	newer := min(l.total-min(after, l.total), uint64(len(l.recent)))
	return slices.Clone(l.recent[len(l.recent)-int(newer):])
}

// EventCounts returns how many events of each class there have been since the start.
func (e *Engine) EventCounts() map[EventClass]uint64 {
	e.events.mu.Lock()
	defer e.events.mu.Unlock()
	return maps.Clone(e.events.counts)
}
