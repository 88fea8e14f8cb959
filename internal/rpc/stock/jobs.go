package stock

import (
	"context"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

func (s *service) StartJobStats(_ context.Context, request *rdc.StartJobStatsRequest) (*rdc.StartJobStatsResponse, error) {
	return &rdc.StartJobStatsResponse{Status: s.unsupportedFor(request.GetGroupId())}, nil
}

func (s *service) GetJobStats(context.Context, *rdc.GetJobStatsRequest) (*rdc.GetJobStatsResponse, error) {
	return &rdc.GetJobStatsResponse{Status: statusNotSupported}, nil
}

func (s *service) StopJobStats(context.Context, *rdc.StopJobStatsRequest) (*rdc.StopJobStatsResponse, error) {
	return &rdc.StopJobStatsResponse{Status: statusNotSupported}, nil
}

func (s *service) RemoveJob(context.Context, *rdc.RemoveJobRequest) (*rdc.RemoveJobResponse, error) {
	return &rdc.RemoveJobResponse{Status: statusNotSupported}, nil
}

func (s *service) RemoveAllJob(context.Context, *rdc.Empty) (*rdc.RemoveAllJobResponse, error) {
	return &rdc.RemoveAllJobResponse{Status: statusNotSupported}, nil
}
