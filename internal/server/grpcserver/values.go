package grpcserver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const defaultKeepAge = 5 * time.Minute

var readingBuffers = sync.Pool{New: func() any { return new([]telemetry.Reading) }}

func (s *service) GetValues(ctx context.Context, request *rdcdv1.GetValuesRequest) (*rdcdv1.GetValuesResponse, error) {
	start, err := parseToken(request.GetPageToken())
	if err != nil {
		return nil, err
	}
	var reply *rdcdv1.GetValuesResponse
	read := func(ctx context.Context, watch *telemetry.Watch) (err error) {
		if err = awaitFirst(ctx, watch, request.GetWait()); err == nil {
			reply, err = s.valuesPage(watch, request, start)
		}
		return err
	}
	if request.GetWatchId() == "" {
		spec, err := s.pageSpec(ctx, request, start)
		if err == nil {
			err = watchFor(ctx, spec, s.engine.Watch, read)
		}
		return reply, err
	}
	watch, err := s.renew(request.GetWatchId(), request)
	if err != nil {
		return nil, err
	}
	err = read(ctx, watch)
	// A watch that ended during the wait has no readings, which must not pass for success.
	if _, err := s.engine.Renew(request.GetWatchId()); err != nil {
		return nil, err
	}
	return reply, err
}

func (s *service) valuesPage(watch *telemetry.Watch, request *rdcdv1.GetValuesRequest, start *cursor) (*rdcdv1.GetValuesResponse, error) {
	buffer, _ := readingBuffers.Get().(*[]telemetry.Reading)
	defer readingBuffers.Put(buffer)
	*buffer = watch.Latest((*buffer)[:0])
	readings, err := from(*buffer, start, pairOf)
	if err != nil {
		return nil, err
	}
	page, rest := takePage(readings, pageSize(request.GetPageSize()))
	reply := &rdcdv1.GetValuesResponse{Readings: page, Simulated: s.simulated}
	if len(rest) > 0 {
		reply.NextPageToken = token(pairOf(rest[0]), time.Time{})
	}
	return reply, nil
}

// pageSpec describes a watch of no more devices than the page needs, and one pair beyond it.
func (s *service) pageSpec(ctx context.Context, request *rdcdv1.GetValuesRequest, start *cursor) (spec telemetry.Spec, err error) {
	spec = callersSpec(ctx)
	spec.Passive = true
	if spec.Fields, err = selectFields(request.GetFields()); err != nil {
		return spec, err
	}
	slots, err := s.selectDevices(ctx, request.GetDevices())
	if err != nil {
		return spec, err
	}
	pairs := pageSize(request.GetPageSize()) + 1
	if start != nil {
		first := slices.IndexFunc(slots, func(slot device.Slot) bool { return slot.Key == start.Pair.Device })
		if first < 0 {
			return spec, errPageGone
		}
		slots = slots[first:]
		pairs += slices.Index(spec.Fields, start.Pair.Field)
	}
	devices := (pairs + len(spec.Fields) - 1) / len(spec.Fields)
	spec.Devices = keysOf(slots[:min(len(slots), devices)])
	return spec, nil
}

func (s *service) renew(id string, request selection) (*telemetry.Watch, error) {
	if len(request.GetDevices())+len(request.GetFields()) > 0 {
		return nil, invalid("give either a watch id, or devices and fields")
	}
	return s.engine.Renew(id)
}

// awaitFirst waits for a watch's first samples. A timeout is not an error.
func awaitFirst(ctx context.Context, watch *telemetry.Watch, wait *durationpb.Duration) error {
	waiting, cancel, err := waitFor(ctx, wait)
	if err != nil {
		return err
	}
	defer cancel()
	if !watch.Pending() {
		return nil
	}
	return outOfTurn(ctx, func() error {
		if err := watch.Wait(waiting); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return nil
	})
}

func (s *service) Watch(ctx context.Context, request *rdcdv1.WatchRequest) (*rdcdv1.WatchResponse, error) {
	spec, err := s.spec(ctx, request, request.GetInterval())
	if err != nil {
		return nil, err
	}
	spec.KeepCount = int(request.GetKeepSamples())
	if spec.KeepAge, err = positive("keep age", request.GetKeepAge(), defaultKeepAge); err != nil {
		return nil, err
	}
	lease, err := positive("lease", request.GetLease(), telemetry.DefaultLease)
	if err != nil {
		return nil, err
	}
	id, err := s.engine.Lease(spec, lease)
	if err != nil {
		return nil, err
	}
	return &rdcdv1.WatchResponse{WatchId: id, Lease: durationpb.New(lease)}, nil
}

func (s *service) Unwatch(_ context.Context, request *rdcdv1.UnwatchRequest) (*rdcdv1.UnwatchResponse, error) {
	if request.GetWatchId() == "" {
		return nil, invalid("give the id that Watch returned")
	}
	return &rdcdv1.UnwatchResponse{}, s.engine.Release(request.GetWatchId())
}
