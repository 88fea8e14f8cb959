package grpcserver

import (
	"cmp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func (s *service) StreamValues(request *rdcdv1.StreamValuesRequest, stream grpc.ServerStreamingServer[rdcdv1.StreamValuesResponse]) error {
	ctx := stream.Context()
	spec, err := s.spec(ctx, request, request.GetInterval())
	if err != nil {
		return err
	}
	subscription, err := s.engine.Subscribe(spec)
	if err != nil {
		return err
	}
	defer subscription.Close()
	var readings []telemetry.Reading
	for ctx.Err() == nil {
		var dropped uint64
		if readings, dropped, err = subscription.Next(ctx, readings[:0], maxReadings); err != nil {
			return err
		}
		for rest := readings; len(rest) > 0; dropped = 0 {
			reply := &rdcdv1.StreamValuesResponse{Dropped: dropped, Simulated: s.simulated}
			reply.Readings, rest = takePage(rest, maxReadings)
			if err := stream.Send(reply); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (s *service) StreamSnapshots(request *rdcdv1.StreamSnapshotsRequest, stream grpc.ServerStreamingServer[rdcdv1.StreamSnapshotsResponse]) error {
	ctx := stream.Context()
	spec, err := s.spec(ctx, request, request.GetInterval())
	if err != nil {
		return err
	}
	watch, err := s.engine.Watch(spec)
	if err != nil {
		return err
	}
	defer watch.Close()
	if err := awaitFirst(ctx, watch, request.GetWait()); err != nil {
		return err
	}
	tick := time.NewTicker(cmp.Or(spec.Interval, telemetry.DefaultInterval))
	defer tick.Stop()
	var readings []telemetry.Reading
	for {
		readings = watch.Latest(readings[:0])
		if err := s.sendSnapshot(stream, readings); err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *service) sendSnapshot(stream grpc.ServerStreamingServer[rdcdv1.StreamSnapshotsResponse], readings []telemetry.Reading) error {
	now := timestamppb.Now()
	for {
		reply := &rdcdv1.StreamSnapshotsResponse{Time: now, Simulated: s.simulated}
		reply.Readings, readings = takePage(readings, maxReadings)
		reply.Continued = len(readings) > 0
		if err := stream.Send(reply); err != nil || len(readings) == 0 {
			return err
		}
	}
}
