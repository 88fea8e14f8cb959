package group

import (
	"context"
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// firstSampleWait is how long after a watch begins or wakes a read waits for it.
const firstSampleWait = 2 * time.Second

// ErrNoSample is why a read finds nothing.
var ErrNoSample = fmt.Errorf("%w: no sample", telemetry.ErrNotFound)

// Sample is a present value.
type Sample struct {
	// Time is in Unix milliseconds, and differs between the samples of a pair.
	Time  int64
	Value source.Value
}

// Pair returns what is sampled when an RDC client watches a field of a device.
func Pair(key device.Key, id field.ID) (source.Pair, error) {
	f, err := rdcField(id)
	if err != nil {
		return source.Pair{}, err
	}
	return pairOf(key, f), nil
}

// Latest returns the newest sample of a pair, unless a failed read has followed it.
func (r *Registry) Latest(ctx context.Context, by Client, pair source.Pair) (Sample, error) {
	r.await(ctx, by, pair)
	value, at, _ := r.history.Latest(pair)
	if !value.Present() {
		return Sample{}, ErrNoSample
	}
	return Sample{at.UnixMilli(), value}, nil
}

// Since returns the oldest sample of a pair from a time on, and the time to ask
// for next. Times are Unix milliseconds.
func (r *Registry) Since(ctx context.Context, by Client, pair source.Pair, since int64) (_ Sample, next int64, _ error) {
	r.await(ctx, by, pair)
	readings := r.history.History(pair, time.UnixMilli(since), 2)
	if len(readings) == 0 {
		return Sample{}, 0, ErrNoSample
	}
	sample := Sample{readings[0].Time.UnixMilli(), readings[0].Value}
	if len(readings) == 1 {
		return sample, sample.Time + 1, nil
	}
	return sample, readings[1].Time.UnixMilli(), nil
}

// await marks the watches of a pair as read, and waits for a first sample.
func (r *Registry) await(ctx context.Context, by Client, pair source.Pair) {
	f, ok := field.ByID(pair.Field)
	if !ok {
		return
	}
	var pending []*sampling
	r.mu.Lock()
	for _, w := range r.readBy(by, pair, f) {
		r.wake(w, partOf(f))
		pending = append(pending, w.parts[partOf(f)].sampling)
	}
	r.mu.Unlock()
	for _, s := range pending {
		if _, _, answered := r.history.Latest(pair); !answered {
			s.wait(ctx)
		}
	}
}

// readBy returns the watches that a read keeps awake. A read names only a pair,
// so that is every lasting watch of the pair, and the temporary ones of one run of
// rdci dmon. Otherwise any reader would keep the watches of killed runs alive.
func (r *Registry) readBy(by Client, pair source.Pair, f *field.Field) (watches []*watch) {
	var orphan *watch
	hasOwn := false
	for _, w := range r.watches {
		if w.devices == nil && w.restored {
			_ = r.sync(w) // Run has not started it yet
		}
		own := by != nil && w.holder == by
		switch {
		case !w.covers(pair, f):
		case own || !w.Temporary:
			watches = append(watches, w)
			hasOwn = hasOwn || own
		case !w.holder.connected() && (orphan == nil || w.Created.After(orphan.Created)):
			orphan = w
		}
	}
	if orphan != nil && !hasOwn {
		// This may be its own client, on a new connection.
		orphan.holder = by
		watches = append(watches, orphan)
	}
	return watches
}

func (s *sampling) wait(ctx context.Context) {
	if s == nil {
		return
	}
	ctx, cancel := context.WithDeadline(ctx, s.began.Add(firstSampleWait))
	defer cancel()
	for _, w := range s.watches {
		_ = w.Wait(ctx) // the read then finds no sample
	}
}

// WaitForSamples waits for the first samples of the watches that have just begun.
func (r *Registry) WaitForSamples(ctx context.Context) {
	var all []*sampling
	r.mu.Lock()
	for _, w := range r.watches {
		for _, p := range w.parts {
			all = append(all, p.sampling)
		}
	}
	r.mu.Unlock()
	for _, s := range all {
		s.wait(ctx)
	}
}
