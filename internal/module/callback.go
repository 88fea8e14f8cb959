package module

import (
	"context"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// modulesBatch is how many values AMD's modules pass to one callback at most.
const modulesBatch = 16

// collector gathers the answers to one value_get.
type collector struct {
	asked   []gpuField
	answers []source.Value // zero, and so pending, until answered
}

// collectors holds the calls in progress, by the cookie that the module hands
// back. A callback may thus come from any thread, and one that comes after its
// call has returned finds nothing to write to.
var collectors = struct {
	sync.Mutex
	open map[uintptr]*collector
	last uintptr
}{open: map[uintptr]*collector{}}

// callback is made once, because purego never frees one.
var callback = sync.OnceValue(func() uintptr { return purego.NewCallback(receive) })

func receive(values *gpuFieldValue, count uint32, cookie uintptr) uintptr {
	collectors.Lock()
	defer collectors.Unlock()
	c := collectors.open[cookie]
	if c == nil || (values == nil && count > 0) || int(count) > max(len(c.asked), modulesBatch) {
		return uintptr(statusBadParameter)
	}
	batch := unsafe.Slice(values, count)
	for i := range batch {
		c.take(&batch[i])
	}
	return uintptr(statusOK)
}

// take matches by GPU and field, since modules regroup values and omit some.
func (c *collector) take(v *gpuFieldValue) {
	for i, f := range c.asked {
		if f == (gpuField{v.GPU, v.Field}) && c.answers[i] == (source.Value{}) {
			c.answers[i] = decode(v)
		}
	}
}

// get returns one value for each of the fields, which must not be empty and are of
// one GPU. The result is valid until the next call.
func (m *module) get(ctx context.Context, gpu device.Address, fields []gpuField) []source.Value {
	c := &m.collector
	c.asked = fields
	c.answers = append(c.answers[:0], make([]source.Value, len(fields))...)
	result := statusFailLoadModule
	if m.calls.Get != nil {
		source.ReportProgress(ctx, source.Progress{GPU: gpu})
		// The module gets a copy: its parameter is not const.
		m.request = append(m.request[:0], fields...)
		cookie := c.open()
		result = m.calls.Get(&m.request[0], uint32(len(fields)), callback(), cookie)
		closeCollector(cookie)
	}
	for i, answer := range c.answers {
		switch {
		case answer != source.Value{}:
		case m.calls.Get == nil:
			c.answers[i] = source.Absent(source.Failed, lacks(getSymbol).Error())
		case result != statusOK:
			c.answers[i] = absentFor(result)
		default:
			c.answers[i] = source.Absent(source.Failed, "the module left it out of its answer")
		}
	}
	return c.answers
}

func (c *collector) open() (cookie uintptr) {
	collectors.Lock()
	defer collectors.Unlock()
	collectors.last++
	collectors.open[collectors.last] = c
	return collectors.last
}

func closeCollector(cookie uintptr) {
	collectors.Lock()
	defer collectors.Unlock()
	delete(collectors.open, cookie)
}
