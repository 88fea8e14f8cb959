package stock

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
)

func (s *service) VerifyConnection(_ context.Context, request *rdc.VerifyConnectionRequest) (*rdc.VerifyConnectionResponse, error) {
	return &rdc.VerifyConnectionResponse{EchoMagicNum: request.GetMagicNum()}, nil
}

// GetAllDevices lists a lost GPU too: rdci takes positions for indexes.
func (s *service) GetAllDevices(context.Context, *rdc.Empty) (*rdc.GetAllDevicesResponse, error) {
	reply := &rdc.GetAllDevicesResponse{}
	for _, gpu := range s.gpus() {
		reply.Gpus = append(reply.Gpus, indexOf(gpu))
	}
	return reply, nil
}

func (s *service) GetDeviceAttributes(_ context.Context, request *rdc.GetDeviceAttributesRequest) (*rdc.GetDeviceAttributesResponse, error) {
	d, err := s.device(request.GetGpuIndex())
	if err != nil {
		return &rdc.GetDeviceAttributesResponse{Status: statusUnknownError}, nil
	}
	return &rdc.GetDeviceAttributesResponse{Attributes: &rdc.DeviceAttributes{DeviceName: cut(d.Name, maxString)}}, nil
}

// GetComponentVersion is asked for the version of AMD SMI, in which stock RDC reads its fields.
func (s *service) GetComponentVersion(_ context.Context, request *rdc.GetComponentVersionRequest) (*rdc.GetComponentVersionResponse, error) {
	if request.GetComponentIndex() != 0 {
		return &rdc.GetComponentVersionResponse{Status: statusBadParameter}, nil
	}
	return &rdc.GetComponentVersionResponse{Version: "none (rdcd reads the kernel driver)"}, nil
}

func (s *service) GetMixedComponentVersion(_ context.Context, request *rdc.GetMixedComponentVersionRequest) (*rdc.GetMixedComponentVersionResponse, error) {
	if request.GetComponentId() != 0 {
		return nil, status.Error(codes.InvalidArgument, "the only component is 0, the daemon")
	}
	return &rdc.GetMixedComponentVersionResponse{Version: cut(s.Version, maxVersion)}, nil
}

func (s *service) GetNumPartition(_ context.Context, request *rdc.GetNumPartitionRequest) (*rdc.GetNumPartitionResponse, error) {
	d, err := s.device(request.GetGpuIndex())
	if err != nil {
		return &rdc.GetNumPartitionResponse{Status: statusUnknownError}, nil
	}
	_, partitions := s.division(d)
	return &rdc.GetNumPartitionResponse{NumPartition: partitions}, nil
}

// division returns the GPU of a device and its number of partitions, which is 1 if it is undivided.
func (s *service) division(d device.Slot) (gpu device.Slot, partitions uint32) {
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

// The resource types that stock RDC answers for.
const (
	computeDies = 0
	decoders    = 2
)

// resources is what each AMD chip that can be divided has, by PCI device id.
var resources = map[uint16]map[uint32]uint32{
	0x74a0: {computeDies: 6, decoders: 3}, // MI300A
	0x74a1: {computeDies: 8, decoders: 4}, // MI300X
	0x74a5: {computeDies: 8, decoders: 4}, // MI325X
	0x75a0: {computeDies: 8, decoders: 4}, // MI350X
	0x75a3: {computeDies: 8, decoders: 4}, // MI355X
}

func (s *service) GetInstanceProfile(_ context.Context, request *rdc.GetInstanceProfileRequest) (*rdc.GetInstanceProfileResponse, error) {
	d, err := s.device(request.GetEntityIndex())
	if err != nil {
		return &rdc.GetInstanceProfileResponse{Status: statusUnknownError}, nil
	}
	gpu, partitions := s.division(d)
	if partitions == 1 && gpu.ComputePartition == "" {
		return &rdc.GetInstanceProfileResponse{}, nil
	}
	total := resources[gpu.PCIDeviceID][request.GetResourceType()]
	if total == 0 || gpu.Vendor != device.AMD {
		return &rdc.GetInstanceProfileResponse{Status: statusNotSupported}, nil
	}
	if !d.IsPartition() {
		partitions = 1
	}
	// Partitions share a resource of which there are fewer than of them.
	return &rdc.GetInstanceProfileResponse{PartitionResource: max(total/partitions, 1), NumPartitionsShareResource: max(partitions/total, 1)}, nil
}
