package grpcserver

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/telemetry"
)

type eventService struct {
	rdcdv1.UnimplementedEventServiceServer
	node *service
}

func (s *eventService) ListEvents(ctx context.Context, request *rdcdv1.ListEventsRequest) (*rdcdv1.ListEventsResponse, error) {
	gpus, err := s.checkRequest(ctx, request.GetDevices(), request.GetAfterSequence())
	if err != nil {
		return nil, err
	}
	return s.eventsAfter(request.GetAfterSequence(), gpus), nil
}

// StreamEvents reads the engine's log at the client's pace, so it needs no queue.
func (s *eventService) StreamEvents(request *rdcdv1.StreamEventsRequest, stream grpc.ServerStreamingServer[rdcdv1.StreamEventsResponse]) error {
	ctx := stream.Context()
	last := request.GetAfterSequence()
	gpus, err := s.checkRequest(ctx, request.GetDevices(), last)
	for first := true; err == nil; first = false {
		if err := awaitStreamRoom(ctx); err != nil {
			return err
		}
		batch := s.eventsAfter(last, gpus)
		last = batch.GetLastSequence()
		if first || len(batch.GetEvents()) > 0 || batch.GetMissed() > 0 {
			err = stream.Send(&rdcdv1.StreamEventsResponse{Events: batch.GetEvents(), Missed: batch.GetMissed(), LastSequence: last, Simulated: s.node.simulated})
		}
		if err == nil {
			err = s.node.engine.AwaitEvent(ctx, last)
		}
	}
	return err
}

// checkRequest returns the GPUs that a request names, or nil if it asks for all.
func (s *eventService) checkRequest(ctx context.Context, names []string, after uint64) (map[device.Address]bool, error) {
	if last := s.node.engine.LastEvent(); after > last {
		return nil, invalid("after_sequence is %d, but the last event is %d; the daemon may have restarted, so start from 0", after, last)
	}
	slots, err := s.node.selectDevices(ctx, names)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	gpus := map[device.Address]bool{}
	for _, slot := range slots {
		gpus[slot.PCI] = true
	}
	return gpus, nil
}

func (s *eventService) eventsAfter(sequence uint64, gpus map[device.Address]bool) *rdcdv1.ListEventsResponse {
	reply := &rdcdv1.ListEventsResponse{LastSequence: sequence, Simulated: s.node.simulated}
	events := s.node.engine.Events(sequence)
	if len(events) == 0 {
		return reply
	}
	reply.Missed = events[0].Sequence - sequence - 1
	reply.LastSequence = events[len(events)-1].Sequence
	listed := map[device.Key]*device.Slot{}
	for _, slot := range s.node.engine.Devices() {
		listed[slot.Key] = &slot
	}
	for _, event := range events {
		if gpus == nil || gpus[event.Device.PCI] && !event.NodeWide {
			reply.Events = append(reply.Events, eventMessage(event, listed[event.Device]))
		}
	}
	return reply
}

// eventMessage takes a nil slot for a device that is not listed.
func eventMessage(event telemetry.Event, slot *device.Slot) *rdcdv1.Event {
	id := &rdcdv1.DeviceId{Pci: event.Device.PCI.String()}
	if event.NodeWide && event.Device.PCI == (device.Address{}) {
		id.Pci = ""
	} else if slot != nil {
		id = deviceID(slot)
	}
	return &rdcdv1.Event{
		Sequence: event.Sequence, Time: timestamppb.New(event.Time), Device: id, Kind: string(event.Kind), Code: event.Code,
		Message: event.Message, Count: event.Count, Source: event.Source, Past: event.Past, HiveWide: event.HiveWide,
		Impact: string(event.Impact), Remedy: string(event.Remedy), Recovered: event.Recovered, NodeWide: event.NodeWide,
	}
}
