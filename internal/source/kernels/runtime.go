// Package kernels tests GPUs by running kernels on them. The kernels and the tests
// are the same for every vendor, whose package supplies a Runtime. It runs in a
// worker, whose end is what frees the GPUs.
package kernels

import (
	_ "embed" // for the kernels
	"fmt"
	"unsafe"

	"github.com/rdcd/rdcd/internal/device"
)

// Source is the kernels' source, for a runtime that compiles it on the node.
//
//go:embed kernels.cu
var Source string

// The same, as `make generate` compiles it for NVIDIA's driver.
var (
	//go:embed ptx/sm_60.ptx
	ptxWithoutMatrix string
	//go:embed ptx/sm_80.ptx
	ptxWithMatrix string
)

// PTX returns the kernels for an NVIDIA GPU of a major compute capability.
func PTX(major int32) string {
	if major >= 8 {
		return ptxWithMatrix
	}
	return ptxWithoutMatrix
}

// Runtime is CUDA's driver or HIP, once it has started.
type Runtime interface {
	Calls() *Calls
	// Explain returns nil for success, and otherwise an *Error.
	Explain(call string, status Status) error
	// Open makes a GPU the calling thread's own.
	Open(device.Address) (Device, error)
}

// Device is an open GPU.
type Device interface {
	// MakeCurrent makes it the calling thread's GPU.
	MakeCurrent() error
	Properties() Properties
	// Code returns the kernels in a form that LoadModule takes.
	Code() ([]byte, error)
	// ReachPeer lets it read another GPU's memory, and reports whether it can.
	ReachPeer(Device) bool
}

// Properties are a GPU's attributes.
type Properties struct {
	Multiprocessors, MemoryClockKHz, MemoryBusBits int32
}

// Status is a CUresult or a hipError_t.
type Status int32

// Calls are those that CUDA and HIP have in the same shape. A vendor's package binds
// a struct with the same members and its own symbols, and converts it.
type Calls struct {
	MemoryInfo   func(free, total *uint64) Status
	Alloc        func(address *uint64, size uint64) Status
	AllocHost    func(address *unsafe.Pointer, size uint64, flags uint32) Status
	CopyToDevice func(to uint64, from unsafe.Pointer, size uint64) Status
	CopyToHost   func(to unsafe.Pointer, from, size uint64) Status
	CopyOnDevice func(to, from, size uint64) Status
	LoadModule   func(module *uintptr, code *byte) Status
	Function     func(function *uintptr, module uintptr, name string) Status
	Launch       LaunchFunc
	CreateEvent  func(event *uintptr, flags uint32) Status
	RecordEvent  func(event, stream uintptr) Status
	AwaitEvent   func(event uintptr) Status
	Elapsed      func(milliseconds *float32, start, end uintptr) Status
}

// LaunchFunc is cuLaunchKernel or hipModuleLaunchKernel.
type LaunchFunc = func(function uintptr, blocksX, blocksY, blocksZ, threadsX, threadsY, threadsZ, sharedBytes uint32, stream uintptr, arguments *unsafe.Pointer, extra uintptr) Status

// Error is a call that failed.
type Error struct {
	Call, Name string
	Status     Status
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%d)", e.Call, e.Name, e.Status) }

// gpuFaults are the errors that blame the GPU, since the kernels are known to be
// right. CUDA and HIP number them alike. Any other error means "could not test".
var gpuFaults = []Status{
	214, // an uncorrectable ECC error
	220, // an uncorrectable NVLink error
	700, // an illegal address
	714, // a corrupt stack
	715, // an illegal instruction
	716, // a misaligned address
	718, // an invalid program counter
	719, // any other exception in a kernel
}
