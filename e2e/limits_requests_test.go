package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/prometheus/procfs"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// procStatus returns the daemon's /proc/PID/status.
func (d *daemon) procStatus() procfs.ProcStatus {
	d.t.Helper()
	process, err := procfs.NewProc(d.cmd.Process.Pid)
	if err != nil {
		d.t.Fatal(err)
	}
	status, err := process.NewStatus()
	if err != nil {
		d.t.Fatal(err)
	}
	return status
}

// capMemory lets the kernel refuse the daemon more than so many further bytes of
// data, which ends it. The test also fails if its resident peak grows by as much.
func (d *daemon) capMemory(bytes uint64) {
	// Each new thread's stack, and the heap's next arena, count as data before they are used.
	const unused = 128 << 20
	limit, peak := d.procStatus().VmData+bytes+unused, d.procStatus().VmHWM
	if err := unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() {
		grown := d.procStatus().VmHWM - min(peak, d.procStatus().VmHWM)
		d.t.Logf("the resident peak grew by %d MiB", grown>>20)
		if grown > bytes {
			d.t.Errorf("that is more than %d MiB", bytes>>20)
		}
	})
}

func errorOf[Reply comparable](_ Reply, err error) error { return err }

func TestRequestsPastALimitAreRefusedAtOnceUnderAMemoryCap(t *testing.T) {
	d := start(t, "--demo")
	d.capMemory(32 << 20)
	conn := d.dial()
	telemetry := rdcdv1.NewTelemetryServiceClient(conn)
	jobs := rdcdv1.NewJobServiceClient(conn)
	amd := rdc.NewRdcAPIClient(conn)
	// The deadline is generous for a refusal, and far short of the waits that are asked for.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	get := func(r *rdcdv1.GetValuesRequest, o ...grpc.CallOption) error {
		return errorOf(telemetry.GetValues(ctx, r, o...))
	}
	watch := func(r *rdcdv1.WatchRequest) error { return errorOf(telemetry.Watch(ctx, r)) }
	stream := func(r *rdcdv1.StreamValuesRequest) error {
		s, err := telemetry.StreamValues(ctx, r)
		if err != nil {
			return err
		}
		return errorOf(s.Recv())
	}
	past := func(limit time.Duration) *durationpb.Duration { return durationpb.New(limit + time.Millisecond) }
	short := func(limit time.Duration) *durationpb.Duration { return durationpb.New(limit - time.Millisecond) }
	huge := strings.Repeat("x", 64<<20)
	zeros := slices.Repeat([]string{"0"}, 4097)
	powers := slices.Repeat([]string{"300"}, 4097)

	for want, errs := range map[codes.Code]map[string]error{
		codes.OK: {
			"4096 names":        get(&rdcdv1.GetValuesRequest{Devices: zeros[1:], Fields: powers[1:]}),
			"the longest watch": watch(&rdcdv1.WatchRequest{Interval: durationpb.New(24 * time.Hour), Lease: durationpb.New(time.Hour), KeepAge: durationpb.New(7 * 24 * time.Hour)}),
		},
		codes.ResourceExhausted: {
			"256 KiB":          get(&rdcdv1.GetValuesRequest{WatchId: huge[:256<<10]}),
			"64 MiB":           get(&rdcdv1.GetValuesRequest{WatchId: huge}),
			"64 MiB, streamed": stream(&rdcdv1.StreamValuesRequest{Fields: []string{huge}}),
			"64 MiB, RDC API":  errorOf(amd.CreateGpuGroup(ctx, &rdc.CreateGpuGroupRequest{GroupName: huge})),
		},
		codes.Unimplemented: {"64 MiB, compressed": get(&rdcdv1.GetValuesRequest{WatchId: huge}, grpc.UseCompressor(gzip.Name))},
		codes.InvalidArgument: {
			"4097 devices":      get(&rdcdv1.GetValuesRequest{Devices: zeros}),
			"4097 fields":       stream(&rdcdv1.StreamValuesRequest{Fields: powers}),
			"4097 in one entry": watch(&rdcdv1.WatchRequest{Fields: []string{strings.Join(powers, ",")}}),
			"a long wait":       get(&rdcdv1.GetValuesRequest{Wait: past(5 * time.Minute)}),
			"a short interval":  stream(&rdcdv1.StreamValuesRequest{Interval: short(10 * time.Millisecond)}),
			"a long interval":   watch(&rdcdv1.WatchRequest{Interval: past(24 * time.Hour)}),
			"a short lease":     watch(&rdcdv1.WatchRequest{Lease: short(time.Second)}),
			"a long lease":      watch(&rdcdv1.WatchRequest{Lease: past(time.Hour)}),
			"a long history":    watch(&rdcdv1.WatchRequest{KeepAge: past(7 * 24 * time.Hour)}),
			"a long job id":     errorOf(jobs.StartJob(ctx, &rdcdv1.StartJobRequest{Id: huge[:200<<10]})),
		},
	} {
		for name, err := range errs {
			if status.Code(err) != want {
				t.Errorf("%s: got %.200v, want %v", name, err, want)
			}
		}
	}

	padded := metadata.AppendToOutgoingContext(ctx, "padding", huge[:32<<10])
	if _, err := telemetry.GetStatus(padded, &rdcdv1.GetStatusRequest{}); !strings.Contains(fmt.Sprint(err), "header list size") {
		t.Errorf("32 KiB of metadata: got %v", err)
	}
	if _, err := d.get("/metrics?" + huge[:64<<10]); !strings.Contains(fmt.Sprint(err), strconv.Itoa(http.StatusRequestHeaderFieldsTooLarge)) {
		t.Errorf("a URL of 64 KiB: got %.200v", err)
	}
	d.awaitMetric(1, "rdcd_gpu_up", "gpu", "0", "partition", "")
}

func TestWatchesPastTheLimitsAreRefusedUnderAMemoryCap(t *testing.T) {
	for limit, c := range map[string]struct {
		request *rdcdv1.WatchRequest
		memory  uint64
	}{
		"2,048 watches":     {&rdcdv1.WatchRequest{Devices: []string{"0"}, Fields: []string{"300"}}, 32 << 20},
		"bytes for watches": {&rdcdv1.WatchRequest{Fields: []string{"all"}}, 64 << 20},
	} {
		t.Run(limit, func(t *testing.T) {
			d := start(t, "--demo")
			d.capMemory(c.memory)
			client := rdcdv1.NewTelemetryServiceClient(d.dial())
			c.request.Interval, c.request.Lease = durationpb.New(time.Hour), durationpb.New(time.Hour)
			var last string
			for granted := 0; ; granted++ {
				reply, err := client.Watch(t.Context(), c.request)
				if status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), limit) {
					break
				}
				if err != nil || granted == 4096 {
					t.Fatalf("after %d watches: %v", granted, err)
				}
				last = reply.GetWatchId()
			}
			d.awaitMetric(1, "rdcd_gpu_up", "gpu", "0", "partition", "")
			if _, err := client.Unwatch(t.Context(), &rdcdv1.UnwatchRequest{WatchId: last}); err != nil {
				t.Fatal(err)
			}
			if _, err := client.Watch(t.Context(), c.request); err != nil {
				t.Errorf("the room of an ended watch is not free: %v", err)
			}
		})
	}
}
