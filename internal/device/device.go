// Package device defines the identity of a GPU, a partition or a NIC, and merges what
// each discoverer saw into one list with indexes that never shift.
package device

import (
	"cmp"
	"fmt"
	"slices"
)

// Whole is the partition number of a key that names an entire GPU.
const Whole = -1

// Key identifies a device. Libraries number devices each in their own way, so
// an enumeration index is never an identity.
type Key struct {
	PCI       Address
	Partition int32
	// Port numbers a NIC's ports from 1. It is 0 for anything else.
	Port uint8
}

// Class is the kind of a device.
type Class uint8

// The classes of device. Wherever the API says "all devices", it means GPUs and partitions.
const (
	ClassGPU Class = iota
	ClassPartition
	ClassNIC
)

// Class returns the kind of device that the key names.
func (k Key) Class() Class {
	switch {
	case k.Port != 0:
		return ClassNIC
	case k.IsPartition():
		return ClassPartition
	default:
		return ClassGPU
	}
}

// NICPort returns the key of a port of the NIC at an address.
func NICPort(a Address, port uint8) Key { return Key{PCI: a, Partition: Whole, Port: port} }

// GPU returns the key of the entire GPU at an address.
func GPU(a Address) Key { return Key{PCI: a, Partition: Whole} }

// IsPartition reports whether the key names a part of a GPU.
func (k Key) IsPartition() bool { return k.Partition != Whole }

// String gives the address, followed by "/N" for partition N or "#N" for port N.
func (k Key) String() string {
	switch k.Class() {
	case ClassPartition:
		return fmt.Sprintf("%s/%d", k.PCI, k.Partition)
	case ClassNIC:
		return fmt.Sprintf("%s#%d", k.PCI, k.Port)
	default:
		return k.PCI.String()
	}
}

// Compare orders keys by address, each GPU ahead of its partitions.
func (k Key) Compare(o Key) int {
	return cmp.Or(k.PCI.Compare(o.PCI), cmp.Compare(k.Partition, o.Partition), cmp.Compare(k.Port, o.Port))
}

// Vendor is the maker of a device.
type Vendor string

// The vendors that rdcd can read.
const (
	AMD    Vendor = "amd"
	Intel  Vendor = "intel"
	NVIDIA Vendor = "nvidia"
	// RDMA stands for the maker of any NIC, since one source reads them all.
	RDMA Vendor = "rdma"
)

// Device is what a discoverer knows about a GPU, a partition or a NIC port. A member that
// it does not know has its zero value. A partitioned GPU is listed once as a
// whole and once for each partition.
type Device struct {
	Key
	Vendor       Vendor
	Name         string
	UUID         string // as the vendor spells it; on AMD the 16 hex digits of unique_id
	Serial       string
	PartNumber   string
	Architecture string // gfx942, sm_90
	VBIOS        string
	Driver       string // the kernel driver's version
	Firmware     string // COMPONENT=VERSION, joined by commas; on the whole GPU only
	HiveID       string // XGMI fabric, in hex
	PCIDeviceID  uint16
	ComputeUnits uint32
	MemoryBytes  uint64

	// Partitioned is set on a GPU whose mode has partitions, even if they cannot be listed.
	Partitioned      bool
	ComputePartition string // SPX, CPX, or a MIG profile
	MemoryPartition  string // NPS1, NPS4

	// A partitioned GPU has these on its partitions only.
	KFDNode     Optional
	KFDGPUID    uint32
	RenderMinor Optional

	NVIDIAMinor Optional // N of /dev/nvidiaN
	MIGInstance Optional // the GPU instance of a MIG partition

	Traits Traits
	NIC    NIC

	// Suspended is set while the GPU sleeps, when opening it would wake it.
	Suspended bool
	// Hung is set if calls about this GPU hang its library, while others answer.
	Hung bool
	// Problem says why a device that exists cannot be read or identified.
	Problem string
}

// Traits say how to interpret a device's readings, where vendors differ. The
// vendor's source sets them, so that no other package needs to know the vendor.
type Traits struct {
	// LinkPorts is the number of GPU-to-GPU ports, if the driver tells unused ports
	// from broken ones. If it is 0, a port that was never up may just be unconnected.
	LinkPorts int
	// SilentReset is set if a reset logs nothing, and shows only in that the energy and
	// ECC counts start again from 0.
	SilentReset bool
	// ComputeDies and Decoders count those of the whole chip, which its partitions
	// share. They are 0 if unknown.
	ComputeDies, Decoders uint32
}

// Optional is a number for which zero is a real value.
type Optional struct {
	Value uint32
	Known bool
}

// Some returns an Optional that holds n.
func Some(n uint32) Optional { return Optional{Value: n, Known: true} }

// IsPartitioned reports whether a list shows the GPU at an address to have partitions.
func IsPartitioned(devices []Device, a Address) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.PCI == a && (d.IsPartition() || d.Partitioned) })
}

// Contains reports whether a list has the device with a key.
func Contains(devices []Device, key Key) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.Key == key })
}
