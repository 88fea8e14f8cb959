package e2e

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

var fastest = durationpb.New(10 * time.Millisecond)

// fillHistory waits until GetHistory gives full pages.
func (d *daemon) fillHistory() {
	d.t.Helper()
	client := rdcdv1.NewTelemetryServiceClient(d.dial())
	watch, err := client.Watch(d.t.Context(), &rdcdv1.WatchRequest{Interval: fastest})
	if err != nil {
		d.t.Fatal(err)
	}
	d.eventually(func() error {
		if reply, err := client.GetHistory(d.t.Context(), &rdcdv1.GetHistoryRequest{}); reply.GetNextPageToken() == "" {
			return errors.Join(err, errors.New("less than a page of history"))
		}
		return nil
	})
	if _, err := client.Watch(d.t.Context(), &rdcdv1.WatchRequest{}); err != nil { // it keeps the samples
		d.t.Fatal(err)
	}
	if _, err := client.Unwatch(d.t.Context(), &rdcdv1.UnwatchRequest{WatchId: watch.GetWatchId()}); err != nil {
		d.t.Fatal(err)
	}
}

// neverReading keeps a client from widening the window of a stream that it does not read.
var neverReading = grpc.WithStaticStreamWindowSize(64 << 10)

// askWithoutReading makes a call, and leaves its reply unread.
func askWithoutReading(ctx context.Context, conn *grpc.ClientConn, method string, request *rdcdv1.GetHistoryRequest) {
	if stream, err := conn.NewStream(ctx, &grpc.StreamDesc{}, method); err == nil {
		_ = stream.SendMsg(request) // the daemon may refuse it
	}
}

func TestAFloodOfHistoryCallsWaitsOrIsRefused(t *testing.T) {
	d := start(t, "--demo")
	d.fillHistory()
	l := newLoad(t, 3*time.Second)
	var served atomic.Int64
	for range 32 {
		client := rdcdv1.NewTelemetryServiceClient(d.dialAs(greedyUID))
		for range 128 {
			l.repeat(func() error {
				_, err := client.GetHistory(l.ctx, &rdcdv1.GetHistoryRequest{})
				if err == nil {
					served.Add(1)
				} else if l.ctx.Err() == nil && status.Code(err) != codes.ResourceExhausted {
					t.Error(err)
				}
				return err
			})
		}
	}
	d.dmon("300")
	d.withstands(l)
	if served.Load() == 0 {
		t.Error("no call of the flood was served")
	}
	d.showsLimit("calls")
}

func TestRepliesThatAreNotReadCostOnlyTheirCaller(t *testing.T) {
	d := start(t, "--demo")
	d.fillHistory()
	l := newLoad(t, 3*time.Second)
	var conn *grpc.ClientConn
	for range 4 {
		conn = d.dialAs(greedyUID, neverReading)
		for range 120 {
			askWithoutReading(l.ctx, conn, rdcdv1.TelemetryService_GetHistory_FullMethodName, &rdcdv1.GetHistoryRequest{})
		}
	}
	d.withstands(l)
	d.showsLimit("message_memory")
	// The calls are cancelled and their connections open. That must free the room.
	d.eventually(func() error {
		return errorOf(rdcdv1.NewTelemetryServiceClient(conn).GetHistory(t.Context(), &rdcdv1.GetHistoryRequest{}))
	})
}

func TestFastStreamsStayWithinTheirCallersBudget(t *testing.T) {
	d := start(t, "--demo")
	l := newLoad(t, 3*time.Second)
	var batches atomic.Int64
	for range 2 {
		client := rdcdv1.NewTelemetryServiceClient(d.dialAs(greedyUID))
		for range 128 {
			l.Go(func() {
				stream, err := client.StreamValues(l.ctx, &rdcdv1.StreamValuesRequest{Interval: fastest})
				for err == nil {
					if _, err = stream.Recv(); err == nil {
						batches.Add(1)
					}
				}
				if l.ctx.Err() == nil && status.Code(err) != codes.ResourceExhausted {
					t.Error(err)
				}
			})
		}
	}
	d.withstands(l)
	if batches.Load() == 0 {
		t.Error("no stream was served")
	}
	d.showsLimit("samples")
}

func TestManyUsersAtEveryLimitAtOnceLeaveRoomForAnOperator(t *testing.T) {
	d := start(t, "--demo")
	d.fillHistory()
	l := newLoad(t, 6*time.Second)
	everything := []string{"all"}
	large := &rdcdv1.GetValuesRequest{Fields: slices.Repeat([]string{""}, 100_000)}
	for uid := greedyUID; uid < greedyUID+12; uid++ {
		for range 60 {
			d.dialAs(uid).Connect()
		}
		conn := d.dialAs(uid, neverReading)
		client := rdcdv1.NewTelemetryServiceClient(conn)
		other := rdcdv1.NewTelemetryServiceClient(d.dialAs(uid, neverReading))
		for range 30 {
			l.Go(func() {
				// Any of these may be refused.
				_, _ = client.Watch(l.ctx, &rdcdv1.WatchRequest{Fields: everything})
				_, _ = other.StreamValues(l.ctx, &rdcdv1.StreamValuesRequest{Fields: everything})
				_, _ = other.StreamSnapshots(l.ctx, &rdcdv1.StreamSnapshotsRequest{Fields: everything})
				_, _ = rdcdv1.NewEventServiceClient(conn).StreamEvents(l.ctx, &rdcdv1.StreamEventsRequest{})
				askWithoutReading(l.ctx, conn, rdcdv1.TelemetryService_GetHistory_FullMethodName, &rdcdv1.GetHistoryRequest{})
			})
		}
		for range 4 {
			l.repeat(func() error { return errorOf(client.GetValues(l.ctx, large)) })
			l.repeat(func() error {
				return errorOf(rdcdv1.NewHealthServiceClient(conn).GetHealth(l.ctx, &rdcdv1.GetHealthRequest{}))
			})
		}
	}
	d.withstands(l)
	// The leases are still there.
	d.dmon("all")
	d.cli("job", "start", "after-the-flood")
}
