package stock

import (
	"context"
	"math"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/topology"
)

// maxLinks is the size of a stock client's array of one GPU's ports.
const maxLinks = 16

var (
	linkTypes = map[source.LinkType]rdc.TopologyLinkInfo_LinkType{
		source.LinkPCIe: rdc.TopologyLinkInfo_RDC_IOLINK_TYPE_PCIEXPRESS, source.LinkXGMI: rdc.TopologyLinkInfo_RDC_IOLINK_TYPE_XGMI,
	}
	linkStates = map[topology.Port]rdc.GpuLinkStatus_LinkState{
		topology.Down: rdc.GpuLinkStatus_RDC_LINK_STATE_DOWN, topology.Up: rdc.GpuLinkStatus_RDC_LINK_STATE_UP,
		topology.Disabled: rdc.GpuLinkStatus_RDC_LINK_STATE_DISABLED,
	}
)

// GetTopology has an entry for every GPU, itself and lost ones included: rdci takes positions for indexes.
func (s *service) GetTopology(ctx context.Context, request *rdc.GetTopologyRequest) (*rdc.GetTopologyResponse, error) {
	d, err := s.device(request.GetGpuIndex())
	if err != nil {
		return &rdc.GetTopologyResponse{Status: statusNotFound}, nil
	}
	places, err := topology.Read(ctx, s.Mapper)
	if err != nil || d.Vendor != device.AMD {
		return &rdc.GetTopologyResponse{Status: statusNotSupported}, nil
	}
	place, gpus := places[d.PCI], s.gpus()
	reply := &rdc.Topology{NumOfGpus: uint32(len(gpus)), NumaNode: math.MaxUint32}
	if place.NUMANode.Known {
		reply.NumaNode = place.NUMANode.Value
	}
	for _, peer := range gpus {
		link := place.Links[peer.PCI]
		reply.LinkInfos = append(reply.LinkInfos, &rdc.TopologyLinkInfo{
			GpuIndex: indexOf(peer), LinkType: linkTypes[link.Type], P2PAccessible: link.PeerAccess,
			Weight: orAllOnes(link.Weight), Hops: orAllOnes(link.Hops),
			MinBandwidth: orAllOnes(link.MinBandwidth), MaxBandwidth: orAllOnes(link.MaxBandwidth),
		})
	}
	return &rdc.GetTopologyResponse{Toppology: reply}, nil
}

// orAllOnes gives stock's mark for a number that is not known.
func orAllOnes(n uint32) uint64 {
	if n == 0 {
		return math.MaxUint64
	}
	return uint64(n)
}

// GetLinkStatus lists no links for a GPU that cannot be read: stock has no state for "unknown".
func (s *service) GetLinkStatus(ctx context.Context, _ *rdc.Empty) (*rdc.GetLinkStatusResponse, error) {
	gpus := s.gpus()
	ports, err := topology.Ports(ctx, s.Engine, gpus)
	if err != nil {
		return &rdc.GetLinkStatusResponse{Status: s.status(err)}, nil
	}
	if len(ports) == 0 {
		return &rdc.GetLinkStatusResponse{Status: statusNotSupported}, nil
	}
	reply := &rdc.LinkStatus{NumOfGpus: uint32(len(gpus))}
	for _, gpu := range gpus {
		own := ports[gpu.Key]
		entry := &rdc.GpuLinkStatus{GpuIndex: indexOf(gpu), NumOfLinks: uint32(min(len(own), maxLinks))}
		for _, port := range own[:entry.GetNumOfLinks()] {
			entry.LinkStates = append(entry.LinkStates, linkStates[port])
		}
		if gpu.Vendor == device.AMD && len(own) > 0 {
			entry.LinkTypes = rdc.GpuLinkStatus_RDC_IOLINK_TYPE_XGMI
		}
		reply.Gpus = append(reply.Gpus, entry)
	}
	return &rdc.GetLinkStatusResponse{Linkstatus: reply}, nil
}
