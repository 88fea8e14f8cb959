package nvml

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/rdcd/rdcd/internal/device"
)

type (
	handle    uintptr
	eventSet  uintptr
	gpmSample uintptr
)

// The shapes that most of NVML's getters have.
type (
	getText      = func(h handle, text *byte, size uint32) status
	getNumber    = func(h handle, n *uint32) status
	getNumberOf  = func(h handle, which uint32, n *uint32) status
	getTwo       = func(h handle, a, b *uint32) status
	getProcesses = func(h handle, count *uint32, list *processInfo) status
)

// api is the part of nvml.h that rdcd uses. Only what finds the GPUs is
// required, so that an older or newer driver loses single fields at most.
type api struct {
	Init          func() status                          `sym:"nvmlInit_v2"`
	Count         func(n *uint32) status                 `sym:"nvmlDeviceGetCount_v2"`
	ByIndex       func(i uint32, h *handle) status       `sym:"nvmlDeviceGetHandleByIndex_v2"`
	ByAddress     func(address string, h *handle) status `sym:"nvmlDeviceGetHandleByPciBusId_v2,optional"`
	PCI           func(h handle, p *pciInfo) status      `sym:"nvmlDeviceGetPciInfo_v3"`
	ErrorString   func(s status) string                  `sym:"nvmlErrorString"`
	DriverVersion func(text *byte, n uint32) status      `sym:"nvmlSystemGetDriverVersion"`
	Version       func(text *byte, n uint32) status      `sym:"nvmlSystemGetNVMLVersion"`

	Name       getText   `sym:"nvmlDeviceGetName,optional"`
	UUID       getText   `sym:"nvmlDeviceGetUUID,optional"`
	Serial     getText   `sym:"nvmlDeviceGetSerial,optional"`
	PartNumber getText   `sym:"nvmlDeviceGetBoardPartNumber,optional"`
	VBIOS      getText   `sym:"nvmlDeviceGetVbiosVersion,optional"`
	Capability getTwo    `sym:"nvmlDeviceGetCudaComputeCapability,optional"`
	Minor      getNumber `sym:"nvmlDeviceGetMinorNumber,optional"`
	Module     getNumber `sym:"nvmlDeviceGetModuleId,optional"`

	Clock        getNumberOf `sym:"nvmlDeviceGetClockInfo,optional"`
	MaxClock     getNumberOf `sym:"nvmlDeviceGetMaxClockInfo,optional"`
	Temperature  getNumberOf `sym:"nvmlDeviceGetTemperature,optional"`
	Threshold    getNumberOf `sym:"nvmlDeviceGetTemperatureThreshold,optional"`
	Fan          getNumber   `sym:"nvmlDeviceGetFanSpeed,optional"`
	Power        getNumber   `sym:"nvmlDeviceGetPowerUsage,optional"`
	Limit        getNumber   `sym:"nvmlDeviceGetEnforcedPowerLimit,optional"`
	DefaultLimit getNumber   `sym:"nvmlDeviceGetPowerManagementDefaultLimit,optional"`
	LimitRange   getTwo      `sym:"nvmlDeviceGetPowerManagementLimitConstraints,optional"`
	Encoder      getTwo      `sym:"nvmlDeviceGetEncoderUtilization,optional"`
	Decoder      getTwo      `sym:"nvmlDeviceGetDecoderUtilization,optional"`
	Generation   getNumber   `sym:"nvmlDeviceGetCurrPcieLinkGeneration,optional"`
	MaxGen       getNumber   `sym:"nvmlDeviceGetMaxPcieLinkGeneration,optional"`
	Width        getNumber   `sym:"nvmlDeviceGetCurrPcieLinkWidth,optional"`
	MaxWidth     getNumber   `sym:"nvmlDeviceGetMaxPcieLinkWidth,optional"`
	Replays      getNumber   `sym:"nvmlDeviceGetPcieReplayCounter,optional"`
	Throughput   getNumberOf `sym:"nvmlDeviceGetPcieThroughput,optional"`
	LinkState    getNumberOf `sym:"nvmlDeviceGetNvLinkState,optional"`

	LinkRemoteType getNumberOf                                                 `sym:"nvmlDeviceGetNvLinkRemoteDeviceType,optional"`
	LinkRemote     func(h handle, link uint32, p *pciInfo) status              `sym:"nvmlDeviceGetNvLinkRemotePciInfo_v2,optional"`
	P2P            func(a, b handle, capability uint32, answer *uint32) status `sym:"nvmlDeviceGetP2PStatus,optional"`

	Energy      func(h handle, millijoules *uint64) status                                       `sym:"nvmlDeviceGetTotalEnergyConsumption,optional"`
	Reasons     func(h handle, bits *uint64) status                                              `sym:"nvmlDeviceGetCurrentClocksEventReasons|nvmlDeviceGetCurrentClocksThrottleReasons,optional"`
	Margin      func(h handle, m *marginTemperature) status                                      `sym:"nvmlDeviceGetMarginTemperature,optional"`
	Utilization func(h handle, u *utilization) status                                            `sym:"nvmlDeviceGetUtilizationRates,optional"`
	Memory      func(h handle, m *memory) status                                                 `sym:"nvmlDeviceGetMemoryInfo_v2,optional"`
	ECC         func(h handle, severity, span uint32, n *uint64) status                          `sym:"nvmlDeviceGetTotalEccErrors,optional"`
	Remapped    func(h handle, corrected, uncorrected, pending, failed *uint32) status           `sym:"nvmlDeviceGetRemappedRows,optional"`
	Fields      func(h handle, n int32, values *fieldValue) status                               `sym:"nvmlDeviceGetFieldValues,optional"`
	Samples     func(h handle, which uint32, after uint64, kind, n *uint32, ring *sample) status `sym:"nvmlDeviceGetSamples,optional"`

	Fabric func(h handle, info *fabricInfo) status `sym:"nvmlDeviceGetGpuFabricInfoV,optional"`
	// FabricV1 is all that drivers before 550 have.
	FabricV1 func(h handle, info *fabricInfoV1) status `sym:"nvmlDeviceGetGpuFabricInfo,optional"`
	SRAM     func(h handle, s *sramStatus) status      `sym:"nvmlDeviceGetSramEccErrorStatus,optional"`

	// The unversioned calls fill a shorter struct, so they are no fallback.
	ComputeProcesses  getProcesses `sym:"nvmlDeviceGetComputeRunningProcesses_v3|nvmlDeviceGetComputeRunningProcesses_v2,optional"`
	GraphicsProcesses getProcesses `sym:"nvmlDeviceGetGraphicsRunningProcesses_v3|nvmlDeviceGetGraphicsRunningProcesses_v2,optional"`

	ProcessSamples func(h handle, samples *processSample, count *uint32, after uint64) status `sym:"nvmlDeviceGetProcessUtilization,optional"`

	MIGMode     getTwo                                       `sym:"nvmlDeviceGetMigMode,optional"`
	MIGSlots    getNumber                                    `sym:"nvmlDeviceGetMaxMigDeviceCount,optional"`
	MIGByIndex  func(h handle, i uint32, mig *handle) status `sym:"nvmlDeviceGetMigDeviceHandleByIndex,optional"`
	MIGInstance getNumber                                    `sym:"nvmlDeviceGetGpuInstanceId,optional"`
	Attributes  func(h handle, a *attributes) status         `sym:"nvmlDeviceGetAttributes_v2,optional"`
}

// eventAPI and gpmAPI are each of use only as a whole.
type eventAPI struct {
	Create   func(set *eventSet) status                              `sym:"nvmlEventSetCreate"`
	Register func(h handle, kinds uint64, set eventSet) status       `sym:"nvmlDeviceRegisterEvents"`
	Wait     func(set eventSet, e *eventData, timeout uint32) status `sym:"nvmlEventSetWait_v2"`
}

type gpmAPI struct {
	Support   func(h handle, s *gpmSupport) status                `sym:"nvmlGpmQueryDeviceSupport"`
	Alloc     func(s *gpmSample) status                           `sym:"nvmlGpmSampleAlloc"`
	Free      func(s gpmSample) status                            `sym:"nvmlGpmSampleFree"`
	Sample    func(h handle, s gpmSample) status                  `sym:"nvmlGpmSampleGet"`
	MIGSample func(h handle, instance uint32, s gpmSample) status `sym:"nvmlGpmMigSampleGet"`
	Metrics   func(q *gpmQuery) status                            `sym:"nvmlGpmMetricsGet"`
}

type pciInfo struct {
	LegacyBusID                [16]byte
	Domain, Bus, Device        uint32
	DeviceAndVendor, Subsystem uint32
	BusID                      [32]byte
}

// address parses BusID, because only that has the function number.
func (p *pciInfo) address() (device.Address, error) {
	busID, _, _ := bytes.Cut(p.BusID[:], []byte{0})
	return device.ParseAddress(string(busID))
}

type utilization struct{ GPU, Memory uint32 }

type memory struct {
	Version                     uint32
	Total, Reserved, Free, Used uint64
}

const memoryVersion = uint32(unsafe.Sizeof(memory{})) | 2<<24

// marginTemperature is how far the GPU is below its nearest slowdown threshold.
type marginTemperature struct {
	Version uint32
	Degrees int32
}

const marginVersion = uint32(unsafe.Sizeof(marginTemperature{})) | 1<<24

type processInfo struct {
	PID                          uint32
	Memory                       uint64
	GPUInstance, ComputeInstance uint32
}

type processSample struct {
	PID                                       uint32
	Microseconds                              uint64
	Multiprocessors, Memory, Encoder, Decoder uint32
}

type fieldValue struct {
	ID, Scope          uint32
	Timestamp, Latency int64
	Kind               uint32
	Status             status
	Bits               uint64
}

// fabricInfo is version 3. Version 2 ends before Summary.
type fabricInfo struct {
	Version    uint32
	Cluster    [16]byte
	Status     status
	Clique     uint32
	State      uint8
	HealthMask uint32
	Summary    uint8
}

const (
	fabricVersion3 = uint32(unsafe.Sizeof(fabricInfo{})) | 3<<24
	fabricVersion2 = uint32(unsafe.Offsetof(fabricInfo{}.Summary)) | 2<<24
)

type fabricInfoV1 struct {
	Cluster [16]byte
	Status  status
	Clique  uint32
	State   uint8
}

type sramStatus struct {
	Version           uint32
	_                 [11]uint64
	ThresholdExceeded uint32
}

const sramVersion = uint32(unsafe.Sizeof(sramStatus{})) | 1<<24

type sample struct{ Microseconds, Bits uint64 }

type eventData struct {
	Device                       handle
	Kind, Data                   uint64
	GPUInstance, ComputeInstance uint32
}

type attributes struct {
	Multiprocessors uint32
	_               [7]uint32
	MemoryMiB       uint64
}

type gpmSupport struct{ Version, Supported uint32 }

type gpmMetric struct {
	ID     uint32
	Status status
	Value  float64
	_      [3]uintptr
}

// gpmQuery has room to spare, because its array grows with each release.
type gpmQuery struct {
	Version, Count uint32
	First, Second  gpmSample
	Metrics        [1024]gpmMetric
}

// integer reads an nvmlValue_t, whose bytes beyond the member in use are not set.
func integer(kind uint32, bits uint64) (n int64, ok bool) {
	const double, unsignedInt, signedLongLong, signedInt, unsignedShort = 0, 1, 4, 5, 6
	switch kind {
	case double:
		x := math.Float64frombits(bits)
		return int64(x), x >= 0 && x < math.MaxInt64
	case unsignedInt:
		return int64(uint32(bits)), uint32(bits) != math.MaxUint32
	case signedInt:
		return int64(int32(bits)), true
	case unsignedShort:
		return int64(uint16(bits)), uint16(bits) != math.MaxUint16
	default:
		return int64(bits), kind <= signedLongLong && int64(bits) >= 0
	}
}

// text calls a function that fills a buffer, and gives "" if it fails.
func text(fill func(*byte, uint32) status) string {
	var buffer [256]byte
	if fill(&buffer[0], uint32(len(buffer)-1)) != success {
		return ""
	}
	s, _, _ := bytes.Cut(buffer[:], []byte{0})
	return string(bytes.TrimSpace(s))
}

func textOf(get getText, h handle) string {
	if get == nil {
		return ""
	}
	return text(func(buffer *byte, size uint32) status { return get(h, buffer, size) })
}
