package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
)

// WatchInfo describes an open watch. Callers do not modify its slices.
type WatchInfo struct {
	// Number is for EndWatch. Unlike the id of a lease, it is no secret.
	Number uint64
	Owner  limit.Caller
	Origin string
	// Devices is empty for all.
	Devices          []device.Key
	Fields           []field.ID
	Interval         time.Duration
	SamplesPerSecond int64
	Started          time.Time
	// Expires is set for a lease.
	Expires time.Time
}

// Watches lists up to count open watches with numbers above after, oldest first.
func (e *Engine) Watches(after uint64, count int) []WatchInfo {
	e.mu.Lock()
	defer e.mu.Unlock()
	var open []*Watch
	for w := range e.watches {
		if w.number > after {
			open = append(open, w)
		}
	}
	slices.SortFunc(open, func(a, b *Watch) int { return cmp.Compare(a.number, b.number) })
	infos := make([]WatchInfo, min(len(open), count))
	for i, w := range open[:len(infos)] {
		infos[i] = WatchInfo{
			Number: w.number, Owner: w.spec.Owner, Origin: w.spec.Origin, Devices: w.spec.Devices, Fields: w.spec.Fields,
			Interval: w.spec.Interval, SamplesPerSecond: w.cost.samplesPerSecond, Started: e.clock.toWall(w.started),
		}
		if l := e.leases[w.leaseID]; l != nil {
			infos[i].Expires = e.clock.toWall(l.expires)
		}
	}
	return infos
}

// EndWatch ends another caller's watch, for an operator.
func (e *Engine) EndWatch(number uint64) error {
	w := e.watchNumbered(number)
	switch {
	case w == nil:
		return fmt.Errorf("%w: no watch %d; `rdcd watches` lists them", ErrNotFound, number)
	case w.spec.Owner == limit.Caller{}:
		return fmt.Errorf("%w: watch %d is the daemon's own, and follows its settings and jobs", ErrInvalid, number)
	}
	if w.spec.OnEnd != nil {
		if err := w.spec.OnEnd(); err != nil {
			return err
		}
	}
	w.Close()
	return nil
}

func (e *Engine) watchNumbered(number uint64) *Watch {
	e.mu.Lock()
	defer e.mu.Unlock()
	for w := range e.watches {
		if w.number == number {
			return w
		}
	}
	return nil
}
