package rdc

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/metadata"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/rdc/policy"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// SetPolicy refuses the reset action: it would end every job on the GPU.
func (s *service) SetPolicy(ctx context.Context, request *rdcpb.SetPolicyRequest) (*rdcpb.SetPolicyResponse, error) {
	id := group.ID(request.GetGroupId())
	condition := request.GetPolicy().GetCondition()
	_, err := s.Policies.Get(id)
	switch action := request.GetPolicy().GetAction(); {
	case err != nil:
	case action == rdcpb.Policy_ACTION_GPU_RESET:
		err = errors.ErrUnsupported
	case action != rdcpb.Policy_ACTION_NONE:
		err = telemetry.ErrInvalid
	default:
		err = s.Policies.SetThreshold(ctx, id, policy.Condition(condition.GetType()), condition.GetValue())
	}
	return &rdcpb.SetPolicyResponse{Status: s.status(err)}, nil
}

func (s *service) GetPolicy(_ context.Context, request *rdcpb.GetPolicyRequest) (*rdcpb.GetPolicyResponse, error) {
	settings, err := s.Policies.Get(group.ID(request.GetGroupId()))
	if err != nil || settings.Thresholds == nil {
		return &rdcpb.GetPolicyResponse{Status: statusNotFound}, nil
	}
	result := &rdcpb.PolicyResponse{Count: uint32(len(settings.Thresholds))}
	for _, c := range slices.Sorted(maps.Keys(settings.Thresholds)) {
		result.Policies = append(result.Policies, &rdcpb.Policy{Condition: conditionMessage(c, settings.Thresholds[c])})
	}
	return &rdcpb.GetPolicyResponse{Response: result}, nil
}

func conditionMessage(c policy.Condition, threshold int64) *rdcpb.PolicyCondition {
	return &rdcpb.PolicyCondition{Type: rdcpb.PolicyCondition_Type(c), Value: threshold}
}

func (s *service) DeletePolicy(_ context.Context, request *rdcpb.DeletePolicyRequest) (*rdcpb.DeletePolicyResponse, error) {
	err := s.Policies.DeleteThreshold(group.ID(request.GetGroupId()), policy.Condition(request.GetConditionType()))
	return &rdcpb.DeletePolicyResponse{Status: s.status(err)}, nil
}

func (s *service) UnRegisterPolicy(ctx context.Context, request *rdcpb.UnRegisterPolicyRequest) (*rdcpb.UnRegisterPolicyResponse, error) {
	id := group.ID(request.GetGroupId())
	if s.Policies.Unregister(id, callerOf(ctx).Connection) {
		return &rdcpb.UnRegisterPolicyResponse{}, nil
	}
	_, err := s.Policies.Get(id)
	return &rdcpb.UnRegisterPolicyResponse{Status: s.status(err)}, nil
}

// RegisterPolicy fails in gRPC: a client takes any message for a violation.
func (s *service) RegisterPolicy(request *rdcpb.RegisterPolicyRequest, stream rdcpb.RdcAPI_RegisterPolicyServer) error {
	ctx := stream.Context()
	// Without this header, newer clients wait 5 s to learn that they were let in.
	admitted := func() error { return stream.SendHeader(metadata.Pairs("rdc-policy-admission", "1")) }
	return s.Policies.Listen(ctx, group.ID(request.GetGroupId()), callerOf(ctx).Connection, admitted, func(n policy.Notice) error {
		return stream.Send(&rdcpb.RegisterPolicyResponse{
			Version: 1, GroupId: request.GetGroupId(), Condition: conditionMessage(n.Condition, n.Threshold), Value: uint64(n.Value),
		})
	})
}
