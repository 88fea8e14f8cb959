package kernels

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// threadsPerBlock is fixed in the kernels too.
	threadsPerBlock = 256
	// blocksPerMultiprocessor fills every multiprocessor.
	blocksPerMultiprocessor = 8
	maxMultiprocessors      = 4096
)

var kernelNames = []string{"describe", "fill", "check", "copy", "integer", "fp32", "fp64", "matrix_exact", "matrix_random"}

// gpu is one GPU under test. One goroutine uses it at a time.
//
// After a call has failed, err is set and every method does nothing. A test
// therefore checks err only before it draws a conclusion.
type gpu struct {
	Device
	Properties
	address device.Address
	runtime Runtime
	calls   *Calls
	err     error
	// lastAnswer is when a call last returned, as a time since the run began.
	lastAnswer atomic.Int64
	began      time.Time
	// hung is set once the GPU has been given up. Its goroutine may never return.
	hung atomic.Bool

	kernels          map[string]uintptr
	start, end       uintptr // events
	results          uint64  // device memory for what a kernel reports
	hostMemory       unsafe.Pointer
	chunks           []buffer
	matrixOperations uint64
}

// buffer is a stretch of device memory.
type buffer struct{ address, size uint64 }

// do makes a call, unless one has failed.
func (g *gpu) do(name string, call func() Status) {
	if g.err == nil {
		g.err = g.runtime.Explain(name, call())
		g.markAnswered()
	}
}

func (g *gpu) markAnswered() { g.lastAnswer.Store(int64(time.Since(g.began))) }

// open loads the kernels, and allocates what every test needs.
func (g *gpu) open() {
	g.Device, g.err = g.runtime.Open(g.address)
	if g.err != nil {
		return
	}
	g.Properties = g.Device.Properties()
	if g.Multiprocessors < 1 || g.Multiprocessors > maxMultiprocessors {
		g.err = fmt.Errorf("the runtime claims %d multiprocessors", g.Multiprocessors)
		return
	}
	code, err := g.Code()
	if err != nil {
		g.err = err
		return
	}
	var module uintptr
	g.do("loading the kernels", func() Status { return g.calls.LoadModule(&module, &code[0]) })
	g.kernels = map[string]uintptr{}
	for _, name := range kernelNames {
		var function uintptr
		g.do("finding the kernel "+name, func() Status { return g.calls.Function(&function, module, name) })
		g.kernels[name] = function
	}
	g.do("creating an event", func() Status { return g.calls.CreateEvent(&g.start, 0) })
	g.do("creating an event", func() Status { return g.calls.CreateEvent(&g.end, 0) })
	g.do("allocating memory", func() Status { return g.calls.Alloc(&g.results, 16*uint64(g.blocks())) })
	g.matrixOperations = g.collect(1, func() { g.launch("describe", 1, g.results) })[0]
}

func (g *gpu) blocks() uint32 { return uint32(g.Multiprocessors) * blocksPerMultiprocessor }

// launch queues a kernel.
func (g *gpu) launch(kernel string, blocks uint32, arguments ...uint64) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&arguments[0])
	pointers := make([]unsafe.Pointer, len(arguments))
	for i := range arguments {
		pointers[i] = unsafe.Pointer(&arguments[i])
	}
	g.do("running the kernel "+kernel, func() Status {
		return g.calls.Launch(g.kernels[kernel], blocks, 1, 1, threadsPerBlock, 1, 1, 0, 0, &pointers[0], 0)
	})
}

// timed waits for what work queues, and returns how many seconds that took by the GPU's clock.
func (g *gpu) timed(work func()) float64 {
	var milliseconds float32
	g.do("recording an event", func() Status { return g.calls.RecordEvent(g.start, 0) })
	work()
	g.do("recording an event", func() Status { return g.calls.RecordEvent(g.end, 0) })
	g.do("waiting for a kernel", func() Status { return g.calls.AwaitEvent(g.end) })
	g.do("reading the clock", func() Status { return g.calls.Elapsed(&milliseconds, g.start, g.end) })
	return max(float64(milliseconds)/1000, time.Microsecond.Seconds())
}

// collect zeroes the first numbers of g.results, runs work, and reads them back.
func (g *gpu) collect(numbers int, work func()) []uint64 {
	results := make([]uint64, numbers)
	size := 8 * uint64(numbers)
	g.do("copying to the GPU", func() Status { return g.calls.CopyToDevice(g.results, unsafe.Pointer(&results[0]), size) })
	work()
	g.do("waiting for a kernel", func() Status { return g.calls.CopyToHost(unsafe.Pointer(&results[0]), g.results, size) })
	return results
}

// wrongResult is a mistake of the GPU that no call reported.
type wrongResult string

func (w wrongResult) Error() string { return string(w) }

// outcomeOf tells an error that blames the GPU from one that kept it from being tested.
func outcomeOf(err error) source.Outcome {
	if err == nil {
		return source.Passed
	}
	_, wrong := errors.AsType[wrongResult](err)
	call, failed := errors.AsType[*Error](err)
	if wrong || failed && slices.Contains(gpuFaults, call.Status) {
		return source.TestFailed
	}
	return source.Untested
}
