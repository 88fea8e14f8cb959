package levelzero

import "unsafe"

// enumerator lists one kind of a device's parts.
type enumerator = func(owner handle, count *uint32, parts *handle) result

// sysmanAPI is the loader's Sysman. What a missing optional call would read is absent.
type sysmanAPI struct {
	Properties func(handle, *sysmanProperties) result `sym:"zesDeviceGetProperties"`
	PCI        func(handle, *pciProperties) result    `sym:"zesDevicePciGetProperties"`

	Init    func(flags uint32) result                   `sym:"zesInit,optional"`
	Drivers func(count *uint32, drivers *handle) result `sym:"zesDriverGet,optional"`
	Devices enumerator                                  `sym:"zesDeviceGet,optional"`

	PowerDomains    enumerator                            `sym:"zesDeviceEnumPowerDomains,optional"`
	PowerProperties func(handle, *powerProperties) result `sym:"zesPowerGetProperties,optional"`
	Energy          func(handle, *counterReading) result  `sym:"zesPowerGetEnergyCounter,optional"`

	Sensors          enumerator                           `sym:"zesDeviceEnumTemperatureSensors,optional"`
	SensorProperties func(handle, *partProperties) result `sym:"zesTemperatureGetProperties,optional"`
	Temperature      func(handle, *float64) result        `sym:"zesTemperatureGetState,optional"`

	Clocks          enumerator                           `sym:"zesDeviceEnumFrequencyDomains,optional"`
	ClockProperties func(handle, *partProperties) result `sym:"zesFrequencyGetProperties,optional"`
	Clock           func(handle, *clockState) result     `sym:"zesFrequencyGetState,optional"`

	Modules          enumerator                           `sym:"zesDeviceEnumMemoryModules,optional"`
	ModuleProperties func(handle, *moduleOfMemory) result `sym:"zesMemoryGetProperties,optional"`
	Memory           func(handle, *memoryState) result    `sym:"zesMemoryGetState,optional"`

	Engines          enumerator                           `sym:"zesDeviceEnumEngineGroups,optional"`
	EngineProperties func(handle, *partProperties) result `sym:"zesEngineGetProperties,optional"`
	Activity         func(handle, *counterReading) result `sym:"zesEngineGetActivity,optional"`
}

// The values of zes_structure_type_t.
const (
	typeSysmanDevice = 0x1
	typeSysmanPCI    = 0x2
	typeEngine       = 0x5
	typeClock        = 0x9
	typeMemoryModule = 0xb
	typePower        = 0xd
	typeSensor       = 0x14
	typeClockState   = 0x1b
	typeMemoryState  = 0x1e
	typePowerDomain  = 0x28
)

// The kinds of power domain, sensor, clock, memory and engine that rdcd reads.
const (
	domainUnknown = 0
	domainCard    = 1
	domainPackage = 2
	domainStack   = 3

	sensorGPU    = 1
	sensorMemory = 2

	clockGPU    = 0
	clockMemory = 1

	memoryOnDevice = 1

	engineAll              = 0
	engineAllCompute       = 1
	engineCompute          = 4
	engineRender           = 5
	engineDecode           = 6
	engineEncode           = 7
	engine3D               = 10
	engineAllRenderCompute = 11
	engineAllRender        = 12
	engineCodec            = 14
	engineAll3D            = 13
)

type sysmanProperties struct {
	Type          uint32
	Next          unsafe.Pointer
	Core          deviceProperties
	Tiles         uint32
	Serial, Board [64]byte
	_             [64]byte
	Model         [64]byte
	_             [64]byte
	Driver        [64]byte
}

// partProperties is how those of a sensor, a clock and an engine all begin.
type partProperties struct {
	Type   uint32
	Next   unsafe.Pointer
	Kind   uint32
	OnTile bool
	Tile   uint32
	_      [3]uint64
}

type moduleOfMemory struct {
	Type           uint32
	Next           unsafe.Pointer
	_              uint32
	OnTile         bool
	Tile, Location uint32
	Size           uint64
	_              [2]int32
}

type powerProperties struct {
	Type   uint32
	Next   *powerDomain
	OnTile bool
	Tile   uint32
	_      [4]int32
}

type powerDomain struct {
	Type  uint32
	Next  unsafe.Pointer
	Kind  uint32
	Limit *powerLimit
}

// powerLimit is room for a zes_power_limit_ext_desc_t, which the driver fills.
type powerLimit [16]uint64

type clockState struct {
	Type      uint32
	Next      unsafe.Pointer
	_         [4]float64
	Megahertz float64
	_         uint32
}

type memoryState struct {
	Type       uint32
	Next       unsafe.Pointer
	_          uint32
	Free, Size uint64
}

// counterReading is a count of microjoules or of busy time, with its own clock's reading in microseconds.
type counterReading struct {
	Count, Time uint64
}
