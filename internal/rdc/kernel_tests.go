package rdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/source"
)

// kernelTests has, for each of RDC's tests that runs on a GPU, rdcd's test of the same thing.
var kernelTests = map[testCase]source.TestName{
	rdcpb.DiagnosticTestResult_COMPUTE_QUEUE:   source.ComputeTest,
	rdcpb.DiagnosticTestResult_SYS_MEM_CHECK:   source.MemoryTest,
	rdcpb.DiagnosticTestResult_RVS_GST:         source.LoadTest,
	rdcpb.DiagnosticTestResult_RVS_MEMBW:       source.BandwidthTest,
	rdcpb.DiagnosticTestResult_RVS_H2DD2H:      source.BandwidthTest,
	rdcpb.DiagnosticTestResult_RVS_IET:         source.LoadTest,
	rdcpb.DiagnosticTestResult_RVS_GST_LONG:    source.LoadTest,
	rdcpb.DiagnosticTestResult_RVS_MEMBW_LONG:  source.BandwidthTest,
	rdcpb.DiagnosticTestResult_RVS_H2DD2H_LONG: source.BandwidthTest,
	rdcpb.DiagnosticTestResult_RVS_IET_LONG:    source.LoadTest,
}

// longLoad is the load of level 3, and of the long forms of the tests.
const longLoad = time.Minute

var checkResults = map[source.Outcome]checkResult{source.Passed: checkPassed, source.Untested: checkSkipped, source.TestFailed: checkFailed}

// kernelRun is one run of rdcd's tests, which answers all of a call's kernel tests.
type kernelRun func() ([]diag.Result, error)

// newKernelRun returns a run that starts when it is first asked.
func (s *service) newKernelRun(ctx context.Context, devices []device.Slot, long bool, progress func(string)) kernelRun {
	request := diag.Request{Load: diag.QuickLoad}
	if long {
		request.Load = longLoad
	}
	for _, gpu := range s.Engine.Devices() {
		if !gpu.IsPartition() && slices.ContainsFunc(devices, func(d device.Slot) bool { return d.PCI == gpu.PCI }) {
			request.GPUs = append(request.GPUs, gpu)
		}
	}
	return sync.OnceValues(func() ([]diag.Result, error) {
		// With -u anyone may call, and a test takes a free GPU's memory from the next job.
		if !callerOf(ctx).Owner.Operator {
			return nil, errors.New("tests that run on a GPU need an operator; give the daemon certificates (`rdcd certs`), or run `rdcd diag` as root")
		}
		progress("Running kernels on the GPUs")
		return s.Diag.Run(ctx, request)
	})
}

func (run kernelRun) findings(name source.TestName, devices []device.Slot) []finding {
	results, err := run()
	return checkEach(devices, func(d device.Slot) (checkResult, string) {
		at := slices.IndexFunc(results, func(r diag.Result) bool { return r.GPU == d.PCI })
		if at < 0 {
			return checkSkipped, fmt.Sprint("it was not tested: ", err)
		}
		test := results[at].Test(name)
		var parts []string
		if test.Detail != "" {
			parts = append(parts, test.Detail)
		}
		for _, f := range test.Figures {
			parts = append(parts, fmt.Sprintf("%s %s", f.Name, humanize.SIWithDigits(f.Value, 1, f.Unit())))
		}
		return checkResults[test.Outcome], strings.Join(parts, ", ")
	})
}
