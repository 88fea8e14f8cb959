package sim

import (
	"context"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// topology joins every GPU to every other by XGMI, and puts four on each of two NUMA nodes.
func topology(context.Context, source.None) (source.Topology, error) {
	link := source.Link{Type: source.LinkXGMI, Weight: 15, Hops: 1, MinBandwidth: 64000, MaxBandwidth: 64000, PeerAccess: true}
	topology := source.Topology{}
	for i, gpu := range GPUs() {
		place := source.Place{NUMANode: device.Some(uint32(i / 4)), Links: map[device.Address]source.Link{}}
		for _, peer := range GPUs() {
			if peer != gpu {
				place.Links[peer.PCI] = link
			}
		}
		topology[gpu.PCI] = place
	}
	return topology, nil
}
