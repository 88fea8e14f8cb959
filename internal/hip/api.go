package hip

import "fmt"

type status int32

const (
	success       status = 0
	noDevice      status = 100
	invalidDevice status = 101 // from hipInit, it also means that there is no GPU
)

// api is what discovery needs. It binds whole or not at all.
type api struct {
	Init           func(flags uint32) status                         `sym:"hipInit"`
	DeviceCount    func(n *int32) status                             `sym:"hipGetDeviceCount"`
	Name           func(text *byte, size, device int32) status       `sym:"hipDeviceGetName"`
	BusID          func(text *byte, size, device int32) status       `sym:"hipDeviceGetPCIBusId"`
	TotalMemory    func(bytes *uint64, device int32) status          `sym:"hipDeviceTotalMem"`
	Properties     func(into *propertiesBuffer, device int32) status `sym:"hipGetDevicePropertiesR0600|hipGetDeviceProperties"`
	RuntimeVersion func(version *int32) status                       `sym:"hipRuntimeGetVersion"`
	DriverVersion  func(version *int32) status                       `sym:"hipDriverGetVersion"`
	UUID           func(into *[16]byte, device int32) status         `sym:"hipDeviceGetUuid,optional"`
	ErrorName      func(status) string                               `sym:"hipGetErrorName,optional"`
}

// propertiesBuffer has room to spare for any hipDeviceProp_t.
type propertiesBuffer [1024]uint64

// properties5 is hipDeviceProp_t under the plain symbol, in every release.
type properties5 struct {
	_               [336]byte
	Multiprocessors int32
	_               [56]byte
	Architecture    [256]byte
	_               [140]byte
}

// properties6 is hipDeviceProp_t under the symbol of ROCm 6 and 7.
type properties6 struct {
	_               [388]byte
	Multiprocessors int32
	_               [768]byte
	Architecture    [256]byte
	_               [56]byte
}

const properties6Symbol = "hipGetDevicePropertiesR0600"

// check turns a status into an error that names the call.
func (a *api) check(call string, st status) error {
	switch {
	case st == success:
		return nil
	case a.ErrorName != nil:
		return fmt.Errorf("%s: %s (%d)", call, a.ErrorName(st), st)
	default:
		return fmt.Errorf("%s: error %d", call, st)
	}
}

// version spells 50221153 as 5.2.21153, and gives nothing if the call fails.
func version(get func(*int32) status) string {
	var n int32
	if get(&n) != success || n <= 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", n/10_000_000, n/100_000%100, n%100_000)
}
