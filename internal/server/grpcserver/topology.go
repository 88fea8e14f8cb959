package grpcserver

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/topology"
)

// topologyService is rdcd.v1.TopologyService.
type topologyService struct {
	rdcdv1.UnimplementedTopologyServiceServer
	node   *service
	fabric *topology.Fabric // may be nil
}

func (s *topologyService) GetTopology(ctx context.Context, request *rdcdv1.GetTopologyRequest) (*rdcdv1.GetTopologyResponse, error) {
	gpus, err := s.node.selectGPUs(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	layout := s.freshLayout(ctx)
	inTree := slices.ContainsFunc(gpus, func(gpu device.Slot) bool { return layout.Position(gpu.PCI).Known() })
	places, err := topology.Read(ctx, s.node.engine)
	if err != nil && !inTree && len(layout.NICs) == 0 {
		return nil, status.Error(codes.Unimplemented, err.Error())
	}
	ports, err := topology.Ports(ctx, s.node.engine, gpus)
	if err != nil {
		return nil, err
	}
	reply := &rdcdv1.GetTopologyResponse{Simulated: s.node.simulated}
	for i := range gpus {
		gpu := &gpus[i]
		place := places[gpus[i].PCI]
		message := &rdcdv1.GpuTopology{Id: deviceID(gpu), NumaNode: optional(place.NUMANode), HiveId: text(gpu.HiveID)}
		for j := range gpus {
			if j != i {
				link := linkMessage(&gpus[j], place.Links[gpus[j].PCI])
				link.Affinity = rdcdv1.Affinity(layout.Affinity(gpu.PCI, gpus[j].PCI))
				message.Links = append(message.Links, link)
			}
		}
		for _, port := range ports[gpu.Key] {
			message.Ports = append(message.Ports, enum[rdcdv1.PortState](port))
		}
		if s.fabric != nil {
			addFabric(message, gpu.PCI, s.fabric)
		}
		reply.Gpus = append(reply.Gpus, message)
	}
	return reply, nil
}

func (s *topologyService) freshLayout(ctx context.Context) *topology.Layout {
	if s.fabric == nil {
		return new(topology.Layout)
	}
	ctx, cancel := context.WithTimeout(ctx, fabricTimeout)
	defer cancel()
	s.fabric.RefreshLinks(ctx)
	return s.fabric.Layout()
}

func linkMessage(peer *device.Slot, l source.Link) *rdcdv1.Link {
	const megabyte = 1_000_000
	message := &rdcdv1.Link{
		Peer: deviceID(peer), Type: rdcdv1.LinkType(l.Type), Weight: unlessZero(l.Weight), Hops: unlessZero(l.Hops), Nvlinks: unlessZero(l.NVLinks),
		MinBytesPerSecond: unlessZero(uint64(l.MinBandwidth) * megabyte), MaxBytesPerSecond: unlessZero(uint64(l.MaxBandwidth) * megabyte),
	}
	if l.Type != source.LinkUnknown {
		message.PeerAccess = &l.PeerAccess
	}
	return message
}

func unlessZero[N uint32 | uint64](n N) *N {
	if n == 0 {
		return nil
	}
	return &n
}
