package grpcserver

import (
	"cmp"
	"context"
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
	return watchFor(ctx, spec, s.engine.Subscribe, func(ctx context.Context, subscription *telemetry.Subscription) error {
		for ctx.Err() == nil {
			replies, err := s.nextValues(ctx, subscription)
			if err != nil {
				return err
			}
			for i, reply := range replies {
				replies[i] = nil // Send may block for long, and then holds only the encoded reply
				if err := stream.Send(reply); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	})
}

// nextValues waits for readings. They fill one reply, unless their texts are long.
func (s *service) nextValues(ctx context.Context, subscription *telemetry.Subscription) (replies []*rdcdv1.StreamValuesResponse, _ error) {
	if err := subscription.Await(ctx); err != nil {
		return nil, err
	}
	if err := awaitStreamRoom(ctx); err != nil {
		return nil, err
	}
	buffer, _ := readingBuffers.Get().(*[]telemetry.Reading)
	defer readingBuffers.Put(buffer)
	readings, dropped, err := subscription.Next(ctx, (*buffer)[:0], maxReadings)
	*buffer = readings
	for ; len(readings) > 0; dropped = 0 {
		reply := &rdcdv1.StreamValuesResponse{Dropped: dropped, Simulated: s.simulated}
		reply.Readings, readings = takePage(readings, maxReadings)
		replies = append(replies, reply)
	}
	return replies, err
}

func (s *service) StreamSnapshots(request *rdcdv1.StreamSnapshotsRequest, stream grpc.ServerStreamingServer[rdcdv1.StreamSnapshotsResponse]) error {
	ctx := stream.Context()
	spec, err := s.spec(ctx, request, request.GetInterval())
	if err != nil {
		return err
	}
	spec.Snapshots = true
	return watchFor(ctx, spec, s.engine.Watch, func(ctx context.Context, watch *telemetry.Watch) error {
		if err := awaitFirst(ctx, watch, request.GetWait()); err != nil {
			return err
		}
		tick := time.NewTicker(cmp.Or(spec.Interval, telemetry.DefaultInterval))
		defer tick.Stop()
		var readings []telemetry.Reading
		for {
			readings = watch.Latest(readings[:0])
			if ctx.Err() != nil {
				return ctx.Err() // the watch may have been ended, and would give an empty snapshot
			}
			if err := s.sendSnapshot(stream, readings); err != nil {
				return err
			}
			select {
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	})
}

func (s *service) sendSnapshot(stream grpc.ServerStreamingServer[rdcdv1.StreamSnapshotsResponse], readings []telemetry.Reading) error {
	now := timestamppb.Now()
	for {
		if err := awaitStreamRoom(stream.Context()); err != nil {
			return err
		}
		reply := &rdcdv1.StreamSnapshotsResponse{Time: now, Simulated: s.simulated}
		reply.Readings, readings = takePage(readings, maxReadings)
		reply.Continued = len(readings) > 0
		if err := stream.Send(reply); err != nil || len(readings) == 0 {
			return err
		}
	}
}
