package client

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func TestServersAreNamedInTheUsualWays(t *testing.T) {
	for server, want := range map[string]string{
		"node7:1": "tcp node7:1", "node7": "tcp node7:50051", ":9": "tcp 127.0.0.1:9", "9": "tcp 127.0.0.1:9",
		"[::1]:9": "tcp [::1]:9", "::1": "tcp [::1]:50051",
		"/run/x": "unix /run/x", "x.sock": "unix x.sock", "unix:///run/x": "unix /run/x", "unix:x": "unix x",
	} {
		if got, err := parseServer(server); err != nil || got.network+" "+got.address != want {
			t.Errorf("%s: got %v, %v; want %s", server, got, err, want)
		}
	}
	if _, err := parseServer("http://node7:5000"); err == nil {
		t.Error("a URL passed for a socket's path")
	}
}

type statusOnly struct {
	rdcdv1.UnimplementedTelemetryServiceServer
	status *rdcdv1.GetStatusResponse
}

func (s statusOnly) GetStatus(context.Context, *rdcdv1.GetStatusRequest) (*rdcdv1.GetStatusResponse, error) {
	return s.status, nil
}

func serveStatus(t *testing.T, network, address string, status *rdcdv1.GetStatusResponse) string {
	t.Helper()
	l, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	rdcdv1.RegisterTelemetryServiceServer(server, statusOnly{status: status})
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

func TestAForwardedPortLeadsToNoLocalSocket(t *testing.T) {
	socket := serveStatus(t, "unix", filepath.Join(t.TempDir(), "s"), &rdcdv1.GetStatusResponse{StartTime: timestamppb.New(noon)})
	for started, want := range map[time.Time]string{noon: "unix", noon.Add(1): "tcp"} {
		port := serveStatus(t, "tcp", "127.0.0.1:0", &rdcdv1.GetStatusResponse{StartTime: timestamppb.New(started), Socket: socket})
		conn, err := dial(t.Context(), endpoint{network: "tcp", address: port}, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		conn.PreferSocket(t.Context())
		if conn.network != want {
			t.Errorf("a daemon started at %v is reached over %s, want %s", started, conn.network, want)
		}
		conn.Close()
	}
}
