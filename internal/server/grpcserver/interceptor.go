package grpcserver

import (
	"context"
	"errors"
	"path"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// openMethods are for whoever can connect. Every other method, including any
// that is added and forgotten here, needs an operator.
var openMethods = map[string]bool{
	rdcdv1.TelemetryService_GetStatus_FullMethodName:       true,
	rdcdv1.TelemetryService_ListDevices_FullMethodName:     true,
	rdcdv1.TelemetryService_ListWorkloads_FullMethodName:   true,
	rdcdv1.TelemetryService_ListFields_FullMethodName:      true,
	rdcdv1.TelemetryService_GetValues_FullMethodName:       true,
	rdcdv1.TelemetryService_Watch_FullMethodName:           true,
	rdcdv1.TelemetryService_Unwatch_FullMethodName:         true,
	rdcdv1.TelemetryService_ListWatches_FullMethodName:     true,
	rdcdv1.TelemetryService_GetHistory_FullMethodName:      true,
	rdcdv1.TelemetryService_StreamValues_FullMethodName:    true,
	rdcdv1.TelemetryService_StreamSnapshots_FullMethodName: true,

	rdcdv1.TopologyService_GetTopology_FullMethodName: true,
	rdcdv1.NicService_ListNics_FullMethodName:         true,

	rdcdv1.EventService_ListEvents_FullMethodName:   true,
	rdcdv1.EventService_StreamEvents_FullMethodName: true,

	rdcdv1.HealthService_GetHealth_FullMethodName:     true,
	rdcdv1.HealthService_ListIncidents_FullMethodName: true,

	rdcdv1.DiagService_ListTestResults_FullMethodName: true,

	// The job tracker lets a user change only their own jobs.
	rdcdv1.JobService_GetJob_FullMethodName:    true,
	rdcdv1.JobService_ListJobs_FullMethodName:  true,
	rdcdv1.JobService_StartJob_FullMethodName:  true,
	rdcdv1.JobService_RenewJob_FullMethodName:  true,
	rdcdv1.JobService_StopJob_FullMethodName:   true,
	rdcdv1.JobService_RemoveJob_FullMethodName: true,

	healthv1.Health_Check_FullMethodName: true,
	healthv1.Health_List_FullMethodName:  true,
	healthv1.Health_Watch_FullMethodName: true,

	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName: true,
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo":  true,
}

var statusCodes = []struct {
	cause error
	code  codes.Code
}{
	{telemetry.ErrInvalid, codes.InvalidArgument},
	{telemetry.ErrNotFound, codes.NotFound},
	{telemetry.ErrLimit, codes.ResourceExhausted},
	{telemetry.ErrPauseFile, codes.FailedPrecondition},
	{telemetry.ErrPaused, codes.FailedPrecondition},
	{telemetry.ErrStopped, codes.Unavailable},
	{job.ErrRunning, codes.AlreadyExists},
	{job.ErrEnded, codes.FailedPrecondition},
	{job.ErrNotYours, codes.PermissionDenied},
	{state.ErrWrite, codes.Aborted},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{context.Canceled, codes.Canceled},
}

// interceptor authorizes every call, keeps it within its caller's limits,
// recovers from its panics and maps its errors to status codes.
type interceptor struct {
	stopping  context.Context
	engine    *telemetry.Engine
	extension *Extension // may be nil
	log       *zap.Logger
}

func (i interceptor) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	t := ticketOf(ctx)
	defer t.endTurn()
	// The other methods take no turn: they are an operator's, or wait far more than they compute.
	await := t.awaitRoom
	if openMethods[info.FullMethod] {
		await = t.awaitTurn
	}
	err = i.call(ctx, info.FullMethod, func(ctx context.Context) error {
		if err := t.holdRequest(ctx, request); err != nil {
			return err
		}
		if err := await(ctx); err != nil {
			return err
		}
		message, err := handle(ctx, request)
		if err == nil {
			reply, err = t.encode(message)
		}
		return err
	})
	return reply, err
}

func (i interceptor) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(i.stopping, cancel)()
	return i.call(ctx, info.FullMethod, func(ctx context.Context) error {
		err := handle(server, limitedStream{ServerStream: stream, ctx: ctx, ticket: ticketOf(ctx), oneRequest: !info.IsClientStream})
		if err != nil && i.stopping.Err() != nil {
			return telemetry.ErrStopped
		}
		return err
	})
}

// call runs a method if its caller may, and gives its error a status code.
func (i interceptor) call(ctx context.Context, method string, run func(context.Context) error) (err error) {
	who := callerOf(ctx)
	switch isExtension := i.extension != nil && i.extension.Serves(method); {
	case isExtension && !i.extension.Open && !who.Caller.Operator:
		return status.Errorf(codes.PermissionDenied,
			"%s needs an operator: give the daemon certificates (`rdcd certs`), or start it with -u", path.Base(method))
	case isExtension:
		if err := i.engine.WaitReady(ctx); err != nil {
			return withCode(err)
		}
		ctx = i.extension.WithCaller(ctx, who.Name, who.Caller, who.conn.open.Done())
	case !openMethods[method] && !who.Caller.Operator:
		return status.Errorf(codes.PermissionDenied,
			"%s needs an operator: root or the daemon's user on its Unix socket, or a client certificate", path.Base(method))
	}
	defer func() {
		if cause := recover(); cause != nil {
			i.log.Error("a gRPC method panicked", zap.String("method", method), zap.Any("cause", cause), zap.StackSkip("stack", 1))
			err = status.Error(codes.Internal, "the daemon failed in this call; its log has the cause")
		}
	}()
	return withCode(run(ctx))
}

func withCode(err error) error {
	if _, hasCode := status.FromError(err); hasCode {
		return err
	}
	for _, known := range statusCodes {
		if errors.Is(err, known.cause) {
			return status.Error(known.code, err.Error())
		}
	}
	return status.Error(codes.Internal, err.Error())
}
