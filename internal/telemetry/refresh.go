package telemetry

import (
	"context"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
)

// Refresh has the watch's pairs read now, unless they were within maxAge, and
// waits for that. With fields given, it concerns only those. It is for the few
// callers that need the hardware's word at one moment.
func (w *Watch) Refresh(ctx context.Context, maxAge time.Duration, fields ...field.ID) error {
	e := w.engine
	e.mu.Lock()
	now := e.clock.now()
	var awaited []*series
	for _, l := range w.links {
		s := l.series
		if s.lane != nil && s.due != never && (len(fields) == 0 || slices.Contains(fields, s.pair.Field)) && (now-s.at > maxAge || isPending(s.latest)) {
			s.due, awaited = min(s.due, now), append(awaited, s)
			signal(s.lane.wake)
		}
	}
	e.mu.Unlock()

	for pause := time.Millisecond; len(awaited) > 0; pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		e.mu.Lock()
		awaited = slices.DeleteFunc(awaited, func(s *series) bool { return s.lane == nil || s.lastRead >= now })
		e.mu.Unlock()
	}
	return nil
}
