package cli

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

type emptyStatus struct {
	rdcdv1.UnimplementedTelemetryServiceServer
}

func (emptyStatus) GetStatus(context.Context, *rdcdv1.GetStatusRequest) (*rdcdv1.GetStatusResponse, error) {
	return new(rdcdv1.GetStatusResponse), nil
}

type refusesJobs struct {
	rdcdv1.UnimplementedJobServiceServer
	code codes.Code
}

func (s refusesJobs) StartJob(context.Context, *rdcdv1.StartJobRequest) (*rdcdv1.StartJobResponse, error) {
	return nil, status.Error(s.code, "the cause")
}

func serveRefusal(t *testing.T, code codes.Code) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	rdcdv1.RegisterTelemetryServiceServer(server, emptyStatus{})
	rdcdv1.RegisterJobServiceServer(server, refusesJobs{code: code})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestOnlyTheUsersOwnMistakeKeepsAWrappedCommandFromRunning(t *testing.T) {
	for _, c := range []struct {
		name  string
		code  codes.Code
		flags []string
		runs  bool
	}{
		{"the daemon sees no GPU", codes.NotFound, nil, true},
		{"too many jobs are running", codes.ResourceExhausted, nil, true},
		{"a named GPU does not exist", codes.NotFound, []string{"--gpus", "9"}, false},
		{"the id is in use", codes.AlreadyExists, []string{"--id", "x"}, false},
		{"the id is bad", codes.InvalidArgument, []string{"--id", "pod/x"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			mark := filepath.Join(t.TempDir(), "ran")
			var stderr strings.Builder
			cmd := jobRunCommand()
			cmd.SilenceUsage, cmd.SilenceErrors = true, true
			cmd.SetErr(&stderr)
			cmd.SetArgs(append(c.flags, "--server", serveRefusal(t, c.code), "--", "touch", mark))
			err := cmd.ExecuteContext(t.Context())
			if _, missing := os.Stat(mark); (missing == nil) != c.runs || (err == nil) != c.runs {
				t.Fatalf("the command ran: %v, with the error %v; want it to run: %v", missing == nil, err, c.runs)
			}
			if want := "rdcd: running without a report: the cause\n"; c.runs && stderr.String() != want {
				t.Errorf("the warning is %q, want %q", stderr.String(), want)
			}
		})
	}
}
