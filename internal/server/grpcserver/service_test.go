package grpcserver

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

var fastest = durationpb.New(10 * time.Millisecond)

func TestEnumsOfTheAPIMatchTheDaemons(t *testing.T) {
	got := map[string]fmt.Stringer{
		"FIELD_TYPE_INT": enum[rdcdv1.FieldType](field.Int), "FIELD_TYPE_FLOAT": enum[rdcdv1.FieldType](field.Float),
		"FIELD_TYPE_TEXT": enum[rdcdv1.FieldType](field.Text), "FIELD_KIND_GAUGE": enum[rdcdv1.FieldKind](field.Gauge),
		"FIELD_KIND_COUNTER": enum[rdcdv1.FieldKind](field.Counter), "FIELD_KIND_EVENT": enum[rdcdv1.FieldKind](field.Event),
		"FIELD_KIND_CONSTANT": enum[rdcdv1.FieldKind](field.Constant),
	}
	for _, state := range source.States() {
		got["SOURCE_STATE_"+strings.ToUpper(state.String())] = enum[rdcdv1.SourceState](state)
	}
	reasons := map[string]source.Reason{
		"PENDING": source.Pending, "UNSUPPORTED": source.Unsupported, "INVALID": source.Invalid, "FAILED": source.Failed,
		"DENIED": source.Denied, "SUSPENDED": source.Suspended, "BUSY": source.Busy, "LOST": source.Lost,
		"UNAVAILABLE": source.Unavailable, "PAUSED": source.SourcePaused, "STALE": source.Stale,
	}
	for name, reason := range reasons {
		got["ABSENCE_REASON_"+name] = enum[rdcdv1.AbsenceReason](reason)
	}
	for want, value := range got {
		if value.String() != want {
			t.Errorf("got %v, want %s", value, want)
		}
	}
	if next := source.Reason(len(reasons)); next.String() != source.Reason(math.MaxUint8).String() {
		t.Errorf("the API lacks the reason %q", next)
	}
}

func partitioned() []device.Slot {
	part := func(n int32) device.Device { return device.Device{Key: device.Key{PCI: gpu(12).PCI, Partition: n}} }
	return new(device.Inventory).Update([]device.Sighting{{Devices: []device.Device{{Key: gpu(3)}, part(0), part(1)}}})
}

func TestDevicesArePickedByIndexPartitionOrAddress(t *testing.T) {
	const whole, second = "0000:0c:00.0 0000:0c:00.0/0 0000:0c:00.0/1", "0000:0c:00.0/1"
	for names, want := range map[string]string{
		"1": whole, "0C:00.0": whole, "1.1": second, "0000:0c:00.0/1": second, "1.1, 0,0": "0000:03:00.0 " + second,
	} {
		if got := fmt.Sprint(keysOf(must(pickDevices(partitioned(), []string{names})))); got != "["+want+"]" {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
	for names, want := range map[string]codes.Code{
		"2": codes.NotFound, "0.0": codes.NotFound, "1,1.2": codes.NotFound, "ff:00.0": codes.NotFound,
		"-1": codes.InvalidArgument, "1.": codes.InvalidArgument, "gpu0": codes.InvalidArgument, ", ,": codes.InvalidArgument,
		"1.4294967295": codes.InvalidArgument, strings.Repeat("0,", maxNames+1): codes.InvalidArgument,
	} {
		wantCode(t, fmt.Sprintf("%.20s", names), failure(pickDevices(partitioned(), []string{names})), want)
	}
}

func FuzzDeviceNamesAndPageTokensNeverPassForSomethingElse(f *testing.F) {
	f.Add("1.1")
	f.Add("0000:0c:00.0/1")
	f.Add(token(source.Pair{Device: gpu(1), Field: 300}, time.UnixMilli(5)))
	f.Fuzz(func(t *testing.T, s string) {
		if picked, err := pickDevices(partitioned(), []string{s}); err == nil && len(picked) == 0 {
			t.Errorf("%q picks nothing, which the engine would take for everything", s)
		}
		if c, _ := parseToken(s); c != nil && *must(parseToken(token(c.Pair, time.UnixMilli(c.UnixMilli)))) != *c {
			t.Errorf("%q does not survive a round trip", s)
		}
	})
}

func TestGetValuesNeedsNoWatchAndLeavesNone(t *testing.T) {
	n := newNode(2)
	n.read = func(_ context.Context, p source.Pair) source.Value {
		return map[field.ID]source.Value{
			300: source.Int(math.MaxInt64), 201: source.Absent(source.Denied, "bad \xff"), 2: source.Text("MI\xff300"), 805: source.Float(0.5),
		}[p.Field]
	}
	f := serve(t, n)
	r := must(f.GetValues(t.Context(), &rdcdv1.GetValuesRequest{Devices: []string{"1"}, Fields: []string{"300,gpu_temp", "2", "805"}})).GetReadings()
	if len(r) != 4 || r[0].GetIntValue() != math.MaxInt64 || r[0].GetUnit() != "µW" || r[0].GetSource() != "node" ||
		r[0].GetDevice().GetPci() != "0000:01:00.0" || !strings.HasSuffix(r[2].GetTextValue(), "300") || r[3].GetFloatValue() != 0.5 ||
		r[1].GetAbsent().GetReason() != rdcdv1.AbsenceReason_ABSENCE_REASON_DENIED {
		t.Errorf("got %v", r)
	}
	f.awaitNoWatch()
}

func TestAHungSourceGivesPendingAheadOfTheDeadline(t *testing.T) {
	n := newNode(1)
	n.read = func(ctx context.Context, _ source.Pair) source.Value { <-ctx.Done(); return source.Value{} }
	f := serve(t, n)
	r := must(f.GetValues(t.Context(), &rdcdv1.GetValuesRequest{Fields: []string{"300"}, Wait: fastest})).GetReadings()
	if len(r) != 1 || r[0].GetAbsent().GetReason() != rdcdv1.AbsenceReason_ABSENCE_REASON_PENDING {
		t.Errorf("got %v", r)
	}
	call, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	waiting, stop, _ := waitFor(call, nil)
	defer stop()
	callEnds, _ := call.Deadline()
	if waitEnds, _ := waiting.Deadline(); !waitEnds.Before(callEnds) {
		t.Errorf("the wait ends at %v, and the call at %v", waitEnds, callEnds)
	}
}

func TestMistakesGetTheirStatusCodes(t *testing.T) {
	f, ctx := serve(t, newNode(1)), t.Context()
	get := func(r *rdcdv1.GetValuesRequest) error { return failure(f.GetValues(ctx, r)) }
	watch := func(r *rdcdv1.WatchRequest) error { return failure(f.Watch(ctx, r)) }
	for want, errs := range map[codes.Code][]error{
		codes.InvalidArgument: {
			get(&rdcdv1.GetValuesRequest{Fields: []string{"gpu_tmp"}}),
			get(&rdcdv1.GetValuesRequest{Fields: []string{"300"}, WatchId: "x"}),
			get(&rdcdv1.GetValuesRequest{PageToken: "abcd"}),
			get(&rdcdv1.GetValuesRequest{Wait: durationpb.New(time.Hour)}),
			watch(&rdcdv1.WatchRequest{Interval: durationpb.New(time.Millisecond)}),
			watch(&rdcdv1.WatchRequest{Interval: durationpb.New(0)}),
			watch(&rdcdv1.WatchRequest{Lease: &durationpb.Duration{Seconds: math.MaxInt64}}),
			failure(f.Unwatch(ctx, &rdcdv1.UnwatchRequest{})),
		},
		codes.NotFound: {
			get(&rdcdv1.GetValuesRequest{Devices: []string{"1"}}),
			watch(&rdcdv1.WatchRequest{Devices: []string{"1"}}),
			failure(f.GetHistory(ctx, &rdcdv1.GetHistoryRequest{WatchId: "x"})),
			failure(f.Unwatch(ctx, &rdcdv1.UnwatchRequest{WatchId: "x"})),
		},
		codes.Aborted:           {get(&rdcdv1.GetValuesRequest{PageToken: token(source.Pair{Device: gpu(9), Field: 300}, time.Time{})})},
		codes.ResourceExhausted: {get(&rdcdv1.GetValuesRequest{WatchId: strings.Repeat("x", maxRequestBytes)})},
	} {
		for i, err := range errs {
			wantCode(t, fmt.Sprint("case ", i), err, want)
		}
	}
	f.awaitNoWatch()
}

func intGauges(count int) (ids []string) {
	for _, f := range field.All() {
		if f.Type == field.Int && f.Kind != field.Event && len(ids) < count {
			ids = append(ids, fmt.Sprint(uint32(f.ID)))
		}
	}
	return ids
}

func wantGrid(t *testing.T, readings []*rdcdv1.Reading, gpus int, fields []string) {
	t.Helper()
	if len(readings) != gpus*len(fields) {
		t.Fatalf("got %d readings, want %d", len(readings), gpus*len(fields))
	}
	for i, r := range readings {
		index := i / len(fields)
		if int(r.GetDevice().GetGpu()) != index || fmt.Sprint(r.GetFieldId()) != fields[i%len(fields)] ||
			r.GetAbsent() == nil && r.GetIntValue() != int64(index)*1e6+int64(r.GetFieldId()) ||
			r.GetAbsent() != nil && r.GetAbsent().GetReason() != rdcdv1.AbsenceReason_ABSENCE_REASON_STALE {
			t.Fatalf("reading %d is %v", i, r)
		}
	}
}

func (f *fixture) allValues(request *rdcdv1.GetValuesRequest) (all []*rdcdv1.Reading) {
	for {
		page := must(f.GetValues(f.t.Context(), request))
		all, request.PageToken = append(all, page.GetReadings()...), page.GetNextPageToken()
		if request.PageToken == "" {
			return all
		}
	}
}

func TestPagesOfAnySizeHoldEachReadingOnce(t *testing.T) {
	f, fields := serve(t, newNode(4)), intGauges(3)
	for size := range uint32(14) {
		wantGrid(t, f.allValues(&rdcdv1.GetValuesRequest{Fields: fields, PageSize: size}), 4, fields)
	}
}

func TestTwoWatchesOf128FieldsOn130GPUsAreServedInParts(t *testing.T) {
	f, fields := serve(t, newNode(130)), intGauges(128)
	slow, wait := durationpb.New(time.Minute), durationpb.New(time.Minute)
	watch := must(f.Watch(t.Context(), &rdcdv1.WatchRequest{Fields: fields, Interval: slow}))
	stream := must(f.StreamSnapshots(t.Context(), &rdcdv1.StreamSnapshotsRequest{Fields: fields, Interval: slow, Wait: wait}))
	var snapshot []*rdcdv1.Reading
	for more := true; more; {
		part := must(stream.Recv())
		if len(part.GetReadings()) > maxReadings {
			t.Errorf("a message has %d readings", len(part.GetReadings()))
		}
		snapshot, more = append(snapshot, part.GetReadings()...), part.GetContinued()
	}
	wantGrid(t, snapshot, 130, fields)
	wantGrid(t, f.allValues(&rdcdv1.GetValuesRequest{WatchId: watch.GetWatchId()}), 130, fields)
}

func TestLongTextsDoNotPassTheMessageSizeOfClients(t *testing.T) {
	n, long := newNode(20), source.Absent(source.Busy, strings.Repeat("x", 4000))
	n.read = func(context.Context, source.Pair) source.Value { return long }
	if got := len(serve(t, n).allValues(&rdcdv1.GetValuesRequest{Fields: intGauges(100)})); got != 2000 {
		t.Errorf("got %d readings, want 2000", got)
	}
}

func TestHistoryComesInPagesWithoutGapsOrRepeats(t *testing.T) {
	n, counts := newNode(2), map[source.Pair]int64{}
	n.read = func(_ context.Context, p source.Pair) source.Value { counts[p]++; return source.Int(counts[p]) }
	f, ctx := serve(t, n), t.Context()
	id := must(f.Watch(ctx, &rdcdv1.WatchRequest{Fields: []string{"300", "201"}, Interval: fastest})).GetWatchId()
	testenv.Eventually(t, func() error {
		if len(must(f.GetHistory(ctx, &rdcdv1.GetHistoryRequest{WatchId: id})).GetReadings()) < 40 {
			return errNotYet
		}
		return nil
	})
	must(f.Unwatch(ctx, &rdcdv1.UnwatchRequest{WatchId: id}))
	f.awaitNoWatch()

	describe := func(readings []*rdcdv1.Reading) (all []string) {
		for _, r := range readings {
			all = append(all, fmt.Sprint(r.GetDevice().GetGpu(), r.GetFieldId(), r.GetIntValue(), r.GetTime().AsTime()))
		}
		return all
	}
	whole := must(f.GetHistory(ctx, &rdcdv1.GetHistoryRequest{Fields: []string{"300", "201"}})).GetReadings()
	var paged []string
	for request := (&rdcdv1.GetHistoryRequest{Fields: []string{"300", "201"}, PageSize: 3}); ; {
		page := must(f.GetHistory(ctx, request))
		paged, request.PageToken = append(paged, describe(page.GetReadings())...), page.GetNextPageToken()
		if request.PageToken == "" {
			break
		}
	}
	if len(paged) < 40 || !slices.Equal(paged, describe(whole)) {
		t.Fatalf("in pages: %v\nat once: %v", paged, describe(whole))
	}
	since := &rdcdv1.GetHistoryRequest{Devices: []string{"0"}, Fields: []string{"300"}, Since: whole[3].GetTime(), PageSize: 2}
	if got := describe(must(f.GetHistory(ctx, since)).GetReadings()); !slices.Equal(got, paged[3:5]) {
		t.Errorf("got %v, want %v", got, paged[3:5])
	}
}

func TestAWatchThatNobodyReadsEnds(t *testing.T) {
	testenv.Slow(t)
	f := serve(t, newNode(1))
	id := must(f.Watch(t.Context(), &rdcdv1.WatchRequest{Lease: durationpb.New(time.Second)})).GetWatchId()
	f.awaitNoWatch()
	wantCode(t, "read", failure(f.GetValues(t.Context(), &rdcdv1.GetValuesRequest{WatchId: id})), codes.NotFound)
}

func TestASlowStreamIsToldWhatItLostAndItsWatchEndsWithIt(t *testing.T) {
	f := serve(t, newNode(8))
	// Fixed windows keep the transport from buffering megabytes for the reader.
	conn := f.dial(f.server.Addr().String(), grpc.WithStaticStreamWindowSize(1<<16), grpc.WithStaticConnWindowSize(1<<16))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	stream := must(rdcdv1.NewTelemetryServiceClient(conn).StreamValues(ctx, &rdcdv1.StreamValuesRequest{Interval: fastest}))
	testenv.Eventually(t, func() error {
		if f.server.engine.Stats().Dropped == 0 {
			return errNotYet
		}
		return nil
	})
	for dropped := uint64(0); dropped == 0; {
		dropped = must(stream.Recv()).GetDropped()
	}
	cancel()
	f.awaitNoWatch()
}
