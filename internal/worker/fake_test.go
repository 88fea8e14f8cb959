package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == Command {
		os.Exit(Serve(openFake))
	}
	// The race detector would otherwise hold each worker's exit for a second.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

// What reading a field makes the fake do. Any other field's value is its id.
const (
	watchCount field.ID = iota + 1
	devicesSeen
	sameThread
	coreLimit
	environment
	hang
	slowRead
	sendGarbage
	refuse
	discover
)

// fakeConfig says how the fake starts. Each start adds a byte to the file Starts.
type fakeConfig struct {
	State  source.State
	Starts string
}

type fake struct {
	state   source.State
	thread  int
	watched int
	devices []device.Device

	mu         sync.Mutex
	discovered []device.Device
	found      chan struct{}
}

func openFake(kind string, config []byte, _ []device.Device) (source.Component, error) {
	var c fakeConfig
	if err := json.Unmarshal(config, &c); err != nil {
		return nil, err
	}
	if starts, err := os.OpenFile(c.Starts, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		_, _ = starts.WriteString("x")
	}
	if kind != "fake" {
		return nil, fmt.Errorf("no source is of the kind %q", kind)
	}
	return &fake{state: c.State, thread: unix.Gettid(), found: make(chan struct{})}, nil
}

func (f *fake) Describe() source.Description {
	f.mu.Lock()
	defer f.mu.Unlock()
	return source.Description{State: f.state, Detail: "fake", Vendor: device.AMD, Fields: []field.ID{watchCount}, Devices: f.discovered, Queues: source.Queues{PerGPU: true}}
}

func (f *fake) Run(ctx context.Context, changed func()) {
	select {
	case <-f.found:
		f.mu.Lock()
		f.discovered = []device.Device{gpu}
		f.mu.Unlock()
		changed()
	case <-ctx.Done():
	}
}

func (f *fake) SetDevices(devices []device.Device) { f.devices = devices }

// The fake's calls.
const (
	// count reports each step up to its request, and then replies with it.
	count source.Call[int, int] = "count"
	// block returns only when it is cancelled.
	block source.Call[source.None, source.None] = "block"
)

func (f *fake) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	count.Handle(calls, func(ctx context.Context, steps int) (int, error) {
		if steps < 0 {
			return 0, fmt.Errorf("%w: %d", source.ErrOutOfRange, steps)
		}
		for step := range steps {
			source.ReportProgress(ctx, source.Progress{Step: fmt.Sprint(step), Done: float64(step) / float64(steps)})
			time.Sleep(100 * time.Millisecond)
		}
		return steps, nil
	})
	block.Handle(calls, func(ctx context.Context, _ source.None) (source.None, error) {
		source.ReportProgress(ctx, source.Progress{Step: "blocked"})
		<-ctx.Done()
		return source.None{}, ctx.Err()
	})
	source.GetTopology.Handle(calls, func(context.Context, source.None) (source.Topology, error) { return fakeTopology, nil })
	return source.Capabilities{Source: f, Calls: calls, Run: f.Run, SetDevices: f.SetDevices}
}

var fakeTopology = source.Topology{gpu.PCI: {Links: map[device.Address]source.Link{{Domain: 1 << 16}: {Type: source.LinkXGMI, Hops: 1}}}}

func (f *fake) Watch(_ context.Context, pairs []source.Pair) error {
	f.watched += len(pairs)
	return nil
}

func (f *fake) Unwatch(_ context.Context, pairs []source.Pair) error {
	f.watched -= len(pairs)
	return nil
}

func (f *fake) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	for _, pair := range pairs {
		if pair.Field == refuse {
			return dst, errors.New("refused")
		}
		dst = append(dst, source.Sample{Pair: pair, Value: f.value(ctx, pair.Field)})
	}
	return dst, nil
}

func (f *fake) value(ctx context.Context, id field.ID) source.Value {
	switch id {
	case watchCount:
		return source.Int(int64(f.watched))
	case devicesSeen:
		return source.Text(fmt.Sprint(len(f.devices), f.devices[0].Suspended))
	case sameThread:
		return source.Text(fmt.Sprint(f.thread == unix.Gettid()))
	case coreLimit:
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_CORE, &limit)
		return source.Int(int64(limit.Max))
	case environment:
		return source.Text(os.Getenv("HSA_TOOLS_LIB") + os.Getenv("HIP_VISIBLE_DEVICES") + os.Getenv("NOTIFY_SOCKET") + os.Getenv("RDC_LOG"))
	case hang:
		time.Sleep(time.Hour)
	case slowRead:
		for range 20 {
			source.ReportProgress(ctx, source.Progress{})
			time.Sleep(100 * time.Millisecond)
		}
	case sendGarbage:
		_, _ = unix.Write(replyFD, []byte("this is no frame"))
	case discover:
		close(f.found)
	}
	return source.Int(int64(id))
}

var gpu = device.Device{Key: device.GPU(device.Address{Bus: 3}), Vendor: device.AMD, KFDGPUID: 7}

func pairs(ids ...field.ID) (all []source.Pair) {
	for _, id := range ids {
		all = append(all, source.Pair{Device: gpu.Key, Field: id})
	}
	return all
}

// rig is a proxy of the fake.
type rig struct {
	*Proxy
	t      testing.TB
	logs   *observer.ObservedLogs
	record string
	stop   func()
}

func newRig(t testing.TB, state source.State, adjust func(*Spec)) *rig {
	r := &rig{t: t, record: t.TempDir() + "/starts"}
	config, _ := json.Marshal(fakeConfig{state, r.record})
	const short = 10 * time.Millisecond
	spec := Spec{Name: "test", Kind: "fake", Config: config, HoldsGPUs: true, Timings: Timings{
		Linger: short, Settle: short, Backoff: short, MaxBackoff: 4 * short, Grace: 20 * short,
	}}
	if adjust != nil {
		adjust(&spec)
	}
	core, logs := observer.New(zap.InfoLevel)
	r.Proxy = New(spec, zap.New(core))
	r.logs = logs
	r.SetDevices([]device.Device{gpu})
	return r
}

func (r *rig) run() *rig {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() { r.Run(ctx, func() {}); close(done) }()
	r.stop = func() { cancel(); <-done }
	r.t.Cleanup(r.stop)
	return r
}

func (r *rig) starts() int {
	text, _ := os.ReadFile(r.record)
	return len(text)
}

func (r *rig) await(holds func(source.Description) bool) (d source.Description) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		d = r.Describe()
		if !holds(d) {
			return fmt.Errorf("the source is %+v", d)
		}
		return nil
	})
	return d
}

func idle(d source.Description) bool { return d.State == source.Ready && d.PID == 0 }

func (r *rig) watch(ids ...field.ID) *rig {
	_ = r.Watch(r.t.Context(), pairs(ids...))
	return r
}

func (r *rig) read(id field.ID) source.Value {
	r.t.Helper()
	samples, err := r.Read(r.t.Context(), pairs(id), nil)
	if err != nil || len(samples) != 1 {
		r.t.Fatalf("read %v: %v", samples, err)
	}
	return samples[0].Value
}

func (r *rig) want(id field.ID, text string) {
	r.t.Helper()
	if got := r.read(id).String(); !strings.HasPrefix(got, text) {
		r.t.Errorf("field %d is %q, want %q", id, got, text)
	}
}

func alive(pid int) bool { return unix.Kill(pid, 0) == nil }
