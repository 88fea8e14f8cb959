package levelzero

import (
	"fmt"
	"unsafe"
)

// handle is any of Level Zero's opaque pointers.
type handle uintptr

// api is the loader's core.
type api struct {
	Init             func(flags uint32) result                               `sym:"zeInit"`
	Drivers          func(count *uint32, drivers *handle) result             `sym:"zeDriverGet"`
	Devices          func(driver handle, count *uint32, d *handle) result    `sym:"zeDeviceGet"`
	Extensions       func(driver handle, count *uint32, e *extension) result `sym:"zeDriverGetExtensionProperties"`
	DeviceProperties func(handle, *deviceProperties) result                  `sym:"zeDeviceGetProperties"`
	ModuleProperties func(handle, *moduleProperties) result                  `sym:"zeDeviceGetModuleProperties"`

	AllocHost   func(context handle, h *allocation, size, alignment uintptr, memory *uintptr) result                   `sym:"zeMemAllocHost"`
	AllocDevice func(context handle, d *allocation, size, alignment uintptr, device handle, memory *uintptr) result    `sym:"zeMemAllocDevice"`
	AllocShared func(context handle, d, h *allocation, size, alignment uintptr, device handle, memory *uintptr) result `sym:"zeMemAllocShared"`
	Free        func(context handle, memory uintptr) result                                                            `sym:"zeMemFree"`

	CreateContext    func(driver handle, d *descriptor, context *handle) result     `sym:"zeContextCreate,optional"`
	DestroyContext   func(handle) result                                            `sym:"zeContextDestroy,optional"`
	DriverProperties func(handle, *driverProperties) result                         `sym:"zeDriverGetProperties,optional"`
	APIVersion       func(driver handle, version *packedVersion) result             `sym:"zeDriverGetApiVersion,optional"`
	PCI              func(handle, *pciProperties) result                            `sym:"zeDevicePciGetPropertiesExt,optional"`
	Memories         func(device handle, count *uint32, m *memoryProperties) result `sym:"zeDeviceGetMemoryProperties,optional"`
	Components       func(count *uintptr, c *component) result                      `sym:"zelLoaderGetVersions,optional"`
}

// The values of ze_structure_type_t.
const (
	typeDriver       = 0x1
	typeDevice       = 0x3
	typeModule       = 0x5
	typeMemory       = 0x7
	typeContext      = 0xd
	typeDeviceMemory = 0x15
	typeHostMemory   = 0x16
	typePCI          = 0x10008
	typeRTASBuilder  = 0x2000e
)

const (
	gpusOnly    = 1 // ZE_INIT_FLAG_GPU_ONLY
	kindGPU     = 1 // ZE_DEVICE_TYPE_GPU
	integrated  = 1 // ZE_DEVICE_PROPERTY_FLAG_INTEGRATED
	subdevice   = 2 // ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE
	intelVendor = 0x8086
)

// packedVersion is what ZE_MAKE_VERSION makes.
type packedVersion uint32

func (v packedVersion) String() string { return fmt.Sprintf("%d.%d", uint32(v>>16), uint32(v&0xffff)) }

type extension struct {
	Name    [256]byte
	Version uint32
}

type driverProperties struct {
	Type    uint32
	Next    unsafe.Pointer
	_       [16]byte
	Version uint32
}

type deviceProperties struct {
	Type                                      uint32
	Next                                      unsafe.Pointer
	Kind, VendorID, DeviceID, Flags           uint32
	_                                         [8]uint32
	EUsPerSubslice, SubslicesPerSlice, Slices uint32
	_                                         [2]uint64
	UUID                                      [16]byte
	Name                                      [256]byte
}

type moduleProperties struct {
	Type  uint32
	Next  unsafe.Pointer
	SPIRV packedVersion
	_     [10]uint32
}

type memoryProperties struct {
	Type uint32
	Next unsafe.Pointer
	_    [3]uint32
	Size uint64
	_    [256]byte
}

// pciProperties serves both the core and Sysman, whose struct is the longer.
type pciProperties struct {
	Type                          uint32
	Next                          unsafe.Pointer
	Domain, Bus, Device, Function uint32
	_                             [3]uint64
}

// descriptor describes a context by its flags, or an RTAS builder by its version.
type descriptor struct {
	Type  uint32
	Next  unsafe.Pointer
	Value uint32
}

// allocation describes device or host memory, with no flags and the first ordinal.
type allocation struct {
	Type uint32
	Next unsafe.Pointer
	_    [2]uint32
}

type component struct {
	Name                [64]byte
	_                   uint32
	Major, Minor, Patch int32
}

// maxListLength bounds a list whose length the library chooses.
const maxListLength = 4096

// list makes a call twice: for a count, then for that many copies of blank to be filled.
func list[T any](blank T, call func(count *uint32, first *T) result) ([]T, result) {
	var count uint32
	if r := call(&count, nil); r != success || count == 0 {
		return nil, r
	}
	if count > maxListLength {
		return nil, invalidSize
	}
	items := make([]T, count)
	for i := range items {
		items[i] = blank
	}
	if r := call(&count, &items[0]); r != success {
		return nil, r
	}
	return items[:min(int(count), len(items))], success
}

// listOf lists what belongs to a driver or device.
func listOf[T any](owner handle, blank T, call func(handle, *uint32, *T) result) ([]T, result) {
	if call == nil {
		return nil, unsupportedFeature
	}
	return list(blank, func(count *uint32, first *T) result { return call(owner, count, first) })
}
