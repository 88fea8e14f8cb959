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
	for key, dev := range s.devices {
		if found[key] != dev {
			s.releaseActivity(dev)
		}
	}
	devices := s.hung() // they stay listed as they were last seen
	for _, dev := range found {
		devices = append(devices, dev.Device)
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
	address, err := pci.address()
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
	dev := s.describe(h, device.GPU(address))
	dev.PCIDeviceID = uint16(pci.DeviceAndVendor >> 16)
	dev.Serial = textOf(s.api.Serial, h)
	dev.PartNumber = textOf(s.api.PartNumber, h)
	dev.VBIOS = textOf(s.api.VBIOS, h)
	var major, minor uint32
	if s.api.Capability != nil && s.api.Capability(h, &major, &minor) == success {
		dev.Architecture = fmt.Sprintf("sm_%d%d", major, minor)
	}
	dev.noPCIe = slices.Contains(architecturesWithoutPCIe, dev.Architecture)
	if s.api.Minor != nil && s.api.Minor(h, &minor) == success {
		dev.NVIDIAMinor = device.Some(minor)
	}
	s.events.register(h)
	return dev, success
}

// describe reads what GPUs and MIG instances both have.
func (s *Source) describe(h handle, key device.Key) *nvmlDevice {
	dev := &nvmlDevice{handle: h, Device: device.Device{
		Key: key, Vendor: device.NVIDIA, Traits: traits, Driver: s.driver, Name: textOf(s.api.Name, h), UUID: textOf(s.api.UUID, h),
	}}
	if m, st := s.memory(dev); st == success {
		dev.MemoryBytes = m.Total
	}
	return dev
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
		dev := s.devices[key]
		if dev == nil || dev.handle != h || dev.UUID != textOf(s.api.UUID, h) {
			dev = s.describeInstance(h, key, gpu)
		}
		if dev != nil {
			found[key] = dev
			gpu.instances++
		}
	}
}

func (s *Source) describeInstance(h handle, key device.Key, gpu *nvmlDevice) *nvmlDevice {
	dev := s.describe(h, key)
	if s.api.MIGInstance(h, &dev.instance) != success {
		return nil
	}
	dev.parent = gpu
	dev.Architecture = gpu.Architecture
	dev.PCIDeviceID = gpu.PCIDeviceID
	dev.MIGInstance = device.Some(dev.instance)
	_, dev.ComputePartition, _ = strings.Cut(dev.Name, " MIG ")
	var a attributes
	if s.api.Attributes != nil && s.api.Attributes(h, &a) == success {
		dev.ComputeUnits = a.Multiprocessors
	}
	return dev
}
