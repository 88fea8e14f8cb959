package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/worker"
)

// measureHistory divides the heap's growth by the samples that can be read back.
func measureHistory(ctx context.Context, _ *harness) ([]row, error) {
	size := shape{Devices: 8, Fields: 64}
	engine, stop, err := runEngine(ctx, newSynthetic(size), telemetry.Spec{Fields: size.fields(), Interval: telemetry.MinInterval, KeepAge: time.Hour})
	if err != nil {
		return nil, err
	}
	defer stop()
	before := liveBytes()
	if err := awaitReads(ctx, engine, 1000); err != nil {
		return nil, err
	}
	end := time.Now()
	grown := liveBytes() - before
	kept := 0
	for _, slot := range engine.Devices() {
		for _, id := range size.fields() {
			readings, _, err := engine.History(source.Pair{Device: slot.Key, Field: id}, end.Add(-time.Hour), math.MaxInt)
			if err != nil {
				return nil, err
			}
			for _, r := range readings {
				if r.Time.Before(end) {
					kept++
				}
			}
		}
	}
	return []row{under("memory for a kept sample", float64(grown)/float64(kept), 16, "bytes")}, nil
}

func measureWorker(ctx context.Context, l *harness) ([]row, error) {
	const rounds = 3
	size := shape{Devices: 8, Fields: 64}
	config, err := json.Marshal(size)
	if err != nil {
		return nil, err
	}
	var through, direct []time.Duration
	var allocated []float64
	for range rounds {
		proxy := worker.New(worker.Spec{Name: "synthetic", Kind: "synthetic", Discovers: true, Config: config}, zap.NewNop())
		cpu, objects, err := costOfPass(ctx, proxy, size, l.span/rounds/3)
		if err != nil {
			return nil, err
		}
		through = append(through, cpu)
		allocated = append(allocated, objects)
		if cpu, _, err = costOfPass(ctx, newSynthetic(size), size, l.span/rounds/3); err != nil {
			return nil, err
		}
		direct = append(direct, cpu)
	}
	return []row{
		within("512 values through a worker: CPU a pass", median(through), median(direct), 3),
		under("the same: allocations in the daemon", median(allocated), 1, "a pass"),
	}, nil
}

// costOfPass gives the CPU time of this process and its children, and the
// allocations of this process, for one pass from the source into the store.
func costOfPass(ctx context.Context, src source.Source, size shape, span time.Duration) (cpu time.Duration, objects float64, err error) {
	engine, stop, err := runEngine(ctx, src, telemetry.Spec{Fields: size.fields(), Interval: telemetry.MinInterval, KeepCount: 4})
	if err != nil {
		return 0, 0, err
	}
	defer stop()
	if err := awaitReads(ctx, engine, 20); err != nil {
		return 0, 0, err
	}
	var before, after telemetry.SourceStatus
	var allocated uint64
	start := time.Now()
	costs, err := rates(func() error {
		before = engine.Sources()[0]
		allocated = allocations()
		err := sleep(ctx, span)
		allocated = allocations() - allocated
		after = engine.Sources()[0]
		return err
	}, os.Getpid())
	if err != nil {
		return 0, 0, err
	}
	passes := float64(after.Reads - before.Reads)
	if passes == 0 || after.Failures > 0 || after.WatchedPairs != size.Devices*size.Fields {
		return 0, 0, fmt.Errorf("%v passes over %d pairs, of which %d failed", passes, after.WatchedPairs, after.Failures)
	}
	return time.Duration(float64(costs[0].cpu) * time.Since(start).Seconds() / passes), float64(allocated) / passes, nil
}
