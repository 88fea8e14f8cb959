package grpcserver

import (
	"context"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func (s *service) GetHistory(ctx context.Context, request *rdcdv1.GetHistoryRequest) (*rdcdv1.GetHistoryResponse, error) {
	if request.GetSince() != nil && !request.GetSince().IsValid() {
		return nil, invalid("since is not a time from year 1 to 9999")
	}
	start, err := parseToken(request.GetPageToken())
	if err != nil {
		return nil, err
	}
	pairs, err := s.historyPairs(ctx, request)
	if err != nil {
		return nil, err
	}
	if pairs, err = from(pairs, start, func(p source.Pair) source.Pair { return p }); err != nil {
		return nil, err
	}
	// One reading beyond the page is where the next page starts.
	limit := pageSize(request.GetPageSize())
	var readings []telemetry.Reading
	for i := 0; i < len(pairs) && len(readings) <= limit; i++ {
		since := request.GetSince().AsTime()
		if i == 0 && start != nil {
			since = time.UnixMilli(start.UnixMilli)
		}
		kept, _, err := s.engine.History(pairs[i], since, limit+1-len(readings))
		if err != nil {
			return nil, err
		}
		readings = append(readings, kept...)
	}
	page, rest := takePage(readings, limit)
	reply := &rdcdv1.GetHistoryResponse{Readings: page, Simulated: s.simulated}
	if len(rest) > 0 {
		reply.NextPageToken = token(pairOf(rest[0]), rest[0].Time)
	}
	return reply, nil
}

func (s *service) historyPairs(ctx context.Context, request *rdcdv1.GetHistoryRequest) ([]source.Pair, error) {
	var pairs []source.Pair
	if request.GetWatchId() != "" {
		watch, err := s.renew(request.GetWatchId(), request)
		if err != nil {
			return nil, err
		}
		for _, r := range watch.Latest(nil) {
			pairs = append(pairs, pairOf(r))
		}
		return pairs, nil
	}
	fields, err := selectFields(request.GetFields())
	if err != nil {
		return nil, err
	}
	slots, err := s.selectDevices(ctx, request.GetDevices())
	for _, slot := range slots {
		for _, id := range fields {
			pairs = append(pairs, source.Pair{Device: slot.Key, Field: id})
		}
	}
	return pairs, err
}
