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
	node *service
}

func (s *topologyService) GetTopology(ctx context.Context, request *rdcdv1.GetTopologyRequest) (*rdcdv1.GetTopologyResponse, error) {
	named, err := s.node.selectDevices(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	gpus := slices.DeleteFunc(slices.Clone(s.node.engine.Devices()), func(gpu device.Slot) bool {
		return gpu.IsPartition() || !slices.ContainsFunc(named, func(d device.Slot) bool { return d.PCI == gpu.PCI })
	})
	places, err := topology.Read(ctx, s.node.engine)
	if err != nil {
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
				message.Links = append(message.Links, linkMessage(&gpus[j], place.Links[gpus[j].PCI]))
			}
		}
		for _, port := range ports[gpu.Key] {
			message.Ports = append(message.Ports, enum[rdcdv1.PortState](port))
		}
		reply.Gpus = append(reply.Gpus, message)
	}
	return reply, nil
}

func linkMessage(peer *device.Slot, l source.Link) *rdcdv1.Link {
	const megabyte = 1_000_000
	message := &rdcdv1.Link{
		Peer: deviceID(peer), Type: rdcdv1.LinkType(l.Type), Weight: unlessZero(l.Weight), Hops: unlessZero(l.Hops),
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
