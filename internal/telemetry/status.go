package telemetry

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Devices lists every GPU in index order, each followed by its partitions.
// Callers do not modify the result.
func (e *Engine) Devices() []device.Slot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.slots
}

// NICs lists every NIC port in index order. Callers do not modify the result.
func (e *Engine) NICs() []device.Slot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.nics
}

// SourceStatus is a source's own description, and how its reads have gone.
type SourceStatus struct {
	source.Description
	// WatchedPairs is the number of pairs that it is asked to read.
	WatchedPairs int
	// Reads counts batches, and Failures those that returned an error.
	Reads, Failures uint64
	// Missed counts samples that were not taken because reading took longer
	// than their interval.
	Missed uint64
	// LastDuration is how long its latest batch took.
	LastDuration time.Duration
	// SampleAge is the age of its newest value, if HasSample.
	SampleAge time.Duration
	HasSample bool
}

// Sources reports on every source, the most preferred first.
func (e *Engine) Sources() []SourceStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	statuses := make([]SourceStatus, len(e.components))
	for i, comp := range e.components {
		status := SourceStatus{
			Description: comp.desc, Reads: comp.reads, Failures: comp.failures, Missed: comp.missed,
			LastDuration: comp.lastDuration, HasSample: comp.lastSample > 0,
		}
		if status.HasSample {
			status.SampleAge = max(0, e.clock.now()-comp.lastSample)
		}
		for _, q := range comp.queues {
			status.WatchedPairs += len(q.series)
		}
		statuses[i] = status
	}
	return statuses
}

// Stats are the engine's own figures.
type Stats struct {
	Watches      int
	HistoryBytes int64
	// Evicted counts samples that the memory cap removed before their time.
	Evicted uint64
	// Dropped counts samples that slow subscribers lost.
	Dropped uint64
	// Stalled is set if the engine's own loop has stopped. A blocked source does
	// not stall it.
	Stalled bool
}

// Stats returns the engine's own figures.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	return Stats{
		Watches: len(e.watches), HistoryBytes: e.budget.used, Evicted: e.budget.evicted, Dropped: e.dropped,
		Stalled: e.clock.now()-e.swept > 15*sweepInterval,
	}
}
