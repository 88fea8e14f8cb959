package nvml

import (
	"context"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// From nvml.h.
const (
	remoteSwitch = 2 // NVML_NVLINK_DEVICE_TYPE_SWITCH
	p2pRead      = 0 // NVML_P2P_CAPS_INDEX_READ
	p2pOK        = 0 // NVML_P2P_STATUS_OK
)

// nvlinks counts a GPU's active links by where they lead.
type nvlinks struct {
	toGPU      map[device.Address]uint32
	toSwitches uint32
}

// topology gives the pairs of GPUs that NVLink joins. It leaves the others to the PCI tree.
func (s *Source) topology(ctx context.Context, _ source.None) (source.Topology, error) {
	links := map[*nvmlDevice]nvlinks{}
	for _, dev := range s.devices {
		if !dev.IsPartition() {
			source.ReportProgress(ctx, source.Progress{GPU: dev.PCI})
			links[dev] = s.nvlinksOf(dev)
		}
	}
	topology := source.Topology{}
	for dev, own := range links {
		source.ReportProgress(ctx, source.Progress{GPU: dev.PCI})
		place := source.Place{Links: map[device.Address]source.Link{}}
		for peer, theirs := range links {
			count := own.toGPU[peer.PCI] + min(own.toSwitches, theirs.toSwitches)
			if peer == dev || count == 0 {
				continue
			}
			var answer uint32
			if s.api.P2P != nil && s.api.P2P(dev.handle, peer.handle, p2pRead, &answer) == success {
				place.Links[peer.PCI] = source.Link{Type: source.LinkNVLink, NVLinks: count, PeerAccess: answer == p2pOK}
			}
		}
		topology[dev.PCI] = place
	}
	return topology, nil
}

func (s *Source) nvlinksOf(dev *nvmlDevice) nvlinks {
	found := nvlinks{toGPU: map[device.Address]uint32{}}
	if s.api.LinkState == nil {
		return found
	}
	for link := range uint32(len(field.LinkUp)) {
		var active, kind uint32
		var remote pciInfo
		switch {
		case s.api.LinkState(dev.handle, link, &active) != success || active == 0:
		// A container or a guest may not see the switches on its bus, so the type comes first.
		case s.api.LinkRemoteType != nil && s.api.LinkRemoteType(dev.handle, link, &kind) == success && kind == remoteSwitch:
			found.toSwitches++
		case s.api.LinkRemote != nil && s.api.LinkRemote(dev.handle, link, &remote) == success:
			if address, err := remote.address(); err == nil {
				found.toGPU[address]++
			}
		}
	}
	return found
}
