package module

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// profilerBatch keeps calls to AMD's module small: large ones are reported
	// to freeze it on some GPUs.
	profilerBatch = 6
	otherBatch    = 128
	// restartAfter is how long a module may give no value before it is replaced.
	restartAfter = 3 * time.Second
)

// module is a library that has started. It is not safe for concurrent use.
type module struct {
	description source.Description
	calls       *telemetry
	release     release
	counters    map[field.ID]counter
	node        node
	warmedUp    bool

	collector collector
	request   []gpuField

	sampledGPUs func() []uint32
	// failingSince is when the reads began to give no value at all, or zero.
	failingSince time.Time
}

func (m *module) Describe() source.Description { return m.description }

func (m *module) Capabilities() source.Capabilities {
	return source.Capabilities{Source: m, Close: m.Close}
}

func (m *module) Watch(ctx context.Context, pairs []source.Pair) error {
	return m.syncWatch(ctx, watchSymbol, m.calls.Watch, pairs)
}

func (m *module) Unwatch(ctx context.Context, pairs []source.Pair) error {
	return m.syncWatch(ctx, unwatchSymbol, m.calls.Unwatch, pairs)
}

func (m *module) syncWatch(ctx context.Context, symbol string, function func(*gpuField, uint32) status, pairs []source.Pair) error {
	var fields []gpuField
	for _, pair := range pairs {
		if f, absent := m.translate(ctx, pair); absent == nil {
			fields = append(fields, f)
		}
	}
	if len(fields) == 0 {
		return nil
	}
	if function == nil {
		return lacks(symbol)
	}
	var failure error
	for part := range slices.Chunk(fields, maxQueried) {
		if result := function(&part[0], uint32(len(part))); result != statusOK {
			failure = fmt.Errorf("%s answered %v", symbol, result)
		}
	}
	return failure
}

func lacks(symbol string) error {
	return fmt.Errorf("the library lacks %s: %v", symbol, statusFailLoadModule)
}

// translate gives the module's name for a pair, or why it must not be asked.
// The GPUs are first touched when a pair passes all checks that need none.
func (m *module) translate(ctx context.Context, pair source.Pair) (gpuField, *source.Value) {
	c, offered := m.counters[pair.Field]
	t := m.node.find(pair.Device)
	switch {
	case !offered:
		return gpuField{}, new(unsupported("the module does not offer this field"))
	case t == nil:
		return gpuField{}, new(unsupported("the module does not see this device"))
	case t.excluded != nil:
		return gpuField{}, t.excluded
	case !m.release.defines(pair.Field, t.Architecture):
		if t.Architecture == "" {
			return gpuField{}, new(unsupported("only some GPUs have this counter, and this one's architecture is unknown"))
		}
		return gpuField{}, new(unsupported("the profiler has no such counter on " + t.Architecture))
	case c.withheld != "":
		return gpuField{}, new(unsupported(c.withheld))
	}
	m.warmUp(ctx)
	return gpuField{t.index, c.moduleID}, m.verify(ctx, t)
}

// Read asks for a few fields of one device at a time, in a fixed order, and stops
// between two such calls if ctx ends.
func (m *module) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	sorted := slices.SortedFunc(slices.Values(pairs), source.Pair.Compare)
	var calls []call
	for _, pair := range sorted {
		f, absent := m.translate(ctx, pair)
		if absent != nil {
			dst = append(dst, source.Sample{Pair: pair, Value: *absent})
			continue
		}
		if len(calls) == 0 || !m.fits(calls[len(calls)-1], pair) {
			calls = append(calls, call{})
		}
		last := &calls[len(calls)-1]
		last.pairs = append(last.pairs, pair)
		last.fields = append(last.fields, f)
	}
	gaveValue := false
	for _, c := range calls {
		if err := ctx.Err(); err != nil {
			return dst, err
		}
		for i, v := range m.get(ctx, c.pairs[0].Device.PCI, c.fields) {
			gaveValue = gaveValue || v.Present()
			dst = append(dst, source.Sample{Pair: c.pairs[i], Value: m.counters[c.pairs[i].Field].convert(v)})
		}
	}
	if gaveValue {
		m.failingSince = time.Time{}
	} else if len(calls) > 0 && m.release.amd {
		m.checkAlive(ctx, calls[0].pairs[0].Device)
	}
	return dst, nil
}

// call is one value_get: some pairs of one device, and the module's names for them.
type call struct {
	pairs  []source.Pair
	fields []gpuField
}

// fits reports whether a pair may join a call.
func (m *module) fits(c call, pair source.Pair) bool {
	first := c.pairs[0]
	if first.Device != pair.Device {
		return false
	}
	if !m.release.amd {
		return len(c.pairs) < otherBatch
	}
	return len(c.pairs) < profilerBatch && !needsOwnCall(first.Field) && !needsOwnCall(pair.Field)
}

// needsOwnCall reports whether a field is correct only if it is asked for alone. Some
// releases divide a rate by the time of all of a call's hardware passes, and the
// newest samples every field of a call five times as long if SIMDUtilization is in it.
func needsOwnCall(id field.ID) bool {
	return isRate(id) || id == field.SIMDUtilization
}

// checkAlive follows a read that gave no value. The newest module never tries again
// after HSA has failed to start, so only a new process helps. To tell that from a GPU
// which merely lacks the counters asked for, it reads one that every GPU has.
func (m *module) checkAlive(ctx context.Context, key device.Key) {
	if m.failingSince.IsZero() {
		m.failingSince = time.Now()
	}
	if time.Since(m.failingSince) < restartAfter {
		return
	}
	m.failingSince = time.Time{}
	f, absent := m.translate(ctx, source.Pair{Device: key, Field: field.ElapsedCycles})
	if absent != nil {
		return
	}
	if v := m.get(ctx, key.PCI, []gpuField{f})[0]; !v.Present() {
		m.description.State = source.InitFailed
		m.description.Detail = "it gives no value (" + v.Text() + "); check that /dev/kfd and /dev/dri can be opened"
	}
}

// Close lets a module other than AMD's tidy up. AMD's shuts HSA down twice and
// asserts on the results; the end of the process releases its GPUs.
func (m *module) Close() error {
	if m.release.amd || m.calls.Destroy == nil {
		return nil
	}
	if result := m.calls.Destroy(); result != statusOK {
		return fmt.Errorf("rdc_module_destroy answered %v", result)
	}
	return nil
}
