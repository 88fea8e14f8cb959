package hip

import (
	"unsafe"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/kernels"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// TesterName is the name of the component that runs the test kernels.
const TesterName = "hip-kernels"

// sharedAPI is kernels.Calls.
type sharedAPI struct {
	MemoryInfo   func(free, total *uint64) kernels.Status                                `sym:"hipMemGetInfo"`
	Alloc        func(address *uint64, size uint64) kernels.Status                       `sym:"hipMalloc"`
	AllocHost    func(address *unsafe.Pointer, size uint64, flags uint32) kernels.Status `sym:"hipHostMalloc"`
	CopyToDevice func(to uint64, from unsafe.Pointer, size uint64) kernels.Status        `sym:"hipMemcpyHtoD"`
	CopyToHost   func(to unsafe.Pointer, from, size uint64) kernels.Status               `sym:"hipMemcpyDtoH"`
	CopyOnDevice func(to, from, size uint64) kernels.Status                              `sym:"hipMemcpyDtoD"`
	LoadModule   func(module *uintptr, code *byte) kernels.Status                        `sym:"hipModuleLoadData"`
	Function     func(function *uintptr, module uintptr, name string) kernels.Status     `sym:"hipModuleGetFunction"`
	Launch       kernels.LaunchFunc                                                      `sym:"hipModuleLaunchKernel"`
	CreateEvent  func(event *uintptr, flags uint32) kernels.Status                       `sym:"hipEventCreateWithFlags"`
	RecordEvent  func(event, stream uintptr) kernels.Status                              `sym:"hipEventRecord"`
	AwaitEvent   func(event uintptr) kernels.Status                                      `sym:"hipEventSynchronize"`
	Elapsed      func(milliseconds *float32, start, end uintptr) kernels.Status          `sym:"hipEventElapsedTime"`
}

// deviceAPI is what only HIP has.
type deviceAPI struct {
	ByAddress  func(device *int32, address string) status         `sym:"hipDeviceGetByPCIBusId"`
	SetDevice  func(device int32) status                          `sym:"hipSetDevice"`
	Attribute  func(value *int32, attribute, device int32) status `sym:"hipDeviceGetAttribute"`
	EnablePeer func(peer int32, flags uint32) status              `sym:"hipDeviceEnablePeerAccess"`
}

// The values of hipDeviceAttribute_t that are read, which hold from ROCm 5 on.
const (
	memoryBusWidth      = 59
	memoryClockRate     = 60
	multiprocessorCount = 63
)

// tester is HIP as a kernels.Runtime.
type tester struct {
	*loaded
	devices  *deviceAPI
	calls    kernels.Calls
	compiler *compiler
}

// OpenTester starts HIP to run the test kernels. Every failure is a state of the report that it returns.
func OpenTester(c Config, _ []device.Device) source.Component {
	t := &tester{loaded: load(c)}
	if t.api == nil {
		return probe.Report(t.Library)
	}
	shared, err := dl.Bind[sharedAPI](t.library)
	if err == nil {
		t.calls = kernels.Calls(*shared)
		t.devices, err = dl.Bind[deviceAPI](t.library)
	}
	if err == nil {
		t.compiler, err = loadCompiler(c, t.library)
	}
	if err == nil {
		err = t.check("hipInit", t.Init(0))
	}
	if err != nil {
		return probe.Failed(t.Library, err)
	}
	return kernels.Tester{Report: probe.Report(t.Library), Runtime: t}
}

func (t *tester) Calls() *kernels.Calls { return &t.calls }

func (t *tester) Explain(call string, s kernels.Status) error {
	if s == 0 {
		return nil
	}
	failure := &kernels.Error{Call: call, Name: "an error", Status: s}
	if t.ErrorName != nil {
		failure.Name = t.ErrorName(status(s))
	}
	return failure
}

func (t *tester) Open(address device.Address) (kernels.Device, error) {
	g := &testedGPU{tester: t}
	if err := t.check("finding the GPU", t.devices.ByAddress(&g.number, address.String())); err != nil {
		return nil, err
	}
	return g, g.MakeCurrent()
}

type testedGPU struct {
	tester *tester
	number int32
}

func (g *testedGPU) MakeCurrent() error {
	return g.tester.check("hipSetDevice", g.tester.devices.SetDevice(g.number))
}

// attribute returns 0 for one that cannot be read.
func (g *testedGPU) attribute(which int32) (value int32) {
	if g.tester.devices.Attribute(&value, which, g.number) != success {
		return 0
	}
	return value
}

func (g *testedGPU) Properties() kernels.Properties {
	return kernels.Properties{
		Multiprocessors: g.attribute(multiprocessorCount),
		MemoryClockKHz:  g.attribute(memoryClockRate),
		MemoryBusBits:   g.attribute(memoryBusWidth),
	}
}

func (g *testedGPU) Code() ([]byte, error) {
	architecture, _ := g.tester.chip(g.number)
	return g.tester.compiler.compile(architecture)
}

func (g *testedGPU) ReachPeer(peer kernels.Device) bool {
	other, ok := peer.(*testedGPU)
	return ok && g.tester.devices.EnablePeer(other.number, 0) == success
}
