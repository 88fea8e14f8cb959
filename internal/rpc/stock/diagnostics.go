package stock

import (
	"github.com/rdcd/rdcd/api/proto/rdc"
)

// A stream without a message would read as success, and one message suits the
// clients from before these calls were streams.

func (s *service) DiagnosticRun(request *rdc.DiagnosticRunRequest, stream rdc.RdcAPI_DiagnosticRunServer) error {
	return stream.Send(&rdc.DiagnosticRunResponse{Status: s.unsupportedFor(request.GetGroupId())})
}

func (s *service) DiagnosticTestCaseRun(request *rdc.DiagnosticTestCaseRunRequest, stream rdc.RdcAPI_DiagnosticTestCaseRunServer) error {
	return stream.Send(&rdc.DiagnosticTestCaseRunResponse{Status: s.unsupportedFor(request.GetGroupId())})
}
