package levelzero

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

func (p *deviceProperties) isIntelGPU() bool { return p.Kind == kindGPU && p.VendorID == intelVendor }

// identify names the GPU that a device is, or is a tile of.
func (p *deviceProperties) identify(at *pciProperties) (device.Device, error) {
	address, err := device.ParseAddress(fmt.Sprintf("%x:%x:%x.%x", at.Domain, at.Bus, at.Device, at.Function))
	if err != nil || address == (device.Address{}) {
		return device.Device{}, fmt.Errorf("the driver does not know the PCI address of %q", text(p.Name[:]))
	}
	d := device.Device{Key: device.GPU(address), Vendor: device.Intel, Name: text(p.Name[:]), PCIDeviceID: uint16(p.DeviceID)}
	if p.Flags&subdevice != 0 {
		return d, nil // a tile's UUID and size are not its GPU's
	}
	d.ComputeUnits = p.Slices * p.SubslicesPerSlice * p.EUsPerSubslice
	if u := p.UUID; u != [16]byte{} {
		d.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
	}
	return d, nil
}

// text reads a C string, in which "unknown" stands for none.
func text(b []byte) string {
	s := strings.TrimSpace(unix.ByteSliceToString(b))
	if strings.EqualFold(s, "unknown") {
		return ""
	}
	return s
}

// unidentified reports a device that is left out, since only an address says which GPU it is.
func unidentified(err error) source.Finding {
	return source.Finding{
		Severity: source.Warning, Code: "intel_gpu_unidentified",
		Text: "a Level Zero device is left out: " + err.Error(),
		Fix:  "look in the kernel's log for a fault of i915 or xe, and update Intel's driver and the Level Zero loader",
	}
}
