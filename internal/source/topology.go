package source

import (
	"github.com/rdcd/rdcd/internal/device"
)

// LinkType is what carries traffic between two GPUs.
type LinkType uint8

// The types of link.
const (
	LinkUnknown LinkType = iota
	LinkPCIe
	LinkXGMI
	LinkNVLink
)

// Link is the path from one GPU to another. The zero Link says nothing.
type Link struct {
	Type LinkType
	// Weight is the driver's relative cost. A number that is not known is 0.
	Weight, Hops uint32
	// Bandwidths are in MB/s.
	MinBandwidth, MaxBandwidth uint32
	// NVLinks counts those that lead to the other GPU, directly or through switches.
	NVLinks uint32
	// PeerAccess, which is known if Type is, says whether the GPU can reach the other's memory.
	PeerAccess bool
}

// Place is a whole GPU's position in its node.
type Place struct {
	NUMANode device.Optional
	// Links are by peer. One that is not known is left out.
	Links map[device.Address]Link
}

// Topology has the place of each GPU that a source sees.
type Topology map[device.Address]Place

// GetTopology tells how a component's GPUs are connected.
const GetTopology Call[None, Topology] = "get_topology"
