package device

import (
	"fmt"
	"math"
)

// NIC describes an RDMA port. The Device's Name is that of its RDMA device, such as mlx5_0.
type NIC struct {
	// Driver is that of the PCI function, such as mlx5_core.
	Driver   string
	Model    string
	Firmware string
	// LinkLayer is infiniband or ethernet, or empty for any other.
	LinkLayer string
	// Interface is the network interface of a RoCE port.
	Interface string
}

// PortName names a NIC port as the rdma tool does: mlx5_0/1.
func (d *Device) PortName() string { return fmt.Sprintf("%s/%d", d.Name, d.Port) }

// offBusDomain is a PCI domain that no host has.
const offBusDomain = math.MaxUint32

// OffBus returns the nth address for NICs whose PCI function is not known. It only
// keeps their keys apart, and is never shown.
func OffBus(n uint16) Address {
	return Address{Domain: offBusDomain, Bus: uint8(n >> 8), Device: uint8(n>>3) & 31, Function: uint8(n) & 7}
}

// Known returns the address as the kernel spells it, or "" for one from OffBus.
func (a Address) Known() string {
	if a.Domain == offBusDomain {
		return ""
	}
	return a.String()
}
