package grpcserver

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestOnlyTheSocketMayPauseWithoutTLS(t *testing.T) {
	f, ctx := serve(t, newNode(1)), t.Context()
	wantCode(t, "pause", failure(f.Pause(ctx, &rdcdv1.PauseRequest{})), codes.PermissionDenied)
	wantCode(t, "resume", failure(f.Resume(ctx, &rdcdv1.ResumeRequest{})), codes.PermissionDenied)
	if s := must(f.GetStatus(ctx, &rdcdv1.GetStatusRequest{})); s.GetOperator() || s.GetPause().GetPaused() {
		t.Errorf("got %v", s)
	}
	operator := rdcdv1.NewTelemetryServiceClient(f.dial("unix://" + f.server.Socket()))
	if s := must(operator.Pause(ctx, &rdcdv1.PauseRequest{Duration: durationpb.New(time.Hour)})).GetPause(); !s.GetPaused() || s.GetUntil() == nil {
		t.Errorf("got %v", s)
	}
	if s := must(operator.Resume(ctx, &rdcdv1.ResumeRequest{})).GetPause(); s.GetPaused() {
		t.Errorf("got %v", s)
	}
	if err := os.WriteFile(f.pauseFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantCode(t, "resume with a pause file", failure(operator.Resume(ctx, &rdcdv1.ResumeRequest{})), codes.FailedPrecondition)
}

func TestAnUnlistedMethodNeedsAnOperatorAndItsPanicIsAnError(t *testing.T) {
	f := serve(t, newNode(1), func(s *Server) {
		s.grpc.RegisterService(&grpc.ServiceDesc{ServiceName: "other.Service", Streams: []grpc.StreamDesc{
			{StreamName: "Call", ServerStreams: true, Handler: func(any, grpc.ServerStream) error { panic("broken") }},
		}}, nil)
	})
	for target, want := range map[string]codes.Code{f.server.Addr().String(): codes.PermissionDenied, "unix://" + f.server.Socket(): codes.Internal} {
		wantCode(t, target, f.dial(target).Invoke(t.Context(), "/other.Service/Call", &emptypb.Empty{}, &emptypb.Empty{}), want)
	}
}

func TestStoppingEndsStreamsAndClosesStalledClients(t *testing.T) {
	testenv.Slow(t)
	f := serve(t, newNode(1))
	health := healthv1.NewHealthClient(f.dial(f.server.Addr().String()))
	testenv.Eventually(t, func() error {
		if must(health.Check(t.Context(), &healthv1.HealthCheckRequest{})).GetStatus() != healthv1.HealthCheckResponse_SERVING {
			return errNotYet
		}
		return nil
	})
	silent := must(net.Dial("tcp", f.server.Addr().String()))
	defer silent.Close()
	must(silent.Read(make([]byte, 1)))
	stream := must(f.StreamSnapshots(t.Context(), &rdcdv1.StreamSnapshotsRequest{Interval: durationpb.New(time.Hour)}))
	must(stream.Recv())

	f.stop()
	wantCode(t, "stream", failure(stream.Recv()), codes.Unavailable)
	_ = silent.SetDeadline(time.Now().Add(handshakeTimeout / 2))
	if _, err := io.ReadAll(silent); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the stalled connection is still open")
	}
	if _, err := os.Lstat(f.server.Socket()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is left behind: %v", err)
	}
}

// freezable is a client's connection that can stop reading, as if its host died.
type freezable struct {
	net.Conn
	frozen *sync.RWMutex
}

func (c freezable) Read(p []byte) (int, error) {
	c.frozen.RLock()
	c.frozen.RUnlock() //nolint:staticcheck // the lock is only a gate
	return c.Conn.Read(p)
}

func TestAClientThatStopsAnsweringLosesItsWatch(t *testing.T) {
	testenv.Slow(t)
	before := keepaliveParams
	keepaliveParams.Time, keepaliveParams.Timeout = time.Second, 2*time.Second
	t.Cleanup(func() { keepaliveParams = before })
	f := serve(t, newNode(1))
	var frozen sync.RWMutex
	conn := f.dial(f.server.Addr().String(), grpc.WithContextDialer(func(_ context.Context, address string) (net.Conn, error) {
		return freezable{must(net.Dial("tcp", address)), &frozen}, nil
	}))
	must(must(rdcdv1.NewTelemetryServiceClient(conn).StreamValues(t.Context(), &rdcdv1.StreamValuesRequest{})).Recv())
	frozen.Lock()
	defer frozen.Unlock()
	f.awaitNoWatch()
}

func TestAFailedListenLeavesNothingBound(t *testing.T) {
	first := serve(t, newNode(0)).server
	socket := filepath.Join(socketDir(t), "s")
	for want, opts := range map[string]Options{
		"already in use":            {Address: first.Addr().String(), Socket: socket},
		"in use by another process": {Address: "127.0.0.1:0", Socket: first.Socket()},
		"beyond loopback":           {Address: ":0", Socket: socket},
		"longer than":               {Address: "127.0.0.1:0", Socket: socket + strings.Repeat("x", 108)},
		"TLS certificate":           {Address: "127.0.0.1:0", Socket: socket, TLSCert: os.DevNull, TLSKey: os.DevNull},
	} {
		opts.Engine = telemetry.New(telemetry.Options{})
		if _, err := Listen(opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, want)
		}
	}
	if _, err := os.Lstat(socket); err == nil {
		t.Error("a socket was made")
	}
	must(net.Dial("unix", first.Socket())).Close()
}
