package rdc

import (
	"context"
	"math"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/topology"
)

// maxLinks is the size of an RDC client's array of one GPU's ports.
const maxLinks = 16

var (
	linkTypes = map[source.LinkType]rdcpb.TopologyLinkInfo_LinkType{
		source.LinkPCIe: rdcpb.TopologyLinkInfo_RDC_IOLINK_TYPE_PCIEXPRESS, source.LinkXGMI: rdcpb.TopologyLinkInfo_RDC_IOLINK_TYPE_XGMI,
	}
	linkStates = map[topology.Port]rdcpb.GpuLinkStatus_LinkState{
		topology.Down: rdcpb.GpuLinkStatus_RDC_LINK_STATE_DOWN, topology.Up: rdcpb.GpuLinkStatus_RDC_LINK_STATE_UP,
		topology.Disabled: rdcpb.GpuLinkStatus_RDC_LINK_STATE_DISABLED,
	}
)

// GetTopology has an entry for every GPU, itself and lost ones included: rdci takes positions for indexes.
func (s *service) GetTopology(ctx context.Context, request *rdcpb.GetTopologyRequest) (*rdcpb.GetTopologyResponse, error) {
	d, err := s.device(request.GetGpuIndex())
	if err != nil {
		return &rdcpb.GetTopologyResponse{Status: statusNotFound}, nil
	}
	places, err := topology.Read(ctx, s.Engine)
	if err != nil || d.Vendor != device.AMD {
		return &rdcpb.GetTopologyResponse{Status: statusNotSupported}, nil
	}
	place := places[d.PCI]
	gpus := s.gpus()
	reply := &rdcpb.Topology{NumOfGpus: uint32(len(gpus)), NumaNode: math.MaxUint32}
	if place.NUMANode.Known {
		reply.NumaNode = place.NUMANode.Value
	}
	for _, peer := range gpus {
		link := place.Links[peer.PCI]
		reply.LinkInfos = append(reply.LinkInfos, &rdcpb.TopologyLinkInfo{
			GpuIndex: indexOf(peer), LinkType: linkTypes[link.Type], P2PAccessible: link.PeerAccess,
			Weight: orAllOnes(link.Weight), Hops: orAllOnes(link.Hops),
			MinBandwidth: orAllOnes(link.MinBandwidth), MaxBandwidth: orAllOnes(link.MaxBandwidth),
		})
	}
	return &rdcpb.GetTopologyResponse{Toppology: reply}, nil
}

// orAllOnes gives RDC's mark for a number that is not known.
func orAllOnes(n uint32) uint64 {
	if n == 0 {
		return math.MaxUint64
	}
	return uint64(n)
}

// GetLinkStatus lists no links for a GPU that cannot be read: AMD's RDC has no state for "unknown".
func (s *service) GetLinkStatus(ctx context.Context, _ *rdcpb.Empty) (*rdcpb.GetLinkStatusResponse, error) {
	gpus := s.gpus()
	ports, err := topology.Ports(ctx, s.Engine, gpus)
	if err != nil {
		return &rdcpb.GetLinkStatusResponse{Status: s.status(err)}, nil
	}
	if len(ports) == 0 {
		return &rdcpb.GetLinkStatusResponse{Status: statusNotSupported}, nil
	}
	reply := &rdcpb.LinkStatus{NumOfGpus: uint32(len(gpus))}
	for _, gpu := range gpus {
		own := fit(s, ports[gpu.Key], maxLinks, "links of a GPU")
		entry := &rdcpb.GpuLinkStatus{GpuIndex: indexOf(gpu), NumOfLinks: uint32(len(own))}
		for _, port := range own {
			entry.LinkStates = append(entry.LinkStates, linkStates[port])
		}
		if gpu.Vendor == device.AMD && len(own) > 0 {
			entry.LinkTypes = rdcpb.GpuLinkStatus_RDC_IOLINK_TYPE_XGMI
		}
		reply.Gpus = append(reply.Gpus, entry)
	}
	return &rdcpb.GetLinkStatusResponse{Linkstatus: reply}, nil
}
