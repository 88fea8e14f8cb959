package stock

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

func (s *service) SetPolicy(_ context.Context, request *rdc.SetPolicyRequest) (*rdc.SetPolicyResponse, error) {
	return &rdc.SetPolicyResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) GetPolicy(_ context.Context, request *rdc.GetPolicyRequest) (*rdc.GetPolicyResponse, error) {
	return &rdc.GetPolicyResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) DeletePolicy(_ context.Context, request *rdc.DeletePolicyRequest) (*rdc.DeletePolicyResponse, error) {
	return &rdc.DeletePolicyResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) UnRegisterPolicy(_ context.Context, request *rdc.UnRegisterPolicyRequest) (*rdc.UnRegisterPolicyResponse, error) {
	return &rdc.UnRegisterPolicyResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

// RegisterPolicy fails in gRPC: a client takes any message for a violation.
func (s *service) RegisterPolicy(request *rdc.RegisterPolicyRequest, _ rdc.RdcAPI_RegisterPolicyServer) error {
	if s.unsupportedFor(request.GetGroupId()) == statusNotFound {
		return status.Errorf(codes.NotFound, "no GPU group %d", request.GetGroupId())
	}
	return status.Error(codes.Unimplemented, "this daemon has no policies")
}
