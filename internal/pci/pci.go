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

	"github.com/rdcd/rdcd/internal/device"
)

// GPU is a physical function that a GPU driver would take.
type GPU struct {
	Address device.Address
	Vendor  device.Vendor
	// Driver is the bound driver's name, such as amdgpu or vfio-pci; empty for none.
	Driver string
}

const (
	displayClass     = 0x03
	acceleratorClass = 0x12
)

// vendors leaves out 0x1022, under which AMD's NPUs are accelerators too.
var vendors = map[uint64]device.Vendor{0x1002: device.AMD, 0x10de: device.NVIDIA}

// managementChips are the consoles of server boards that carry ATI's vendor id:
// Rage XL, Radeon 7000 and ES1000. Those of other makers fail the vendor test.
var managementChips = []uint64{0x4752, 0x5159, 0x515e, 0x5969}

// GPUs lists AMD's and NVIDIA's GPUs in address order. Virtual functions are
// left out: on a host they wait for a VM. In a guest one looks like any GPU.
func GPUs(hostRoot string) []GPU {
	folder := filepath.Join(cmp.Or(hostRoot, "/"), "sys/bus/pci/devices")
	entries, _ := os.ReadDir(folder) // no bus, no GPUs
	var gpus []GPU
	for _, entry := range entries {
		address, err := device.ParseAddress(entry.Name())
		if err != nil {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if vendor, ok := gpuVendor(path); ok {
			gpus = append(gpus, GPU{address, vendor, linkName(path, "driver")})
		}
	}
	slices.SortFunc(gpus, func(a, b GPU) int { return a.Address.Compare(b.Address) })
	return gpus
}

func gpuVendor(path string) (device.Vendor, bool) {
	vendor, ok := vendors[hexFile(path, "vendor")]
	if !ok {
		return "", false
	}
	if class := hexFile(path, "class") >> 16; class != displayClass && class != acceleratorClass {
		return "", false
	}
	management := vendor == device.AMD && slices.Contains(managementChips, hexFile(path, "device"))
	return vendor, !management && linkName(path, "physfn") == ""
}

// hexFile gives 0, which is no vendor and no class, for a file that cannot be read.
func hexFile(folder, name string) uint64 {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	n, _ := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(string(text)), "0x"), 16, 32)
	return n
}

func linkName(folder, name string) string {
	target, err := os.Readlink(filepath.Join(folder, name))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}
