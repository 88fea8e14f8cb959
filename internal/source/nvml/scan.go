package nvml

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// scanInterval is how often lost GPUs and new MIG instances are looked for.
const scanInterval = 5 * time.Second

// traits are those of every NVIDIA GPU.
var traits = device.Traits{SilentReset: true}

// migMode is the ComputePartition of a GPU that is in MIG mode.
const migMode = "MIG"

// architecturesWithoutPCIe are on one package with their CPU: GB10, Thor and Orin.
var architecturesWithoutPCIe = []string{"sm_121", "sm_110", "sm_101", "sm_87"}

// nvmlDevice is a GPU or one of its MIG instances.
type nvmlDevice struct {
	device.Device
	handle handle
	// parent and instance are set for a MIG instance.
	parent   *nvmlDevice
	instance uint32
	// instances counts a GPU's MIG instances.
	instances int
	noPCIe    bool

	cache    cache
	power    powerReads
	activity activity
}

// SetDevices takes the daemon's devices, to learn which are hung.
func (s *Source) SetDevices(devices []device.Device) {
	before := s.hung()
	s.known = slices.DeleteFunc(slices.Clone(devices), func(d device.Device) bool { return d.Vendor != device.NVIDIA })
	if !slices.Equal(before, s.hung()) {
		s.scanned = time.Time{}
	}
}

func (s *Source) hung() []device.Device {
	return slices.DeleteFunc(slices.Clone(s.known), func(d device.Device) bool { return !d.Hung })
}

// scanIfDue lists the devices. One that is still there keeps its state.
func (s *Source) scanIfDue(ctx context.Context) {
	if s.description.State != source.Ready || time.Since(s.scanned) < scanInterval {
		return
	}
	s.scanned = time.Now()
	lookups, st := s.lookups()
	if st != success {
		s.description.State = source.InitFailed
		s.description.Detail = "nvmlDeviceGetCount: " + s.api.ErrorString(st)
		return
	}
	found := map[device.Key]*nvmlDevice{}
	var problems []string
	for _, l := range lookups {
		gpu, st := s.identify(ctx, l)
		if st != success {
			problems = append(problems, fmt.Sprintf("NVML's GPU %s cannot be opened: %s", l.name, s.api.ErrorString(st)))
		} else if gpu != nil {
			found[gpu.Key] = gpu
			s.addInstances(gpu, found)
		}
	}
	for key, u := range s.devices {
		if found[key] != u {
			s.releaseActivity(u)
		}
	}
	devices := s.hung() // they stay listed as they were last seen
	for _, u := range found {
		devices = append(devices, u.Device)
	}
	slices.SortFunc(devices, func(a, b device.Device) int { return a.Compare(b.Key) })
	s.devices = found
	s.description.Devices = devices
	s.description.Detail = strings.Join(problems, "; ")
}

// lookup is a way to get one GPU's handle.
type lookup struct {
	name string
	// address is where the GPU is expected, or zero.
	address device.Address
	get     func(*handle) status
}

// lookups goes by NVML's indexes. While a GPU is hung it goes by address, since
// even getting that GPU's handle can hang, and an index does not say which GPU it is.
func (s *Source) lookups() (all []lookup, _ status) {
	var count uint32
	if st := s.api.Count(&count); st != success {
		return nil, st
	}
	known := slices.DeleteFunc(slices.Clone(s.known), device.Device.IsPartition)
	slices.SortFunc(known, func(a, b device.Device) int { return a.Compare(b.Key) })
	knowsAll := len(known) >= int(count)
	if knowsAll && len(s.hung()) > 0 && s.api.ByAddress != nil {
		for _, d := range known {
			if !d.Hung {
				all = append(all, lookup{d.PCI.String(), d.PCI, func(h *handle) status { return s.api.ByAddress(d.PCI.String(), h) }})
			}
		}
		return all, success
	}
	for index := range min(count, device.MaxDevices) {
		l := lookup{name: fmt.Sprint(index), get: func(h *handle) status { return s.api.ByIndex(index, h) }}
		// NVML numbers GPUs in address order as a rule. The guess only names a suspect.
		if len(known) == int(count) {
			l.address = known[index].PCI
		}
		all = append(all, l)
	}
	return all, success
}

// identify returns nil for a GPU that is hung.
func (s *Source) identify(ctx context.Context, l lookup) (*nvmlDevice, status) {
	source.ReportProgress(ctx, source.Progress{GPU: l.address})
	var h handle
	if st := l.get(&h); st != success {
		return nil, st
	}
	var pci pciInfo
	if st := s.api.PCI(h, &pci); st != success {
		return nil, st
	}
	// Only the text has the function number.
	busID, _, _ := strings.Cut(string(pci.BusID[:]), "\x00")
	address, err := device.ParseAddress(busID)
	if err != nil {
		return nil, notFound
	}
	if device.Contains(s.hung(), device.GPU(address)) {
		return nil, success
	}
	source.ReportProgress(ctx, source.Progress{GPU: address})
	if known := s.devices[device.GPU(address)]; known != nil && known.handle == h {
		return known, success
	}
	u := s.describe(h, device.GPU(address))
	u.PCIDeviceID = uint16(pci.DeviceAndVendor >> 16)
	u.Serial = textOf(s.api.Serial, h)
	u.PartNumber = textOf(s.api.PartNumber, h)
	u.VBIOS = textOf(s.api.VBIOS, h)
	var major, minor uint32
	if s.api.Capability != nil && s.api.Capability(h, &major, &minor) == success {
		u.Architecture = fmt.Sprintf("sm_%d%d", major, minor)
	}
	u.noPCIe = slices.Contains(architecturesWithoutPCIe, u.Architecture)
	if s.api.Minor != nil && s.api.Minor(h, &minor) == success {
		u.NVIDIAMinor = device.Some(minor)
	}
	s.events.register(h)
	return u, success
}

// describe reads what GPUs and MIG instances both have.
func (s *Source) describe(h handle, key device.Key) *nvmlDevice {
	u := &nvmlDevice{handle: h, Device: device.Device{
		Key: key, Vendor: device.NVIDIA, Traits: traits, Driver: s.driver, Name: textOf(s.api.Name, h), UUID: textOf(s.api.UUID, h),
	}}
	if m, st := s.memory(u); st == success {
		u.MemoryBytes = m.Total
	}
	return u
}

// addInstances adds a GPU's MIG instances as partitions, numbered as nvidia-smi numbers them.
func (s *Source) addInstances(gpu *nvmlDevice, found map[device.Key]*nvmlDevice) {
	gpu.instances = 0
	gpu.ComputePartition = ""
	var enabled, pending, slots uint32
	if s.api.MIGMode == nil || s.api.MIGSlots == nil || s.api.MIGByIndex == nil || s.api.MIGInstance == nil ||
		s.api.MIGMode(gpu.handle, &enabled, &pending) != success || enabled == 0 || s.api.MIGSlots(gpu.handle, &slots) != success {
		return
	}
	gpu.ComputePartition = migMode
	for index := range min(slots, 64) {
		var h handle
		if s.api.MIGByIndex(gpu.handle, index, &h) != success {
			continue // an empty slot
		}
		key := device.Key{PCI: gpu.PCI, Partition: int32(index)}
		u := s.devices[key]
		if u == nil || u.handle != h || u.UUID != textOf(s.api.UUID, h) {
			u = s.describeInstance(h, key, gpu)
		}
		if u != nil {
			found[key] = u
			gpu.instances++
		}
	}
}

func (s *Source) describeInstance(h handle, key device.Key, gpu *nvmlDevice) *nvmlDevice {
	u := s.describe(h, key)
	if s.api.MIGInstance(h, &u.instance) != success {
		return nil
	}
	u.parent = gpu
	u.Architecture = gpu.Architecture
	u.PCIDeviceID = gpu.PCIDeviceID
	u.MIGInstance = device.Some(u.instance)
	_, u.ComputePartition, _ = strings.Cut(u.Name, " MIG ")
	var a attributes
	if s.api.Attributes != nil && s.api.Attributes(h, &a) == success {
		u.ComputeUnits = a.Multiprocessors
	}
	return u
}
