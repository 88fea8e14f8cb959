package rdc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
)

func (s *service) VerifyConnection(_ context.Context, request *rdcpb.VerifyConnectionRequest) (*rdcpb.VerifyConnectionResponse, error) {
	return &rdcpb.VerifyConnectionResponse{EchoMagicNum: request.GetMagicNum()}, nil
}

// GetAllDevices lists a lost GPU too: rdci takes positions for indexes.
func (s *service) GetAllDevices(context.Context, *rdcpb.Empty) (*rdcpb.GetAllDevicesResponse, error) {
	reply := &rdcpb.GetAllDevicesResponse{}
	for _, gpu := range s.gpus() {
		reply.Gpus = append(reply.Gpus, indexOf(gpu))
	}
	return reply, nil
}

func (s *service) GetDeviceAttributes(_ context.Context, request *rdcpb.GetDeviceAttributesRequest) (*rdcpb.GetDeviceAttributesResponse, error) {
	d, err := s.device(request.GetGpuIndex())
	if err != nil {
		return &rdcpb.GetDeviceAttributesResponse{Status: statusUnknownError}, nil
	}
	return &rdcpb.GetDeviceAttributesResponse{Attributes: &rdcpb.DeviceAttributes{DeviceName: truncate(d.Name, maxString)}}, nil
}

// GetComponentVersion is asked for the version of AMD SMI, in which AMD's RDC reads its fields.
func (s *service) GetComponentVersion(_ context.Context, request *rdcpb.GetComponentVersionRequest) (*rdcpb.GetComponentVersionResponse, error) {
	if request.GetComponentIndex() != 0 {
		return &rdcpb.GetComponentVersionResponse{Status: statusBadParameter}, nil
	}
	return &rdcpb.GetComponentVersionResponse{Version: "none (rdcd reads the kernel driver)"}, nil
}

func (s *service) GetMixedComponentVersion(_ context.Context, request *rdcpb.GetMixedComponentVersionRequest) (*rdcpb.GetMixedComponentVersionResponse, error) {
	if request.GetComponentId() != 0 {
		return nil, status.Error(codes.InvalidArgument, "the only component is 0, the daemon")
	}
	return &rdcpb.GetMixedComponentVersionResponse{Version: truncate(s.Version, maxVersion)}, nil
}

func (s *service) GetNumPartition(_ context.Context, request *rdcpb.GetNumPartitionRequest) (*rdcpb.GetNumPartitionResponse, error) {
	d, err := s.device(request.GetGpuIndex())
	if err != nil {
		return &rdcpb.GetNumPartitionResponse{Status: statusUnknownError}, nil
	}
	_, partitions := s.gpuAndPartitions(d)
	return &rdcpb.GetNumPartitionResponse{NumPartition: partitions}, nil
}

// gpuAndPartitions returns the GPU of a device and its number of partitions, which is 1 if it is undivided.
func (s *service) gpuAndPartitions(d device.Slot) (gpu device.Slot, partitions uint32) {
	for _, slot := range s.Engine.Devices() {
		switch {
		case slot.PCI != d.PCI:
		case slot.IsPartition():
			partitions++
		default:
			gpu = slot
		}
	}
	return gpu, max(partitions, 1)
}

// The resource types that AMD's RDC answers for.
const (
	computeDies = 0
	decoders    = 2
)

func (s *service) GetInstanceProfile(_ context.Context, request *rdcpb.GetInstanceProfileRequest) (*rdcpb.GetInstanceProfileResponse, error) {
	d, err := s.device(request.GetEntityIndex())
	if err != nil {
		return &rdcpb.GetInstanceProfileResponse{Status: statusUnknownError}, nil
	}
	gpu, partitions := s.gpuAndPartitions(d)
	if partitions == 1 && gpu.ComputePartition == "" {
		return &rdcpb.GetInstanceProfileResponse{}, nil
	}
	var total uint32
	switch request.GetResourceType() {
	case computeDies:
		total = gpu.Traits.ComputeDies
	case decoders:
		total = gpu.Traits.Decoders
	}
	if total == 0 {
		return &rdcpb.GetInstanceProfileResponse{Status: statusNotSupported}, nil
	}
	if !d.IsPartition() {
		partitions = 1
	}
	// Partitions share a resource of which there are fewer than of them.
	return &rdcpb.GetInstanceProfileResponse{PartitionResource: max(total/partitions, 1), NumPartitionsShareResource: max(partitions/total, 1)}, nil
}
