// Package cuda runs the test kernels on NVIDIA GPUs. It needs only the driver's
// libcuda, which compiles their PTX. It runs in a worker.
package cuda

import (
	"cmp"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/kernels"
	"github.com/rdcd/rdcd/internal/source/nvml"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// Name is the name of this component.
const Name = "cuda"

// Config is empty: the library is wherever NVIDIA's driver is.
type Config struct{}

type status = kernels.Status

// sharedAPI is kernels.Calls. A name without its suffix is an old ABI with 32-bit sizes.
type sharedAPI struct {
	MemoryInfo   func(free, total *uint64) kernels.Status                                `sym:"cuMemGetInfo_v2"`
	Alloc        func(address *uint64, size uint64) kernels.Status                       `sym:"cuMemAlloc_v2"`
	AllocHost    func(address *unsafe.Pointer, size uint64, flags uint32) kernels.Status `sym:"cuMemHostAlloc"`
	CopyToDevice func(to uint64, from unsafe.Pointer, size uint64) kernels.Status        `sym:"cuMemcpyHtoD_v2"`
	CopyToHost   func(to unsafe.Pointer, from, size uint64) kernels.Status               `sym:"cuMemcpyDtoH_v2"`
	CopyOnDevice func(to, from, size uint64) kernels.Status                              `sym:"cuMemcpyDtoD_v2"`
	LoadModule   func(module *uintptr, code *byte) kernels.Status                        `sym:"cuModuleLoadData"`
	Function     func(function *uintptr, module uintptr, name string) kernels.Status     `sym:"cuModuleGetFunction"`
	Launch       kernels.LaunchFunc                                                      `sym:"cuLaunchKernel"`
	CreateEvent  func(event *uintptr, flags uint32) kernels.Status                       `sym:"cuEventCreate"`
	RecordEvent  func(event, stream uintptr) kernels.Status                              `sym:"cuEventRecord"`
	AwaitEvent   func(event uintptr) kernels.Status                                      `sym:"cuEventSynchronize"`
	Elapsed      func(milliseconds *float32, start, end uintptr) kernels.Status          `sym:"cuEventElapsedTime_v2|cuEventElapsedTime"`
}

// api is what only CUDA has.
type api struct {
	Init          func(flags uint32) status                          `sym:"cuInit"`
	ErrorName     func(s status, name **byte) status                 `sym:"cuGetErrorName"`
	ByAddress     func(device *int32, address string) status         `sym:"cuDeviceGetByPCIBusId"`
	Attribute     func(value *int32, attribute, device int32) status `sym:"cuDeviceGetAttribute"`
	RetainContext func(context *uintptr, device int32) status        `sym:"cuDevicePrimaryCtxRetain"`
	SetContext    func(context uintptr) status                       `sym:"cuCtxSetCurrent"`
	EnablePeer    func(context uintptr, flags uint32) status         `sym:"cuCtxEnablePeerAccess"`
}

// The values of CUdevice_attribute that are read.
const (
	multiprocessorCount = 16
	memoryClockRate     = 36
	memoryBusWidth      = 37
	capabilityMajor     = 75
)

type driver struct {
	*api
	calls kernels.Calls
}

// Open starts the driver. Every failure is a state of the report that it returns.
func Open(Config, []device.Device) source.Component {
	// The driver would otherwise keep compiled kernels under the daemon's home directory.
	_ = os.Setenv("CUDA_CACHE_DISABLE", "1")
	const advice = "it comes with NVIDIA's driver, 525 or later; a container needs the capability compute"
	own, library, report := probe.Load[api](nvml.DriverDirs(), probe.Wanted{Name: Name, File: "libcuda.so.1", IfMissing: advice, IfIncomplete: advice})
	if own == nil {
		return probe.Report(report)
	}
	shared, err := dl.Bind[sharedAPI](library)
	if err != nil {
		return probe.Failed(report, err)
	}
	d := &driver{api: own, calls: kernels.Calls(*shared)}
	if err := d.Explain("cuInit", d.Init(0)); err != nil {
		return probe.Failed(report, fmt.Errorf("%w; CUDA needs /dev/nvidia-uvm too, and on NVSwitch nodes the fabric manager", err))
	}
	return kernels.Tester{Report: probe.Report(report), Runtime: d}
}

func (d *driver) Calls() *kernels.Calls { return &d.calls }

func (d *driver) Explain(call string, s status) error {
	if s == 0 {
		return nil
	}
	var name *byte
	d.ErrorName(s, &name)
	return &kernels.Error{Call: call, Name: cmp.Or(unix.BytePtrToString(name), "an unknown error"), Status: s}
}

func (d *driver) Open(address device.Address) (kernels.Device, error) {
	g := &gpu{driver: d}
	if err := d.Explain("finding the GPU", d.ByAddress(&g.number, address.String())); err != nil {
		return nil, err
	}
	if err := d.Explain("creating a context", d.RetainContext(&g.context, g.number)); err != nil {
		return nil, err
	}
	return g, g.MakeCurrent()
}

type gpu struct {
	driver  *driver
	number  int32
	context uintptr
}

func (g *gpu) MakeCurrent() error {
	return g.driver.Explain("cuCtxSetCurrent", g.driver.SetContext(g.context))
}

// attribute returns 0 for one that cannot be read.
func (g *gpu) attribute(which int32) (value int32) {
	if g.driver.Attribute(&value, which, g.number) != 0 {
		return 0
	}
	return value
}

func (g *gpu) Properties() kernels.Properties {
	return kernels.Properties{
		Multiprocessors: g.attribute(multiprocessorCount),
		MemoryClockKHz:  g.attribute(memoryClockRate),
		MemoryBusBits:   g.attribute(memoryBusWidth),
	}
}

func (g *gpu) Code() ([]byte, error) {
	return []byte(kernels.PTX(g.attribute(capabilityMajor)) + "\x00"), nil
}

func (g *gpu) ReachPeer(peer kernels.Device) bool {
	other, ok := peer.(*gpu)
	return ok && g.driver.EnablePeer(other.context, 0) == 0
}
