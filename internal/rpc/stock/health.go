package stock

import (
	"context"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

func (s *service) SetHealth(_ context.Context, request *rdc.SetHealthRequest) (*rdc.SetHealthResponse, error) {
	return &rdc.SetHealthResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) GetHealth(_ context.Context, request *rdc.GetHealthRequest) (*rdc.GetHealthResponse, error) {
	return &rdc.GetHealthResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) CheckHealth(_ context.Context, request *rdc.CheckHealthRequest) (*rdc.CheckHealthResponse, error) {
	return &rdc.CheckHealthResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) ClearHealth(_ context.Context, request *rdc.ClearHealthRequest) (*rdc.ClearHealthResponse, error) {
	return &rdc.ClearHealthResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}
