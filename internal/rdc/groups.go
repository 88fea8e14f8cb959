package rdc

import (
	"context"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/rdc/group"
)

func (s *service) CreateGpuGroup(ctx context.Context, request *rdcpb.CreateGpuGroupRequest) (*rdcpb.CreateGpuGroupResponse, error) {
	var gpus []device.Slot
	if request.GetType() == rdcpb.CreateGpuGroupRequest_RDC_GROUP_DEFAULT {
		gpus = s.gpus()
	}
	id, err := s.Groups.CreateGPUGroup(callerOf(ctx).Connection, truncate(request.GetGroupName(), maxString), gpus)
	return &rdcpb.CreateGpuGroupResponse{Status: s.status(err), GroupId: uint32(id)}, nil
}

func (s *service) AddToGpuGroup(_ context.Context, request *rdcpb.AddToGpuGroupRequest) (*rdcpb.AddToGpuGroupResponse, error) {
	m, err := s.member(request.GetGpuIndex())
	if err == nil {
		err = s.Groups.Add(group.ID(request.GetGroupId()), m)
	}
	return &rdcpb.AddToGpuGroupResponse{Status: s.status(err)}, nil
}

func (s *service) GetGpuGroupInfo(_ context.Context, request *rdcpb.GetGpuGroupInfoRequest) (*rdcpb.GetGpuGroupInfoResponse, error) {
	name, members, err := s.Groups.GPUGroup(group.ID(request.GetGroupId()))
	reply := &rdcpb.GetGpuGroupInfoResponse{Status: s.status(err), GroupName: name}
	for _, m := range members {
		reply.EntityIds = append(reply.EntityIds, encodeIndex(m.Device.Index, m.Partition))
	}
	return reply, nil
}

//nolint:revive // the protocol names it
func (s *service) GetGroupAllIds(context.Context, *rdcpb.Empty) (*rdcpb.GetGroupAllIdsResponse, error) {
	return &rdcpb.GetGroupAllIdsResponse{GroupIds: convert[uint32](s.Groups.GPUGroups())}, nil
}

func (s *service) DestroyGpuGroup(_ context.Context, request *rdcpb.DestroyGpuGroupRequest) (*rdcpb.DestroyGpuGroupResponse, error) {
	return &rdcpb.DestroyGpuGroupResponse{Status: s.status(s.Groups.DestroyGPUGroup(group.ID(request.GetGroupId())))}, nil
}

func (s *service) CreateFieldGroup(ctx context.Context, request *rdcpb.CreateFieldGroupRequest) (*rdcpb.CreateFieldGroupResponse, error) {
	id, err := s.Groups.CreateFieldGroup(callerOf(ctx).Connection, truncate(request.GetFieldGroupName(), maxString), convert[field.ID](request.GetFieldIds()))
	return &rdcpb.CreateFieldGroupResponse{Status: s.status(err), FieldGroupId: uint32(id)}, nil
}

func (s *service) GetFieldGroupInfo(_ context.Context, request *rdcpb.GetFieldGroupInfoRequest) (*rdcpb.GetFieldGroupInfoResponse, error) {
	name, fields, err := s.Groups.FieldGroup(group.ID(request.GetFieldGroupId()))
	return &rdcpb.GetFieldGroupInfoResponse{Status: s.status(err), FiledGroupName: name, FieldIds: convert[uint32](fields)}, nil
}

//nolint:revive // the protocol names it
func (s *service) GetFieldGroupAllIds(context.Context, *rdcpb.Empty) (*rdcpb.GetFieldGroupAllIdsResponse, error) {
	return &rdcpb.GetFieldGroupAllIdsResponse{FieldGroupIds: convert[uint32](s.Groups.FieldGroups())}, nil
}

func (s *service) DestroyFieldGroup(_ context.Context, request *rdcpb.DestroyFieldGroupRequest) (*rdcpb.DestroyFieldGroupResponse, error) {
	return &rdcpb.DestroyFieldGroupResponse{Status: s.status(s.Groups.DestroyFieldGroup(group.ID(request.GetFieldGroupId())))}, nil
}
