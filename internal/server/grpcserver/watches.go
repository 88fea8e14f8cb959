package grpcserver

import (
	"context"
	"errors"
	"strconv"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const watchesPerPage = 128

var errWatchEnded = status.Error(codes.Aborted, "an operator ended this watch")

// watchFor opens a watch that lasts for one call, and passes it to use with a
// context that ends if an operator ends the watch.
func watchFor[W interface{ Close() }](ctx context.Context, spec telemetry.Spec, open func(telemetry.Spec) (W, error), use func(context.Context, W) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	spec.OnEnd = func() error {
		cancel(errWatchEnded)
		return nil
	}
	watch, err := open(spec)
	if err != nil {
		return err
	}
	defer watch.Close()
	err = use(ctx, watch)
	if errors.Is(context.Cause(ctx), errWatchEnded) {
		return errWatchEnded
	}
	return err
}

func (s *service) ListWatches(_ context.Context, request *rdcdv1.ListWatchesRequest) (*rdcdv1.ListWatchesResponse, error) {
	after, err := strconv.ParseUint(request.GetPageToken(), 10, 64)
	if err != nil && request.GetPageToken() != "" {
		return nil, invalid("the page token is not one that ListWatches gave")
	}
	reply := &rdcdv1.ListWatchesResponse{Simulated: s.simulated}
	watches := s.engine.Watches(after, watchesPerPage+1)
	if len(watches) > watchesPerPage {
		watches = watches[:watchesPerPage]
		reply.NextPageToken = strconv.FormatUint(watches[watchesPerPage-1].Number, 10)
	}
	for _, w := range watches {
		reply.Watches = append(reply.Watches, watchMessage(w))
	}
	return reply, nil
}

func watchMessage(w telemetry.WatchInfo) *rdcdv1.WatchInfo {
	m := &rdcdv1.WatchInfo{
		Number: w.Number, Caller: text(w.Owner.Name), Origin: w.Origin, Interval: durationpb.New(w.Interval),
		SamplesPerSecond: uint64(w.SamplesPerSecond), StartTime: timestamppb.New(w.Started),
	}
	for _, key := range w.Devices {
		m.Devices = append(m.Devices, key.String())
	}
	for _, id := range w.Fields {
		m.FieldIds = append(m.FieldIds, uint32(id))
	}
	if !w.Expires.IsZero() {
		m.ExpireTime = timestamppb.New(w.Expires)
	}
	return m
}

func (s *service) EndWatch(ctx context.Context, request *rdcdv1.EndWatchRequest) (*rdcdv1.EndWatchResponse, error) {
	if err := s.engine.EndWatch(request.GetNumber()); err != nil {
		return nil, err
	}
	s.log.Info("ended a watch", zap.String("by", callerOf(ctx).Name), zap.Uint64("watch", request.GetNumber()))
	return &rdcdv1.EndWatchResponse{}, nil
}
