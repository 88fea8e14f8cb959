package stock

import (
	"context"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

func (s *service) GetTopology(context.Context, *rdc.GetTopologyRequest) (*rdc.GetTopologyResponse, error) {
	return &rdc.GetTopologyResponse{Status: statusNotSupported}, nil
}

func (s *service) GetLinkStatus(context.Context, *rdc.Empty) (*rdc.GetLinkStatusResponse, error) {
	return &rdc.GetLinkStatusResponse{Status: statusNotSupported}, nil
}
