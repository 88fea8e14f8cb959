package grpcserver

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// service is rdcd.v1.TelemetryService.
type service struct {
	rdcdv1.UnimplementedTelemetryServiceServer
	engine    *telemetry.Engine
	diag      *diag.Runner // may be nil
	workloads func() []workload.Use
	findings  func() []source.Finding
	version   string
	simulated bool
	socket    string
	started   time.Time
	log       *zap.Logger
}

func (s *service) GetStatus(ctx context.Context, _ *rdcdv1.GetStatusRequest) (*rdcdv1.GetStatusResponse, error) {
	who := callerOf(ctx)
	reply := &rdcdv1.GetStatusResponse{
		Version: s.version, Simulated: s.simulated, StartTime: timestamppb.New(s.started),
		Pause: pauseMessage(s.engine.PauseState()), Operator: who.Caller.Operator, Findings: s.allFindings(),
	}
	if who.Local {
		reply.Socket = text(s.socket)
	}
	for _, source := range s.engine.Sources() {
		reply.Sources = append(reply.Sources, sourceMessage(source.Description))
	}
	return reply, nil
}

func (s *service) allFindings() []*rdcdv1.Finding {
	messages := findingMessages(s.engine.Findings())
	if s.findings != nil {
		messages = append(messages, findingMessages(s.findings())...)
	}
	return messages
}

func (s *service) ListDevices(ctx context.Context, request *rdcdv1.ListDevicesRequest) (*rdcdv1.ListDevicesResponse, error) {
	slots, err := s.selectDevices(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	reply := &rdcdv1.ListDevicesResponse{Simulated: s.simulated}
	for i := range slots {
		reply.Devices = append(reply.Devices, deviceMessage(&slots[i]))
	}
	return reply, nil
}

func (s *service) ListFields(_ context.Context, request *rdcdv1.ListFieldsRequest) (*rdcdv1.ListFieldsResponse, error) {
	fields := field.All()
	if len(request.GetFields()) > 0 {
		ids, err := selectFields(request.GetFields())
		if err != nil {
			return nil, err
		}
		fields = make([]*field.Field, len(ids))
		for i, id := range ids {
			fields[i], _ = field.ByID(id)
		}
	}
	reply := &rdcdv1.ListFieldsResponse{Simulated: s.simulated}
	sources := s.engine.Sources()
	for _, f := range fields {
		message := fieldMessage(f)
		for _, source := range sources {
			if slices.Contains(source.Fields, f.ID) {
				message.Sources = append(message.Sources, text(source.Name))
			}
		}
		reply.Fields = append(reply.Fields, message)
	}
	return reply, nil
}

func (s *service) Pause(ctx context.Context, request *rdcdv1.PauseRequest) (*rdcdv1.PauseResponse, error) {
	length, err := positive("duration", request.GetDuration(), 0)
	if err != nil {
		return nil, err
	}
	s.log.Info("asked to pause", zap.String("by", callerOf(ctx).Name), zap.Duration("for", length))
	err = s.engine.Pause(ctx, length)
	if err == nil && s.diag != nil {
		err = s.diag.AwaitIdle(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, status.Errorf(codes.Aborted, "the daemon is paused, but a GPU is not released yet: %v", err)
	}
	return &rdcdv1.PauseResponse{Pause: pauseMessage(s.engine.PauseState())}, nil
}

func (s *service) Resume(ctx context.Context, _ *rdcdv1.ResumeRequest) (*rdcdv1.ResumeResponse, error) {
	s.log.Info("asked to resume", zap.String("by", callerOf(ctx).Name))
	if err := s.engine.Resume(ctx); err != nil {
		return nil, err
	}
	return &rdcdv1.ResumeResponse{Pause: pauseMessage(s.engine.PauseState())}, nil
}

func (s *service) Discover(ctx context.Context, _ *rdcdv1.DiscoverRequest) (*rdcdv1.DiscoverResponse, error) {
	s.log.Info("asked to discover", zap.String("by", callerOf(ctx).Name))
	if err := s.engine.Discover(ctx); err != nil {
		return nil, err
	}
	return &rdcdv1.DiscoverResponse{Findings: s.allFindings()}, nil
}
