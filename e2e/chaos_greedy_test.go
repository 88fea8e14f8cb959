package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// greedyLease is how long the watches and jobs that a greedy user abandons last.
const greedyLease = 3 * time.Second

// greedyFaults are users who ask for more than their share, while an operator must still be served.
func (c *chaos) greedyFaults() []chaosFault {
	lease := durationpb.New(greedyLease)
	abandonWatch := func(ctx context.Context, conn *grpc.ClientConn, _ int) error {
		return errorOf(rdcdv1.NewTelemetryServiceClient(conn).Watch(ctx, &rdcdv1.WatchRequest{Interval: fastest, Lease: lease}))
	}
	holdStream := func(ctx context.Context, conn *grpc.ClientConn, _ int) error {
		stream, err := rdcdv1.NewTelemetryServiceClient(conn).StreamValues(ctx, &rdcdv1.StreamValuesRequest{Interval: fastest})
		if err != nil {
			return err
		}
		return errorOf(stream.Recv())
	}
	leaveReplyUnread := func(ctx context.Context, conn *grpc.ClientConn, _ int) error {
		askWithoutReading(ctx, conn, rdcdv1.TelemetryService_GetHistory_FullMethodName, &rdcdv1.GetHistoryRequest{})
		return nil
	}
	abandonJob := func(ctx context.Context, conn *grpc.ClientConn, n int) error {
		// A new id each time would leave ended jobs, which the daemon rightly keeps.
		request := &rdcdv1.StartJobRequest{Id: fmt.Sprint("greedy-", n), Lease: lease}
		return errorOf(rdcdv1.NewJobServiceClient(conn).StartJob(ctx, request))
	}
	faults := []chaosFault{
		{name: "a user abandons fast watches", hold: greedyLease + time.Second, inject: c.greedy(100, true, abandonWatch)},
		{name: "a user holds fast streams", hold: 2 * time.Second, inject: c.greedy(100, true, holdStream)},
		{name: "a user leaves history unread", hold: 2 * time.Second, inject: c.greedy(100, false, leaveReplyUnread)},
	}
	if os.Geteuid() == 0 { // only the socket takes jobs
		// A full disk may refuse the jobs before their limit does.
		faults = append(faults, chaosFault{name: "a user abandons jobs", rare: true, hold: 2 * greedyLease, inject: c.greedy(24, false, abandonJob)})
	}
	return faults
}

// greedy makes count requests at once as an unprivileged user, who leaves when the fault heals.
func (c *chaos) greedy(count int, mustBeRefused bool, request func(context.Context, *grpc.ClientConn, int) error) func(*rand.Rand) func() {
	return func(*rand.Rand) func() {
		conn := c.dialAs(greedyUID, neverReading)
		ctx, cancel := context.WithCancel(c.t.Context())
		var refused atomic.Bool
		var requests sync.WaitGroup
		for n := range count {
			requests.Go(func() {
				if status.Code(request(ctx, conn, n)) == codes.ResourceExhausted {
					refused.Store(true)
				}
			})
		}
		return func() {
			c.await("the greedy user", func() error {
				if mustBeRefused && !refused.Load() {
					return errors.New("no request was refused")
				}
				return nil
			})
			if _, err := rdcdv1.NewTelemetryServiceClient(c.operator).GetValues(c.t.Context(), &rdcdv1.GetValuesRequest{Fields: []string{"power_usage"}}); err != nil {
				c.fail("beside a greedy user, an operator got: %v", err)
			}
			cancel()
			requests.Wait()
			conn.Close()
		}
	}
}
