package grpcserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/testenv"
)

// node is a source that offers every field. Unless read is set, a value is the
// GPU's bus number times a million, plus the field's id.
type node struct {
	devices []device.Device
	read    func(context.Context, source.Pair) source.Value
}

func gpu(bus int) device.Key { return device.GPU(device.Address{Bus: uint8(bus)}) }

func newNode(gpus int) *node {
	n := new(node)
	for bus := range gpus {
		n.devices = append(n.devices, device.Device{Key: gpu(bus), Vendor: device.AMD})
	}
	return n
}

func (n *node) Describe() source.Description {
	d := source.Description{Name: "node", State: source.Ready, Vendor: device.AMD, Devices: n.devices}
	for _, f := range field.All() {
		d.Fields = append(d.Fields, f.ID)
	}
	return d
}

func (n *node) Capabilities() source.Capabilities { return source.Capabilities{Source: n} }

func (*node) Watch(context.Context, []source.Pair) error   { return nil }
func (*node) Unwatch(context.Context, []source.Pair) error { return nil }

func (n *node) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	for _, p := range pairs {
		value := source.Int(int64(p.Device.PCI.Bus)*1e6 + int64(p.Field))
		if n.read != nil {
			value = n.read(ctx, p)
		}
		dst = append(dst, source.Sample{Pair: p, Value: value})
	}
	return dst, nil
}

// fixture is a serving Server, with a client on its TCP address.
type fixture struct {
	rdcdv1.TelemetryServiceClient
	t         *testing.T
	server    *Server
	pauseFile string
	stop      func()
}

func socketDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "rpc") //nolint:usetesting // t.TempDir can be too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func serve(t *testing.T, n *node, prepare ...func(*Server)) *fixture {
	t.Helper()
	dir := socketDir(t)
	f := &fixture{t: t, pauseFile: filepath.Join(dir, "pause")}
	engine := telemetry.New(telemetry.Options{PauseFile: f.pauseFile}, n)
	f.server = must(Listen(Options{Engine: engine, Address: "127.0.0.1:0", Socket: filepath.Join(dir, "s")}))
	for _, p := range prepare {
		p(f.server)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { engine.Run(ctx) })
	running.Go(func() {
		if err := f.server.Serve(ctx); err != nil {
			t.Error(err)
		}
	})
	f.stop = func() { cancel(); running.Wait() }
	t.Cleanup(f.stop)
	f.TelemetryServiceClient = rdcdv1.NewTelemetryServiceClient(f.dial(f.server.Addr().String()))
	return f
}

func (f *fixture) dial(target string, options ...grpc.DialOption) *grpc.ClientConn {
	conn := must(grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
	f.t.Cleanup(func() { conn.Close() })
	return conn
}

func (f *fixture) awaitNoWatch() {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		if got := f.server.engine.Stats().Watches; got != 0 {
			return fmt.Errorf("%d watches are left", got)
		}
		return nil
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

var errNotYet = errors.New("not yet")
