// Package hip asks the HIP runtime of ROCm 5, 6 or 7 for its version and its
// GPUs, and runs the test kernels through it. It runs in a worker, whose end is what releases them.
package hip

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// Name is the name of this source.
const Name = "hip"

const (
	soname  = "libamdhip64.so"
	install = "install ROCm's hip-runtime-amd or the distribution's libamdhip64, or set --rocm-path"
)

// Config says where to find the library, and how much to ask of it.
type Config struct {
	ROCmPath string
	// Active also allocates and frees a little memory of each kind on each GPU.
	Active bool
}

type loaded struct {
	*api
	probe.Runtime
	library *dl.Library
}

// Open asks HIP once. The kernel's devices tell partitions from PCI functions.
// Every failure is a state of the report that it returns.
func Open(c Config, kernel []device.Device) source.Component {
	s := load(c)
	if s.api != nil {
		s.enumerate(c.Active)
	}
	return s.Report(kernel)
}

// load opens the library. On failure api is nil, and Library has the cause.
func load(c Config) *loaded {
	// Each would make HIP use or count fewer compute units than a GPU has.
	for _, name := range []string{"ROC_GLOBAL_CU_MASK", "HSA_COOP_CU_COUNT", "HSA_CU_MASK"} {
		_ = os.Unsetenv(name)
	}
	s := new(loaded)
	s.api, s.library, s.Library = probe.Load[api](dl.ROCm(c.ROCmPath), probe.Wanted{Name: Name, File: soname, IfMissing: install, IfIncomplete: "install ROCm 5 or later"})
	return s
}

func (s *loaded) enumerate(active bool) {
	var count int32
	call, st := "hipInit", s.Init(0)
	if st == success {
		call = "hipGetDeviceCount"
		st = s.DeviceCount(&count)
	}
	// Some releases tell their version only when they have a GPU.
	s.Library.Version = cmp.Or(version(s.RuntimeVersion), dl.FileVersion(s.library.Path))
	if driver := version(s.DriverVersion); driver != "" {
		s.Library.Facts = []source.Fact{{Name: "driver", Value: driver}}
	}
	switch {
	case st == noDevice || st == invalidDevice:
		return
	case st != success:
		s.Refused(s.check(call, st).Error())
		return
	case count < 0 || count > device.MaxDevices:
		s.Library.State = source.InitFailed
		s.Library.Detail = fmt.Sprintf("hipGetDeviceCount claims %d devices; reinstall HIP", count)
		return
	}
	for index := range count {
		d, err := s.identify(index)
		if err != nil {
			s.Unidentified(fmt.Sprintf("HIP cannot locate its device %d: %v", index, err))
			continue
		}
		s.Devices = append(s.Devices, d)
		if active {
			s.Findings = append(s.Findings, s.testAllocation(index, d.PCI))
		}
	}
}

// identify needs only the address. Any other answer that fails is left unknown.
func (s *loaded) identify(index int32) (device.Device, error) {
	var busID, name [256]byte
	if err := s.check("hipDeviceGetPCIBusId", s.BusID(&busID[0], int32(len(busID)), index)); err != nil {
		return device.Device{}, err
	}
	address, err := device.ParseAddress(unix.ByteSliceToString(busID[:]))
	if err != nil {
		return device.Device{}, err
	}
	d := device.Device{Key: device.GPU(address), Vendor: device.AMD}
	if s.Name(&name[0], int32(len(name)), index) == success {
		d.Name = strings.TrimSpace(unix.ByteSliceToString(name[:]))
	}
	if s.TotalMemory(&d.MemoryBytes, index) != success {
		d.MemoryBytes = 0
	}
	var uuid [16]byte // holds the hex digits themselves
	if s.UUID != nil && s.UUID(&uuid, index) == success {
		d.UUID = probe.UniqueID(string(uuid[:]))
	}
	d.Architecture, d.ComputeUnits = s.chip(index)
	return d, nil
}

func (s *loaded) chip(index int32) (architecture string, computeUnits uint32) {
	buffer := new(propertiesBuffer)
	if s.Properties(buffer, index) != success {
		return "", 0
	}
	old := (*properties5)(unsafe.Pointer(buffer))
	target, multiprocessors := old.Architecture, old.Multiprocessors
	if s.library.Symbol(properties6Symbol) != 0 {
		p := (*properties6)(unsafe.Pointer(buffer))
		target = p.Architecture
		multiprocessors = p.Multiprocessors
	}
	architecture, _, _ = strings.Cut(unix.ByteSliceToString(target[:]), ":") // gfx90a:sramecc+:xnack-
	// From gfx10 on, a multiprocessor is one compute unit or two, by a setting.
	if len(architecture) != len("gfx942") || multiprocessors < 0 {
		return architecture, 0
	}
	return architecture, uint32(multiprocessors)
}
