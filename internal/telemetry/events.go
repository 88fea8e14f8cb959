package telemetry

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	maxEvents = 1024
	// maxEventClasses bounds the counters. Past it, new codes are counted as code 0.
	maxEventClasses = 4096
	maxEventMessage = 1024
)

// Event is an event in the engine's log.
type Event struct {
	source.Event
	// Sequence numbers events from 1, so that a reader can tell what it missed.
	Sequence uint64
}

// EventClass is what events are counted by.
type EventClass struct {
	Device device.Key
	Kind   source.EventKind
	Code   uint64
}

type eventLog struct {
	mu     sync.Mutex
	recent []Event
	counts map[EventClass]uint64
	total  uint64
}

// Notify logs and counts an event. It never blocks.
func (e *Engine) Notify(event source.Event) {
	event.Message = strings.ToValidUTF8(event.Message[:min(len(event.Message), maxEventMessage)], "?")
	if event.Time.IsZero() {
		event.Time = e.opts.WallClock()
	}
	// A storm is logged at its 1st, 2nd, 4th, 8th event, and so on.
	if n := e.events.add(event); n&(n-1) == 0 {
		e.opts.Log.Warn("GPU event", zap.Stringer("device", event.Device), zap.String("kind", string(event.Kind)),
			zap.Uint64("code", event.Code), zap.String("message", event.Message), zap.Uint64("count", n))
	}
}

func (l *eventLog) add(event source.Event) (count uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total++
	l.recent = append(l.recent[max(0, len(l.recent)+1-maxEvents):], Event{event, l.total})
	if l.counts == nil {
		l.counts = map[EventClass]uint64{}
	}
	class := EventClass{event.Device, event.Kind, event.Code}
	if _, known := l.counts[class]; !known && len(l.counts) >= maxEventClasses {
		class.Code = 0
	}
	l.counts[class]++
	return l.counts[class]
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
