// Package pci lists the GPUs on the PCI bus, whether or not a driver has taken
// them, from what the kernel cached at enumeration, which wakes nothing. It also
// reads the tree of bridges and links above a device.
package pci

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// DevicesDir holds each function of the bus under its address, below a host root.
const DevicesDir = "sys/bus/pci/devices"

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

// readTimeout is how long a scan waits for one file.
const readTimeout = 500 * time.Millisecond

// GPUs lists AMD's and NVIDIA's physical GPUs in address order. A device whose
// file blocks is left out: it delays one scan by half a second, and later scans
// not at all.
func GPUs(hostRoot string) []GPU { return Scan(hostRoot, 0) }

// Scan is GPUs with some extras.
func Scan(hostRoot string, extras Extras) []GPU {
	functions, _ := list(hostRoot, DevicesDir) // no bus, no GPUs
	var gpus []GPU
	for _, f := range functions {
		if vendor, ok := f.gpuVendor(extras); ok {
			gpus = append(gpus, GPU{f.address, vendor, f.linkName("driver")})
		}
	}
	return gpus
}

// BoundTo lists the devices that are bound to a driver, in address order. It is
// cheap enough to poll: it looks only at the driver's own devices, where a server
// has hundreds, and reads no attribute.
func BoundTo(hostRoot, driver string) ([]device.Address, error) {
	functions, err := list(hostRoot, filepath.Join("sys/bus/pci/drivers", driver))
	var bound []device.Address
	for _, f := range functions {
		if f.linkName("driver") == driver {
			bound = append(bound, f.address)
		}
	}
	return bound, err
}

// function is a PCI function and its sysfs directory.
type function struct {
	address device.Address
	dir     string
}

// list returns the functions that a directory names, in address order. A missing
// directory names none.
func list(hostRoot, dir string) ([]function, error) {
	root := cmp.Or(hostRoot, "/")
	names, err := sysfs.List(filepath.Join(root, dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var functions []function
	for _, name := range names {
		if address, err := device.ParseAddress(name); err == nil && address.String() == name {
			functions = append(functions, function{address, filepath.Join(root, DevicesDir, name)})
		}
	}
	slices.SortFunc(functions, func(a, b function) int { return a.address.Compare(b.address) })
	return functions, nil
}

// gpuVendor reads the class first, which alone rules out nearly every device.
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

// text is empty for a file that cannot be read.
func (f function) text(file string) string {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	text, _ := sysfs.ReadTextContext(ctx, filepath.Join(f.dir, file))
	return text
}

// number gives 0, which is no vendor and no GPU's class, for a file that cannot be read.
func (f function) number(file string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimPrefix(f.text(file), "0x"), 16, 32)
	return n
}

func (f function) decimal(file string) device.Optional {
	n, err := strconv.ParseUint(f.text(file), 10, 32)
	if err != nil {
		return device.Optional{}
	}
	return device.Some(uint32(n))
}

func (f function) linkName(link string) string { return sysfs.LinkName(filepath.Join(f.dir, link)) }
