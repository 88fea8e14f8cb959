package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	readTimeout = 5 * time.Second
	// timingBudget is for all fields of one source.
	timingBudget = 15 * time.Second
	// A read is timed this often, unless it is slow.
	repeats  = 3
	slowRead = 20 * time.Millisecond
)

// readCheck reads from one source: whether each GPU answers, and what each field costs.
type readCheck struct {
	source      source.Source
	description source.Description
	active      bool

	gpus     map[device.Address]outcome
	costs    []Cost
	findings []source.Finding
}

// outcome is what one read of a GPU's default fields gave.
type outcome struct {
	tried, hung, suspended bool
	readings               int
	// absence is the first reason for a missing value, other than unsupported or pending.
	absence string
}

func (rc *readCheck) run(ctx context.Context, slots []device.Slot) {
	gpus := slices.DeleteFunc(slices.Clone(slots), func(s device.Slot) bool {
		discovers := len(rc.description.Devices) > 0
		return s.IsPartition() || s.Vendor != rc.description.Vendor || discovers && !slices.Contains(s.SeenBy, rc.description.Name)
	})
	rc.readDefaults(ctx, gpus)
	pairs := rc.pairsToTime(gpus, slots)
	if len(pairs) == 0 || ctx.Err() != nil {
		return
	}
	rc.watch(ctx, pairs)
	rc.timeAll(ctx, pairs)
	if rc.active && ctx.Err() == nil {
		rc.checkProfiler()
	}
}

func (rc *readCheck) fields(wanted func(*field.Field) bool) (ids []field.ID) {
	for _, id := range rc.description.Fields {
		if f, ok := field.ByID(id); ok && f.Kind != field.Event && wanted(f) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (rc *readCheck) watch(ctx context.Context, pairs []source.Pair) {
	// A refusal does not keep pairs from being read.
	_, _ = callWithTimeout(ctx, readTimeout, func(ctx context.Context) error { return rc.source.Watch(ctx, pairs) })
}

// firstTimeout allows for the start of a worker.
func (rc *readCheck) firstTimeout() time.Duration {
	if opensGPUs(rc.source) {
		return startTimeout
	}
	return readTimeout
}

// reading is the answer to one call of Read.
type reading struct {
	values map[source.Pair]source.Value
	took   time.Duration
}

// secondSample is the wait for a counter that is measured between two reads.
const secondSample = 200 * time.Millisecond

func (rc *readCheck) read(ctx context.Context, timeout time.Duration, pairs ...source.Pair) (reading, bool) {
	r, answered := rc.readOnce(ctx, timeout, pairs)
	if v := r.values[pairs[0]]; !answered || !isProfiled(pairs[0].Field) || v.Present() || v.Reason() != source.Pending {
		return r, answered
	}
	select {
	case <-time.After(secondSample):
	case <-ctx.Done():
	}
	return rc.readOnce(ctx, timeout, pairs)
}

func (rc *readCheck) readOnce(ctx context.Context, timeout time.Duration, pairs []source.Pair) (reading, bool) {
	return callWithTimeout(ctx, timeout, func(ctx context.Context) reading {
		buffer := make([]source.Sample, 0, len(pairs))
		began := time.Now()
		samples, err := rc.source.Read(ctx, pairs, buffer)
		r := reading{took: time.Since(began), values: map[source.Pair]source.Value{}}
		if err != nil {
			for _, pair := range pairs {
				r.values[pair] = source.Absent(source.Failed, err.Error())
			}
		}
		for _, sample := range samples {
			r.values[sample.Pair] = sample.Value
		}
		return r
	})
}

// readDefaults reads all GPUs at once if the source has queues, so that one that
// hangs costs the others nothing. Otherwise it reads them in one call.
func (rc *readCheck) readDefaults(ctx context.Context, gpus []device.Slot) {
	ids := rc.fields(func(f *field.Field) bool {
		return f.Set == field.Default && f.Kind != field.Constant && f.ID != field.GPUCount
	})
	if len(ids) == 0 || len(gpus) == 0 {
		return
	}
	queues := map[source.Queue][]source.Pair{}
	for _, gpu := range gpus {
		for _, id := range ids {
			pair := source.Pair{Device: gpu.Key, Field: id}
			queue := rc.description.Queues.Of(pair)
			queues[queue] = append(queues[queue], pair)
		}
	}
	var mu sync.Mutex
	var reads sync.WaitGroup
	for _, pairs := range queues {
		reads.Go(func() {
			rc.watch(ctx, pairs)
			r, answered := rc.read(ctx, rc.firstTimeout(), pairs...)
			mu.Lock()
			defer mu.Unlock()
			for _, pair := range pairs {
				if ctx.Err() == nil {
					rc.gpus[pair.Device.PCI] = rc.gpus[pair.Device.PCI].with(r.values[pair], answered)
				}
			}
		})
	}
	reads.Wait()
}

func (o outcome) with(v source.Value, answered bool) outcome {
	o.tried = true
	switch {
	case !answered:
		o.hung = true
	case v.Present():
		o.readings++
	case v.Reason() == source.Suspended:
		o.suspended = true
	case v.Reason() != source.Unsupported && v.Reason() != source.Pending && o.absence == "":
		o.absence = v.String()
	}
	return o
}

// pairsToTime lists every field on the first GPU of each model that is awake and answers.
func (rc *readCheck) pairsToTime(gpus, slots []device.Slot) (pairs []source.Pair) {
	ids := rc.fields(func(f *field.Field) bool { return rc.active || !disturbs(f.ID) })
	timed := map[string]bool{}
	for _, gpu := range gpus {
		if o := rc.gpus[gpu.PCI]; timed[gpu.Name] || o.hung || o.suspended || gpu.Problem != "" || gpu.Suspended && !rc.active {
			continue
		}
		timed[gpu.Name] = true
		part := slices.IndexFunc(slots, func(s device.Slot) bool { return s.PCI == gpu.PCI && s.IsPartition() })
		for _, id := range ids {
			pair := source.Pair{Device: gpu.Key, Field: id}
			if part >= 0 && isProfiled(id) {
				pair.Device = slots[part].Key // a partitioned GPU has its counters on its partitions
			}
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func isProfiled(id field.ID) bool {
	f, ok := field.ByID(id)
	return ok && f.Profiler
}

func disturbs(id field.ID) bool {
	f, ok := field.ByID(id)
	return ok && (f.Profiler || f.Set == field.ByName)
}

func (rc *readCheck) timeAll(ctx context.Context, pairs []source.Pair) {
	// The first read of a worker starts it, which is no field's cost.
	if len(rc.gpus) == 0 {
		if _, answered := rc.read(ctx, rc.firstTimeout(), pairs[0]); !answered {
			rc.hung(ctx, pairs[0], rc.firstTimeout())
			return
		}
	}
	began := time.Now()
	stuck := map[source.Queue]bool{}
	for i, pair := range pairs {
		if time.Since(began) > timingBudget {
			rc.findings = append(rc.findings, source.Finding{Severity: source.Note, Code: codeTimingCut, Text: fmt.Sprintf(
				"%s is slow: %s not timed in the %v allowed", rc.description.Name, plural(len(pairs)-i, "field"), timingBudget)})
			return
		}
		queue := rc.description.Queues.Of(pair)
		if stuck[queue] {
			continue
		}
		answered := rc.timeOne(ctx, pair)
		if !answered {
			stuck[queue] = true
			rc.hung(ctx, pair, readTimeout)
		}
	}
}

// timeOne records the median of a few reads, and reports whether they all returned.
func (rc *readCheck) timeOne(ctx context.Context, pair source.Pair) bool {
	var times []time.Duration
	var value source.Value
	for len(times) < repeats {
		r, answered := rc.read(ctx, readTimeout, pair)
		if !answered {
			return false
		}
		times = append(times, r.took)
		value = r.values[pair]
		needsSecond := len(times) == 1 && !value.Present() && value.Reason() == source.Pending // a rate has no first value
		if (r.took > slowRead || disturbs(pair.Field)) && !needsSecond {
			break
		}
	}
	slices.Sort(times)
	cost := Cost{
		Source: rc.description.Name, Device: pair.Device.String(), Field: pair.Field.String(), ID: uint32(pair.Field),
		Seconds: times[len(times)/2].Seconds(),
	}
	if !value.Present() {
		cost.Absent = value.String()
	}
	rc.costs = append(rc.costs, cost)
	return true
}

func (rc *readCheck) hung(ctx context.Context, pair source.Pair, timeout time.Duration) {
	if ctx.Err() == nil {
		rc.findings = append(rc.findings, source.Finding{
			Severity: source.Warning, Code: codeReadHangs, Fix: fixHungGPU,
			Text: fmt.Sprintf("%s gave no answer in %v for %s of %s", rc.description.Name, timeout, pair.Field, pair.Device),
		})
	}
}

func (rc *readCheck) checkProfiler() {
	sampled := 0
	present := 0
	absence := ""
	for _, c := range rc.costs {
		if id := field.ID(c.ID); !isProfiled(id) || id == field.ProfilerKFDID {
			continue
		}
		sampled++
		if c.Absent == "" {
			present++
		} else if absence == "" {
			absence = c.Absent
		}
	}
	switch name := rc.description.Name; {
	case present > 0:
		rc.findings = append(rc.findings, source.Finding{Severity: source.Note, Code: codeProfilerSample,
			Text: fmt.Sprintf("%s gave a sample of %d of its %d profiler fields", name, present, sampled)})
	case sampled > 0:
		rc.findings = append(rc.findings, source.Finding{Severity: source.Warning, Code: codeProfilerFailed,
			Text: fmt.Sprintf("%s gave no profiler value: %s", name, absence),
			Fix:  "check that the GPU has these counters, that rdcd has CAP_PERFMON, and that no other profiler runs"})
	}
}
