package doctor

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	dir, err := os.MkdirTemp("", "rdcd") //nolint:usetesting // t.TempDir can pass the 108 bytes of a socket path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	l, err := net.Listen("unix", filepath.Join(dir, "grpc.sock"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// pausedLater is a daemon that is paused after its first answer.
type pausedLater struct {
	rdcdv1.UnimplementedTelemetryServiceServer
	asked atomic.Bool
}

func (d *pausedLater) GetStatus(context.Context, *rdcdv1.GetStatusRequest) (*rdcdv1.GetStatusResponse, error) {
	return &rdcdv1.GetStatusResponse{Pause: &rdcdv1.PauseState{Paused: d.asked.Swap(true)}}, nil
}

func TestADaemonThatIsPausedMeanwhileEndsTheWorkers(t *testing.T) {
	l, server := listen(t), grpc.NewServer()
	rdcdv1.RegisterTelemetryServiceServer(server, new(pausedLater))
	go func() { _ = server.Serve(l) }()
	defer server.Stop()

	r := examine(t, Options{Socket: l.Addr().String()}, mute{source.Report{Name: "mute"}, make(chan struct{})})
	if !r.has(codePaused) || r.Sources[0].State != "paused" || !strings.HasPrefix(r.Findings[0].Fix, "run rdcd resume") {
		t.Error(r.Text())
	}
}

func TestADaemonThatHangsIsNoPause(t *testing.T) {
	testenv.Slow(t)
	r := examine(t, Options{Socket: listen(t).Addr().String()}, sourcetest.New("fake", 1, field.Power))
	if r.has(codePaused) || !r.Monitorable {
		t.Error(r.Text())
	}
}
