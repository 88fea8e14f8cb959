package rdc

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
)

type testCase = rdcpb.DiagnosticTestResult_DiagnosticTestCase

// maxGPUResults is the size of an RDC client's array of one test's results.
const maxGPUResults = 128

var checks = map[testCase]check{
	rdcpb.DiagnosticTestResult_COMPUTE_PROCESS: (*service).checkProcesses,
	rdcpb.DiagnosticTestResult_NODE_TOPOLOGY:   (*service).checkTopology,
	rdcpb.DiagnosticTestResult_GPU_PARAMETERS:  (*service).checkParameters,
}

// levels has each level's tests in RDC's order. Level 3 leaves out the long
// forms of 5 to 8, and runs those for longer: clients of 6.4 have room for nine.
var levels = map[uint32][]testCase{1: {0, 3, 4, 1, 2}, 2: {0, 3, 4, 1, 2, 5, 6, 7, 8}, 3: {0, 3, 4, 1, 2, 5, 6, 7, 8}}

func (s *service) DiagnosticRun(request *rdcpb.DiagnosticRunRequest, stream rdcpb.RdcAPI_DiagnosticRunServer) error {
	devices, status := s.devicesToTest(request.GetGroupId())
	tests := levels[request.GetLevel()]
	if request.GetConfig() != "" {
		tests = []testCase{rdcpb.DiagnosticTestResult_RVS_CUSTOM}
	}
	if status == statusOK && len(tests) == 0 {
		status = statusBadParameter
	}
	// A stream without a message would read as success.
	if status != statusOK {
		return stream.Send(&rdcpb.DiagnosticRunResponse{Status: status})
	}
	// A client that has gone fails the last Send too.
	progress := func(text string) { _ = stream.Send(&rdcpb.DiagnosticRunResponse{Log: &text}) }
	progress("Diagnostics started")
	results := &rdcpb.DiagnosticResponse{ResultsCount: uint32(len(tests))}
	kernels := s.newKernelRun(stream.Context(), devices, request.GetLevel() == 3, progress)
	for _, test := range tests {
		if checks[test] != nil {
			progress("Checking " + test.String())
		}
		results.DiagInfo = append(results.DiagInfo, s.runTest(stream.Context(), test, devices, kernels))
	}
	progress("Diagnostics finished")
	return stream.Send(&rdcpb.DiagnosticRunResponse{Response: results})
}

func (s *service) DiagnosticTestCaseRun(request *rdcpb.DiagnosticTestCaseRunRequest, stream rdcpb.RdcAPI_DiagnosticTestCaseRunServer) error {
	devices, status := s.devicesToTest(request.GetGroupId())
	if _, known := rdcpb.DiagnosticTestResult_DiagnosticTestCase_name[int32(request.GetTestCase())]; status == statusOK && !known {
		status = statusBadParameter
	}
	if status != statusOK {
		return stream.Send(&rdcpb.DiagnosticTestCaseRunResponse{Status: status})
	}
	test := testCase(request.GetTestCase())
	kernels := s.newKernelRun(stream.Context(), devices, test >= rdcpb.DiagnosticTestResult_RVS_GST_LONG, func(string) {})
	return stream.Send(&rdcpb.DiagnosticTestCaseRunResponse{Result: s.runTest(stream.Context(), test, devices, kernels)})
}

// devicesToTest refuses an empty group, which would pass every test.
func (s *service) devicesToTest(groupID uint32) ([]device.Slot, uint32) {
	devices, err := s.groupDevices(groupID)
	if err == nil && len(devices) == 0 {
		return nil, statusBadParameter
	}
	return devices, s.status(err)
}

func (s *service) runTest(ctx context.Context, test testCase, devices []device.Slot, kernels kernelRun) *rdcpb.DiagnosticTestResult {
	result := &rdcpb.DiagnosticTestResult{TestCase: test, Details: new(rdcpb.DiagnosticDetail)}
	var findings []finding
	switch {
	case checks[test] != nil:
		findings = checks[test](s, ctx, devices)
	case kernelTests[test] != "":
		findings = kernels.findings(kernelTests[test], devices)
	default:
		result.Status = uint32(checkSkipped)
		result.Info = "Skipped: rdcd runs no configuration of the ROCm Validation Suite."
		result.Details.Msg = result.GetInfo()
		return result
	}
	// The most severe come first, so that a cut loses none of them.
	slices.SortStableFunc(findings, func(a, b finding) int { return int(b.Result) - int(a.Result) })
	var all, bad []string
	for _, f := range fit(s, findings, maxGPUResults, "results of a diagnostic") {
		text := fmt.Sprintf("GPU %s: %s.", f.Device.Key, f.Text)
		all = append(all, text)
		result.Status = max(result.Status, uint32(f.Result))
		if f.Result != checkPassed {
			bad = append(bad, text)
		}
		// AMD's RDC lists each GPU for this test alone.
		if test == rdcpb.DiagnosticTestResult_GPU_PARAMETERS {
			detail := &rdcpb.DiagnosticDetail{Code: uint32(f.Result)}
			if f.Result != checkPassed {
				detail.Msg = truncate(f.Text, maxMessage)
			}
			result.GpuResults = append(result.GpuResults, &rdcpb.DiagnosticPerGpuResult{GpuIndex: indexOf(f.Device), GpuResult: detail})
		}
	}
	result.PerGpuResultCount = uint32(len(result.GetGpuResults()))
	result.Info = truncate(strings.Join(all, " "), maxMessage)
	result.Details.Msg = truncate(strings.Join(bad, " "), maxMessage)
	return result
}
