package grpcserver

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/job"
)

// jobService is rdcd.v1.JobService.
type jobService struct {
	rdcdv1.UnimplementedJobServiceServer
	node    *service
	tracker *job.Tracker
}

// jobCaller identifies the caller, so that the tracker can refuse changes to another user's job.
func jobCaller(ctx context.Context) (job.Caller, error) {
	switch c := callerOf(ctx); {
	case c.Caller.Operator:
		return job.Caller{}, nil
	case c.OnSocket:
		return job.Caller{User: &c.UID}, nil
	default:
		return job.Caller{}, status.Error(codes.PermissionDenied, "changing a job needs the daemon's Unix socket, or a client certificate")
	}
}

func (s *jobService) StartJob(ctx context.Context, request *rdcdv1.StartJobRequest) (*rdcdv1.StartJobResponse, error) {
	who, err := jobCaller(ctx)
	if err != nil {
		return nil, err
	}
	r := job.Request{ID: request.GetId()}
	if r.Lease, err = positive("lease", request.GetLease(), 0); err != nil {
		return nil, err
	}
	slots, err := s.node.selectDevices(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	r.Devices = keysOf(slots)
	if allocated := s.tracker.Allocation(request.GetWithin()); len(allocated) > 0 && len(request.GetDevices()) == 0 {
		r.Devices = allocated
	}
	if request.GetOwnProcesses() {
		r.Root = callerOf(ctx).PID
	}
	started, err := s.tracker.Start(ctx, who, r)
	if err != nil {
		return nil, err
	}
	return &rdcdv1.StartJobResponse{Job: s.message(&started)}, nil
}

func (s *jobService) RenewJob(ctx context.Context, request *rdcdv1.RenewJobRequest) (*rdcdv1.RenewJobResponse, error) {
	who, err := jobCaller(ctx)
	if err != nil {
		return nil, err
	}
	return &rdcdv1.RenewJobResponse{}, s.tracker.Renew(who, request.GetId())
}

func (s *jobService) StopJob(ctx context.Context, request *rdcdv1.StopJobRequest) (*rdcdv1.StopJobResponse, error) {
	who, err := jobCaller(ctx)
	if err != nil {
		return nil, err
	}
	ended, err := s.tracker.Stop(ctx, who, request.GetId())
	if err != nil {
		return nil, err
	}
	return &rdcdv1.StopJobResponse{Job: s.message(&ended)}, nil
}

func (s *jobService) RemoveJob(ctx context.Context, request *rdcdv1.RemoveJobRequest) (*rdcdv1.RemoveJobResponse, error) {
	who, err := jobCaller(ctx)
	if err != nil {
		return nil, err
	}
	return &rdcdv1.RemoveJobResponse{}, s.tracker.Remove(who, request.GetId())
}

func (s *jobService) GetJob(_ context.Context, request *rdcdv1.GetJobRequest) (*rdcdv1.GetJobResponse, error) {
	report, err := s.tracker.Get(request.GetId())
	if err != nil {
		return nil, err
	}
	return &rdcdv1.GetJobResponse{Job: s.message(&report)}, nil
}

func (s *jobService) SyncJob(ctx context.Context, request *rdcdv1.SyncJobRequest) (*rdcdv1.SyncJobResponse, error) {
	report, err := s.tracker.Sync(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	return &rdcdv1.SyncJobResponse{Job: s.message(&report)}, nil
}

func (s *jobService) ListJobs(_ context.Context, request *rdcdv1.ListJobsRequest) (*rdcdv1.ListJobsResponse, error) {
	filter := job.Filter{IDPrefix: request.GetIdPrefix(), User: request.GetUser(), State: request.GetState()}
	if request.GetSince() != nil {
		filter.Since = request.GetSince().AsTime()
	}
	if request.GetUntil() != nil {
		filter.Until = request.GetUntil().AsTime()
	}
	jobs, next, err := s.tracker.List(filter, request.GetPageToken())
	if err != nil {
		return nil, err
	}
	reply := &rdcdv1.ListJobsResponse{NextPageToken: next}
	for i := range jobs {
		reply.Jobs = append(reply.Jobs, s.summary(&jobs[i]))
	}
	return reply, nil
}
