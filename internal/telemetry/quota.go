package telemetry

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
)

const endSomeWatches = "`rdcd watches` lists the watches, and an operator can end them"

// What one caller's watches may take.
var (
	watchShare = limit.Share{
		Limit: limit.Limit{Name: "watches", Fix: endSomeWatches},
		Size:  1024, Unit: "watches",
	}
	memoryShare = limit.Share{
		Limit: limit.Limit{Name: "watch_memory", Fix: "ask for fewer devices or fields; " + endSomeWatches},
		Size:  12 << 20, Unit: "bytes for watches",
	}
	sampleShare = limit.Share{
		Limit: limit.Limit{Name: "samples", Fix: "ask for a longer interval or fewer fields; " + endSomeWatches},
		Size:  250_000, Unit: "samples a second",
	}
	historyLimit = limit.Limit{Name: "history_memory", Fix: "raise --history-memory, or keep less; " + endSomeWatches}
)

// The memory of the parts of a watch, in bytes, with the slack of their slices.
const (
	linkBytes    = 80
	entryBytes   = 64
	readingBytes = 128
)

// cost is what a watch takes from its owner's quotas.
type cost struct {
	bytes, samplesPerSecond int64
}

// watchQuotas divide the engine among its callers.
type watchQuotas struct {
	watches, memory, samples *limit.Quota
}

func newWatchQuotas(r *limit.Reporter) watchQuotas {
	return watchQuotas{limit.NewQuota(watchShare, r), limit.NewQuota(memoryShare, r), limit.NewQuota(sampleShare, r)}
}

// take charges all of a new watch's cost, or nothing.
func (q watchQuotas) take(who limit.Caller, c cost) error {
	if err := q.watches.Take(who, 1); err != nil {
		return err
	}
	if err := q.memory.Take(who, c.bytes); err != nil {
		q.release(who, cost{})
		return err
	}
	if err := q.samples.Take(who, c.samplesPerSecond); err != nil {
		q.release(who, cost{bytes: c.bytes})
		return err
	}
	return nil
}

func (q watchQuotas) release(who limit.Caller, c cost) {
	q.watches.Release(who, 1)
	q.memory.Release(who, c.bytes)
	q.samples.Release(who, c.samplesPerSecond)
}

// recharge follows a change of the node's devices, which ends no watch.
func (q watchQuotas) recharge(w *Watch, c cost) {
	q.memory.Add(w.spec.Owner, c.bytes-w.cost.bytes)
	q.samples.Add(w.spec.Owner, c.samplesPerSecond-w.cost.samplesPerSecond)
	w.cost = c
}

// costOn returns the cost of a watch on these devices.
func (w *Watch) costOn(keys []device.Key) cost {
	gpus := 0
	for _, key := range keys {
		if key.Partition == device.Whole {
			gpus++
		}
	}
	pairs := len(keys) * len(w.fields)
	if w.spec.Snapshots {
		return cost{int64(pairs) * (linkBytes + readingBytes), int64(pairs) * int64(time.Second) / int64(w.spec.Interval)}
	}
	rate := 0.0
	for _, f := range w.fields {
		sampled := gpus
		if f.PerPartition {
			sampled = len(keys)
		}
		if f.Kind != field.Constant {
			rate += float64(sampled) / w.intervalOf(f).Seconds()
		}
	}
	bytes := pairs * linkBytes
	if w.backlog != nil {
		bytes += backlogSize(pairs) * entryBytes
	}
	return cost{int64(bytes), int64(rate)}
}
