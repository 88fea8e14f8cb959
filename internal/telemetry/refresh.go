package telemetry

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
)

// Refresh has the watch's pairs read now, unless they were within maxAge, and
// waits for that. With fields given, it concerns only those. It is for the few
// callers that need a reading from a given moment.
func (w *Watch) Refresh(ctx context.Context, maxAge time.Duration, fields ...field.ID) error {
	e := w.engine
	e.mu.Lock()
	now := e.clock.now()
	awaited := map[*series]uint64{} // the request that each must serve
	for _, l := range w.links {
		s := l.series
		chosen := len(fields) == 0 || slices.Contains(fields, s.pair.Field)
		tooOld := now-s.at > maxAge || isPending(s.latest)
		if chosen && tooOld && s.queue != nil && s.due != never {
			s.requestRead(now)
			awaited[s] = s.requests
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
		maps.DeleteFunc(awaited, func(s *series, request uint64) bool { return s.queue == nil || s.served >= request })
		e.mu.Unlock()
	}
	return nil
}
