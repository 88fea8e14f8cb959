package rdc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"go.uber.org/zap"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
)

func (s *service) SetConfig(ctx context.Context, request *rdcpb.SetConfigRequest) (*rdcpb.SetConfigResponse, error) {
	devices, err := s.groupDevices(request.GetGroupId())
	switch setting := request.GetSetting(); {
	case err != nil:
	case setting.GetType() != rdcpb.RdcConfigType_RDC_CFG_POWER_LIMIT:
		err = fmt.Errorf("%w: %v was not set, whatever rdci prints; only the power cap can be", errors.ErrUnsupported, setting.GetType())
	default:
		err = s.Control.Set(ctx, callerOf(ctx).Name, group.ID(request.GetGroupId()), devices, setting.GetTargetValue())
	}
	return &rdcpb.SetConfigResponse{Status: s.changeStatus(ctx, request.GetGroupId(), err)}, nil
}

func (s *service) GetConfig(_ context.Context, request *rdcpb.GetConfigRequest) (*rdcpb.GetConfigResponse, error) {
	id := group.ID(request.GetGroupId())
	if _, _, err := s.Groups.GPUGroup(id); err != nil {
		return &rdcpb.GetConfigResponse{Status: s.status(err)}, nil
	}
	watts, err := s.Control.Get(id)
	if err != nil {
		return &rdcpb.GetConfigResponse{Status: s.status(err)}, nil
	}
	return &rdcpb.GetConfigResponse{Settings: []*rdcpb.RdcConfigSetting{{Type: rdcpb.RdcConfigType_RDC_CFG_POWER_LIMIT, TargetValue: watts}}}, nil
}

func (s *service) ClearConfig(ctx context.Context, request *rdcpb.ClearConfigRequest) (*rdcpb.ClearConfigResponse, error) {
	devices, err := s.groupDevices(request.GetGroupId())
	if err == nil {
		err = s.Control.Clear(ctx, callerOf(ctx).Name, group.ID(request.GetGroupId()), devices)
	}
	return &rdcpb.ClearConfigResponse{Status: s.changeStatus(ctx, request.GetGroupId(), err)}, nil
}

// changeStatus logs every refusal, since a reply has no room for the cause.
func (s *service) changeStatus(ctx context.Context, groupID uint32, err error) uint32 {
	if err == nil {
		return statusOK
	}
	s.Log.Warn("refused to change a GPU", zap.String("by", callerOf(ctx).Name), zap.Uint32("group", groupID), zap.Error(err))
	switch {
	case errors.Is(err, state.ErrWrite):
		return statusFileError
	case errors.Is(err, source.ErrOutOfRange):
		return statusBadParameter
	case errors.Is(err, fs.ErrPermission):
		return statusPermissionError
	default:
		return s.status(err)
	}
}
