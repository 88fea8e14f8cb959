package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

type listedWatch struct {
	Number           uint64
	Caller, Origin   string
	Profiler         bool
	SamplesPerSecond int `json:"samples_per_second"`
}

// watchesOf returns what `rdcd watches` lists for a caller.
func (d *daemon) watchesOf(caller string) []listedWatch {
	d.t.Helper()
	var watches []listedWatch
	if err := json.Unmarshal([]byte(d.cli("watches", "--output", "json")), &watches); err != nil {
		d.t.Fatal(err)
	}
	return slices.DeleteFunc(watches, func(w listedWatch) bool { return w.Caller != caller })
}

// abandonWatches asks for count watches with a lease of an hour, and leaves. It returns how many it got.
func (d *daemon) abandonWatches(count int, request *rdcdv1.WatchRequest) (granted int) {
	d.t.Helper()
	conn := d.dialAs(greedyUID)
	defer conn.Close()
	request.Lease = durationpb.New(time.Hour)
	for range count {
		switch _, err := rdcdv1.NewTelemetryServiceClient(conn).Watch(d.t.Context(), request); status.Code(err) {
		case codes.OK:
			granted++
		case codes.ResourceExhausted:
		default:
			d.t.Fatal(err)
		}
	}
	return granted
}

func TestAbandonedWatchesLockOutOnlyTheirUser(t *testing.T) {
	d := start(t, "--demo")
	request := &rdcdv1.WatchRequest{Devices: []string{"0"}, Fields: []string{"300"}}
	if granted := d.abandonWatches(4092, request); granted != 1024 || len(d.watchesOf(greedyCaller())) != granted {
		t.Errorf("got %d watches, or they are not all listed", granted)
	}
	d.showsLimit("watches")
	d.cli("job", "start", "by-root")
	d.dmon("300")
	if os.Geteuid() == 0 {
		if _, err := rdcdv1.NewTelemetryServiceClient(d.dialAs(modestUID)).Watch(t.Context(), request); err != nil {
			t.Errorf("another user: %v", err)
		}
	}
	d.cli("watches", "end", "--caller", greedyCaller())
	if d.abandonWatches(1, request) != 1 {
		t.Error("the room of the ended watches is not free")
	}
}

func TestFastWatchesStayWithinABudgetOfSamples(t *testing.T) {
	d := start(t, "--demo")
	granted := d.abandonWatches(399, &rdcdv1.WatchRequest{Interval: fastest})
	samples := 0
	for _, w := range d.watchesOf(greedyCaller()) {
		samples += w.SamplesPerSecond
	}
	if granted == 0 || granted > 10 || samples == 0 || samples > 250_000 {
		t.Errorf("got %d watches, with %d samples a second", granted, samples)
	}
	d.showsLimit("samples")
	d.dmon("300")
}

func TestAnOperatorEndsTheWatchesThatHoldTheProfiler(t *testing.T) {
	d := start(t, "--demo", "-u")
	ctx := t.Context()
	const occupancy = 800
	d.abandonWatches(1, &rdcdv1.WatchRequest{Fields: []string{"profiler"}})
	conn := d.dialAs(greedyUID)
	client := rdcdv1.NewTelemetryServiceClient(conn)
	stream, err := client.StreamValues(ctx, &rdcdv1.StreamValuesRequest{Fields: []string{"profiler"}})
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		t.Fatal(err)
	}
	amd := rdc.NewRdcAPIClient(conn)
	gpus, _ := amd.CreateGpuGroup(ctx, &rdc.CreateGpuGroupRequest{GroupName: "all"})
	fields, _ := amd.CreateFieldGroup(ctx, &rdc.CreateFieldGroupRequest{FieldGroupName: "occupancy", FieldIds: []uint32{occupancy}})
	if reply, err := amd.WatchFields(ctx, &rdc.WatchFieldsRequest{GroupId: gpus.GetGroupId(), FieldGroupId: fields.GetFieldGroupId(), UpdateFreq: 1e6}); err != nil || reply.GetStatus() != 0 {
		t.Fatal(reply, err)
	}

	end := []string{"watches", "end"}
	var origins []string
	for _, w := range d.watchesOf(greedyCaller()) {
		origins = append(origins, strings.Fields(w.Origin)[0])
		end = append(end, fmt.Sprint(w.Number))
		if _, err := client.EndWatch(ctx, &rdcdv1.EndWatchRequest{Number: w.Number}); !w.Profiler || status.Code(err) != codes.PermissionDenied {
			t.Errorf("%+v, ended by a user: %v", w, err)
		}
	}
	if !slices.Equal(origins, []string{"Watch", "StreamValues", "RDC"}) {
		t.Fatalf("listed: %q", origins)
	}
	t.Log(d.cli("watches"))
	d.cli("pause")
	d.cli(end...)
	d.cli("resume")
	for err == nil {
		_, err = stream.Recv()
	}
	if status.Code(err) != codes.Aborted {
		t.Errorf("the stream ended with %v", err)
	}
	// A read would wake an RDC watch that was only dormant.
	if _, err := amd.GetLatestFieldValue(ctx, &rdc.GetLatestFieldValueRequest{FieldId: occupancy}); err != nil {
		t.Fatal(err)
	}
	if left := d.watchesOf(greedyCaller()); len(left) > 0 {
		t.Errorf("left: %+v", left)
	}
	d.awaitMetric(0, "rdcd_source_watched_pairs", "source", "sim-profiler")

	own := fmt.Sprint(d.watchesOf("")[0].Number)
	if r := run(t, "watches", "end", own, "--server", d.socket); r.code == 0 || !strings.Contains(r.stderr, "the daemon's own") {
		t.Errorf("ending the daemon's watch: %+v", r)
	}
}
