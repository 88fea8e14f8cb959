package grpcserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/job"
)

// devicesPerPage keeps a page of jobs well under a client's default 4 MiB.
const devicesPerPage = 256

// jobService is rdcd.v1.JobService.
type jobService struct {
	rdcdv1.UnimplementedJobServiceServer
	node    *service
	tracker *job.Tracker
}

// jobCaller identifies the caller, so that the tracker can refuse changes to another user's job.
func jobCaller(ctx context.Context) (job.Caller, error) {
	switch c := callerOf(ctx); {
	case c.Operator:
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
	for _, slot := range slots {
		r.Devices = append(r.Devices, slot.Key)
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

// ListJobs pages by start and id, so that jobs which come and go shift nothing.
func (s *jobService) ListJobs(_ context.Context, request *rdcdv1.ListJobsRequest) (*rdcdv1.ListJobsResponse, error) {
	jobs := s.tracker.List()
	if token := request.GetPageToken(); token != "" {
		nanoseconds, id, _ := strings.Cut(token, " ")
		start, err := strconv.ParseInt(nanoseconds, 10, 64)
		if err != nil {
			return nil, invalid("the page token is not one that ListJobs gave")
		}
		jobs = slices.DeleteFunc(jobs, func(j job.Job) bool { return cmp.Or(cmp.Compare(j.Start.UnixNano(), start), cmp.Compare(j.ID, id)) < 0 })
	}
	reply := new(rdcdv1.ListJobsResponse)
	free := devicesPerPage
	for i := range jobs {
		if free <= 0 {
			reply.NextPageToken = fmt.Sprint(jobs[i].Start.UnixNano(), " ", jobs[i].ID)
			break
		}
		reply.Jobs = append(reply.Jobs, s.message(&jobs[i]))
		free -= len(jobs[i].Devices)
	}
	return reply, nil
}
