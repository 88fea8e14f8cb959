package module

import (
	"context"
	"fmt"
	"slices"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// profilerBatch keeps calls to AMD's module small: large ones are reported
	// to freeze it on some GPUs.
	profilerBatch = 6
	otherBatch    = 128
)

// module is a library that has started. Neither is safe for concurrent use.
type module struct {
	description source.Description
	calls       *telemetry
	release     release
	counters    map[field.ID]counter
	node        node
	warmedUp    bool

	collector collector
	request   []gpuField
	sorted    []source.Pair
	batch     []gpuField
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

func (m *module) syncWatch(ctx context.Context, symbol string, call func(*gpuField, uint32) status, pairs []source.Pair) error {
	var fields []gpuField
	for _, pair := range pairs {
		if f, absent := m.translate(ctx, pair); absent == nil {
			fields = append(fields, f)
		}
	}
	if len(fields) == 0 {
		return nil
	}
	if call == nil {
		return lacks(symbol)
	}
	var failure error
	for part := range slices.Chunk(fields, maxQueried) {
		if result := call(&part[0], uint32(len(part))); result != statusOK {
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

// Read asks for a few fields of one device at a time, and stops between two
// such calls if ctx ends.
func (m *module) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	limit := otherBatch
	if m.release.amd {
		limit = profilerBatch
	}
	m.sorted = append(m.sorted[:0], pairs...)
	slices.SortStableFunc(m.sorted, func(a, b source.Pair) int { return a.Device.Compare(b.Device) })

	for rest := m.sorted; len(rest) > 0; {
		if err := ctx.Err(); err != nil {
			return dst, err
		}
		// asked reuses the part of rest that the loop has consumed.
		asked, key := rest[:0], rest[0].Device
		for m.batch = m.batch[:0]; len(rest) > 0 && rest[0].Device == key && len(asked) < limit; rest = rest[1:] {
			if f, absent := m.translate(ctx, rest[0]); absent != nil {
				dst = append(dst, source.Sample{Pair: rest[0], Value: *absent})
			} else {
				asked = append(asked, rest[0])
				m.batch = append(m.batch, f)
			}
		}
		if len(asked) == 0 {
			continue
		}
		for i, v := range m.get(ctx, m.batch) {
			dst = append(dst, source.Sample{Pair: asked[i], Value: m.counters[asked[i].Field].convert(v)})
		}
	}
	return dst, nil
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
