package rdc

import (
	"context"
	"math"
	"time"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// jobSampleWait bounds the wait for the first sample of a job that has just begun.
const jobSampleWait = time.Second

// period converts an update_freq, which is in microseconds, within the engine's limits.
func period(microseconds uint64) time.Duration {
	return max(time.Duration(min(microseconds, uint64(telemetry.MaxInterval.Microseconds())))*time.Microsecond, telemetry.MinInterval)
}

func (s *service) WatchFields(ctx context.Context, request *rdcpb.WatchFieldsRequest) (*rdcpb.WatchFieldsResponse, error) {
	schedule := group.Schedule{Interval: period(request.GetUpdateFreq()), KeepCount: int(request.GetMaxKeepSamples())}
	if seconds := request.GetMaxKeepAge(); seconds > 0 { // and so not NaN
		schedule.KeepAge = time.Duration(min(seconds, telemetry.MaxKeepAge.Seconds()) * float64(time.Second))
	}
	err := s.Groups.Watch(callerOf(ctx).Connection, callerOf(ctx).Owner, group.ID(request.GetGroupId()), group.ID(request.GetFieldGroupId()), schedule)
	return &rdcpb.WatchFieldsResponse{Status: s.status(err)}, nil
}

func (s *service) UnWatchFields(_ context.Context, request *rdcpb.UnWatchFieldsRequest) (*rdcpb.UnWatchFieldsResponse, error) {
	err := s.Groups.Unwatch(group.ID(request.GetGroupId()), group.ID(request.GetFieldGroupId()))
	return &rdcpb.UnWatchFieldsResponse{Status: s.status(err)}, nil
}

// UpdateAllFields has nothing to start: the engine reads each field when it is due.
func (s *service) UpdateAllFields(ctx context.Context, request *rdcpb.UpdateAllFieldsRequest) (*rdcpb.UpdateAllFieldsResponse, error) {
	if request.GetWaitForUpdate() == 1 {
		s.Groups.WaitForSamples(ctx)
	}
	return &rdcpb.UpdateAllFieldsResponse{}, nil
}

func (s *service) pair(index, fieldID uint32) (source.Pair, error) {
	d, deviceErr := s.device(index)
	pair, err := group.Pair(d.Key, field.ID(fieldID))
	if err == nil && deviceErr != nil {
		err = group.ErrNoSample
	}
	return pair, err
}

func (s *service) latest(ctx context.Context, index, fieldID uint32) (group.Sample, error) {
	pair, err := s.pair(index, fieldID)
	if err != nil {
		return group.Sample{}, err
	}
	sample, err := s.Groups.Latest(ctx, callerOf(ctx).Connection, pair)
	if !s.Jobs.Samples(pair) {
		return sample, err
	}
	ctx, cancel := context.WithTimeout(ctx, jobSampleWait)
	defer cancel()
	readings, err := s.Engine.Get(ctx, []device.Key{pair.Device}, []field.ID{pair.Field})
	if err != nil || !readings[0].Value.Present() {
		return group.Sample{}, group.ErrNoSample
	}
	return group.Sample{Time: readings[0].Time.UnixMilli(), Value: readings[0].Value}, nil
}

func (s *service) GetLatestFieldValue(ctx context.Context, request *rdcpb.GetLatestFieldValueRequest) (*rdcpb.GetLatestFieldValueResponse, error) {
	sample, err := s.latest(ctx, request.GetGpuIndex(), request.GetFieldId())
	if err != nil {
		return &rdcpb.GetLatestFieldValueResponse{Status: s.status(err)}, nil
	}
	reply := &rdcpb.GetLatestFieldValueResponse{FieldId: request.GetFieldId(), Ts: uint64(sample.Time)}
	switch kind, bits, text := sample.Value.Parts(); kind {
	case source.KindFloat:
		reply.Type = rdcpb.GetLatestFieldValueResponse_DOUBLE
		reply.Value = &rdcpb.GetLatestFieldValueResponse_Dbl{Dbl: math.Float64frombits(bits)}
	case source.KindText:
		reply.Type = rdcpb.GetLatestFieldValueResponse_STRING
		reply.Value = &rdcpb.GetLatestFieldValueResponse_Str{Str: truncate(text, maxString)}
	default:
		reply.Value = &rdcpb.GetLatestFieldValueResponse_LInt{LInt: bits}
	}
	return reply, nil
}

func (s *service) GetFieldSince(ctx context.Context, request *rdcpb.GetFieldSinceRequest) (*rdcpb.GetFieldSinceResponse, error) {
	pair, err := s.pair(request.GetGpuIndex(), request.GetFieldId())
	if err != nil {
		return &rdcpb.GetFieldSinceResponse{Status: s.status(err)}, nil
	}
	sample, next, err := s.Groups.Since(ctx, callerOf(ctx).Connection, pair, int64(min(request.GetSinceTimeStamp(), math.MaxInt64)))
	if err != nil {
		return &rdcpb.GetFieldSinceResponse{Status: s.status(err)}, nil
	}
	reply := &rdcpb.GetFieldSinceResponse{FieldId: request.GetFieldId(), Ts: uint64(sample.Time), NextSinceTimeStamp: uint64(next)}
	switch kind, bits, text := sample.Value.Parts(); kind {
	case source.KindFloat:
		reply.Type = rdcpb.GetFieldSinceResponse_DOUBLE
		reply.Value = &rdcpb.GetFieldSinceResponse_Dbl{Dbl: math.Float64frombits(bits)}
	case source.KindText:
		reply.Type = rdcpb.GetFieldSinceResponse_STRING
		reply.Value = &rdcpb.GetFieldSinceResponse_Str{Str: truncate(text, maxString)}
	default:
		reply.Value = &rdcpb.GetFieldSinceResponse_LInt{LInt: bits}
	}
	return reply, nil
}
