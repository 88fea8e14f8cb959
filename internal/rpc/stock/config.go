package stock

import (
	"context"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

func (s *service) SetConfig(_ context.Context, request *rdc.SetConfigRequest) (*rdc.SetConfigResponse, error) {
	return &rdc.SetConfigResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) GetConfig(_ context.Context, request *rdc.GetConfigRequest) (*rdc.GetConfigResponse, error) {
	return &rdc.GetConfigResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) ClearConfig(_ context.Context, request *rdc.ClearConfigRequest) (*rdc.ClearConfigResponse, error) {
	return &rdc.ClearConfigResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}
