// Package pci lists the GPUs on the PCI bus, whether or not a driver has taken
// them. It reads only what the kernel noted at enumeration, so it wakes nothing.
package pci

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
)

// Folder holds each function of the bus under its address, below a host root.
const Folder = "sys/bus/pci/devices"

// GPU is a function that a GPU driver would take.
type GPU struct {
	Address device.Address
	Vendor  device.Vendor
	// Driver is the bound driver's name, such as amdgpu or vfio-pci; empty for none.
	Driver string
}

// Extras is a set of what Scan lists beyond AMD's and NVIDIA's physical GPUs.
type Extras uint8

const (
	// Intel is Intel's display controllers. Its accelerators are NPUs.
	Intel Extras = 1 << iota
	// VirtualFunctions wait for a VM on a host. In a guest one looks like any GPU.
	VirtualFunctions
	// ManagementChips are the consoles of server boards that carry ATI's vendor id.
	ManagementChips
	// BoundToAMDGPU is whatever amdgpu has, even if its ids cannot be read.
	BoundToAMDGPU
)

const (
	displayClass     = 0x03
	acceleratorClass = 0x12
)

// vendors leaves out 0x1022, under which AMD's NPUs are accelerators too.
var vendors = map[uint64]device.Vendor{0x1002: device.AMD, 0x10de: device.NVIDIA, 0x8086: device.Intel}

// managementChips are the Rage XL, Radeon 7000 and ES1000. Those of other makers
// fail the vendor test.
var managementChips = []uint64{0x4752, 0x5159, 0x515e, 0x5969}

// GPUs lists AMD's and NVIDIA's physical GPUs in address order. Any other class
// of device costs it three system calls.
func GPUs(hostRoot string) []GPU { return Scan(hostRoot, 0) }

// Scan is GPUs with some extras.
func Scan(hostRoot string, extras Extras) []GPU {
	bus, err := os.OpenFile(filepath.Join(cmp.Or(hostRoot, "/"), Folder), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil // no bus, no GPUs
	}
	defer bus.Close()
	names, _ := bus.Readdirnames(0)
	var gpus []GPU
	for _, name := range names {
		f := function{bus, name}
		vendor, listed := f.gpuVendor(extras)
		if !listed {
			continue
		}
		if address, err := device.ParseAddress(name); err == nil {
			gpus = append(gpus, GPU{address, vendor, f.linkName("driver")})
		}
	}
	slices.SortFunc(gpus, func(a, b GPU) int { return a.Address.Compare(b.Address) })
	return gpus
}

// function is one entry of the open folder of the bus.
type function struct {
	bus  *os.File
	name string
}

// gpuVendor asks for the class first, which alone rules out nearly every device.
func (f function) gpuVendor(extras Extras) (_ device.Vendor, listed bool) {
	if extras&BoundToAMDGPU != 0 && f.linkName("driver") == "amdgpu" {
		return device.AMD, true
	}
	class := f.number("class") >> 16
	if class != displayClass && class != acceleratorClass {
		return "", false
	}
	switch vendor, known := vendors[f.number("vendor")]; {
	case !known,
		vendor == device.Intel && (extras&Intel == 0 || class != displayClass),
		vendor == device.AMD && extras&ManagementChips == 0 && slices.Contains(managementChips, f.number("device")),
		extras&VirtualFunctions == 0 && f.linkName("physfn") != "":
		return "", false
	default:
		return vendor, true
	}
}

// number gives 0, which is no vendor and no GPU's class, for a file that cannot be read.
func (f function) number(file string) uint64 {
	fd, err := unix.Openat(int(f.bus.Fd()), f.name+"/"+file, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var text [16]byte
	length, _ := unix.Read(fd, text[:])
	n, _ := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(string(text[:max(length, 0)])), "0x"), 16, 32)
	return n
}

func (f function) linkName(link string) string {
	target, err := os.Readlink(filepath.Join(f.bus.Name(), f.name, link))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}
