package grpcserver

import (
	"context"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/source"
)

// diagService is rdcd.v1.DiagService.
type diagService struct {
	rdcdv1.UnimplementedDiagServiceServer
	node   *service
	runner *diag.Runner
}

var testOutcomes = map[source.Outcome]rdcdv1.TestOutcome{
	source.Passed:     rdcdv1.TestOutcome_TEST_OUTCOME_PASS,
	source.Untested:   rdcdv1.TestOutcome_TEST_OUTCOME_COULD_NOT_TEST,
	source.TestFailed: rdcdv1.TestOutcome_TEST_OUTCOME_FAIL,
}

// RunTestsDirectly answers a request without a server. It reads Engine, Diag and Simulated of the options.
func RunTestsDirectly(ctx context.Context, opts Options, request *rdcdv1.RunTestsRequest, send func(*rdcdv1.RunTestsResponse) error) error {
	s := diagService{node: &service{engine: opts.Engine, simulated: opts.Simulated}, runner: opts.Diag}
	return s.run(ctx, request, send)
}

func (s *diagService) RunTests(request *rdcdv1.RunTestsRequest, stream grpc.ServerStreamingServer[rdcdv1.RunTestsResponse]) error {
	ctx := stream.Context()
	s.node.log.Info("asked to test GPUs", zap.String("by", callerOf(ctx).Name), zap.Bool("force", request.GetForce()))
	return s.run(ctx, request, stream.Send)
}

func (s *diagService) run(ctx context.Context, request *rdcdv1.RunTestsRequest, send func(*rdcdv1.RunTestsResponse) error) error {
	load, err := positive("duration", request.GetDuration(), diag.QuickLoad)
	if err != nil {
		return err
	}
	gpus, err := s.node.selectGPUs(ctx, request.GetDevices())
	if err != nil {
		return err
	}
	// A client that reads slowly misses some progress, and does not hold up the tests.
	progress := make(chan source.Progress, 1)
	ctx = source.WithProgress(ctx, func(p source.Progress) {
		select {
		case progress <- p:
		default:
		}
	})
	var results []diag.Result
	done := make(chan error)
	go func() {
		var err error
		results, err = s.runner.Run(ctx, diag.Request{
			GPUs: gpus, Named: len(request.GetDevices()) > 0, Load: load, Force: request.GetForce(),
			ForgetSpeeds: request.GetForgetSpeeds(), Thresholds: request.GetThresholds(),
		})
		done <- err
	}()
	for {
		select {
		case p := <-progress:
			_ = send(&rdcdv1.RunTestsResponse{Step: text(p.Step), Done: p.Done, Simulated: s.node.simulated}) // a lost client ends ctx
		case err := <-done:
			if err != nil {
				return err
			}
			return send(&rdcdv1.RunTestsResponse{Results: resultMessages(results, gpus), Simulated: s.node.simulated})
		}
	}
}

func (s *diagService) ListTestResults(ctx context.Context, request *rdcdv1.ListTestResultsRequest) (*rdcdv1.ListTestResultsResponse, error) {
	gpus, err := s.node.selectGPUs(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	var results []diag.Result
	for i := range gpus {
		if result, found := s.runner.Latest(&gpus[i]); found {
			results = append(results, result)
		}
	}
	return &rdcdv1.ListTestResultsResponse{Results: resultMessages(results, gpus), Simulated: s.node.simulated}, nil
}

func resultMessages(results []diag.Result, gpus []device.Slot) (messages []*rdcdv1.TestResult) {
	for _, r := range results {
		m := &rdcdv1.TestResult{
			Device: storedID(device.GPU(r.GPU), gpus), Name: text(r.Name), Time: timestamppb.New(r.Time), Outcome: testOutcomes[r.Outcome()], Shared: r.Shared,
		}
		for _, t := range r.Tests {
			test := &rdcdv1.Test{Name: string(t.Name), Outcome: testOutcomes[t.Outcome], Detail: text(t.Detail)}
			for _, f := range t.Figures {
				test.Figures = append(test.Figures, &rdcdv1.TestFigure{
					Name: f.Name, Unit: f.Unit(), Value: f.Value,
					Expected: ifKnown(f.Expected, f.Expected > 0), Least: ifKnown(f.Least, f.Least > 0), Basis: string(f.Basis),
				})
			}
			m.Tests = append(m.Tests, test)
		}
		messages = append(messages, m)
	}
	return messages
}
