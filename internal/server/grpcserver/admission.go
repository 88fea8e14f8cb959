package grpcserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/rdcd/rdcd/internal/limit"
)

// Admission bounds what one caller's calls hold, at each stage of a call:
//
//  1. Its headers arrive: it takes one of the caller's calls, until it ends.
//  2. Its request arrives: the connection counts the bytes (see connection).
//  3. The request is decoded, and counts as a message until the call ends.
//  4. It waits for its turn, and for the caller to have room for another message.
//  5. Its reply is encoded, and counts as a message until it is sent (see reply).

const (
	// runningCalls is how many of one caller's unary calls run at once.
	runningCalls = 4
	// roomTimeout is how long a call waits for its caller to read earlier replies.
	roomTimeout = 2 * time.Second
	// itemBytes is what an item of a list takes in memory beside its text.
	itemBytes = 24
	// Requests and headers up to smallBytes are covered by the limit on calls.
	smallBytes = 1 << 10
)

var (
	callShare = limit.Share{
		Limit: limit.Limit{Name: "calls", Fix: "make fewer calls at once, and close the streams that are not read"},
		Size:  512, Unit: "open calls and streams",
	}
	messageShare = limit.Share{
		Limit: limit.Limit{Name: "message_memory", Fix: "read the replies, and make fewer calls at once"},
		Size:  8 << 20, Unit: "bytes of requests and unread replies",
	}
)

type admission struct {
	calls, messages *limit.Quota
	turns           *limit.Turns
}

func newAdmission(r *limit.Reporter) *admission {
	return &admission{calls: limit.NewQuota(callShare, r), messages: limit.NewQuota(messageShare, r), turns: limit.NewTurns(runningCalls)}
}

// ticket is an admitted call.
type ticket struct {
	*admission
	who caller
	// received tells the connection that the request has arrived.
	received func()
	// hasTurn belongs to the goroutine of the call's handler.
	hasTurn bool
}

type ticketKey struct{}

func ticketOf(ctx context.Context) *ticket {
	t, _ := ctx.Value(ticketKey{}).(*ticket) // admit has seen every call
	return t
}

// admit runs when a call's headers arrive, before it has a goroutine or a buffer.
func (a *admission) admit(ctx context.Context, info *tap.Info) (context.Context, error) {
	who := callerOf(ctx)
	if err := a.calls.Take(who.Caller, 1); err != nil {
		return ctx, withCode(err)
	}
	t := &ticket{admission: a, who: who, received: sync.OnceFunc(func() { who.conn.expect(-1) })}
	who.conn.expect(1)
	end := func() {
		t.received()
		a.calls.Release(who.Caller, 1)
	}
	size := 0
	for key, values := range info.Header {
		for _, value := range values {
			size += len(key) + len(value) + itemBytes
		}
	}
	if err := t.hold(ctx, size); err != nil {
		end()
		return ctx, withCode(err)
	}
	context.AfterFunc(ctx, end)
	return context.WithValue(ctx, ticketKey{}, t), nil
}

// hold charges for size bytes of memory until ctx ends.
func (t *ticket) hold(ctx context.Context, size int) error {
	if size <= smallBytes {
		return nil
	}
	bytes := int64(size)
	if err := t.messages.Take(t.who.Caller, bytes); err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { t.messages.Release(t.who.Caller, bytes) })
	return nil
}

// holdRequest charges for a call's only request.
func (t *ticket) holdRequest(ctx context.Context, request any) error {
	t.received()
	message, ok := request.(proto.Message)
	if !ok {
		return fmt.Errorf("the request is a %T, and no protobuf message", request)
	}
	size := proto.Size(message)
	for descriptor, value := range message.ProtoReflect().Range {
		if descriptor.IsList() {
			size += value.List().Len() * itemBytes
		}
	}
	return t.hold(ctx, size)
}

// awaitTurn returns when the call may compute its reply.
func (t *ticket) awaitTurn(ctx context.Context) error {
	if err := t.turns.Wait(ctx, t.who.Caller); err != nil {
		return err
	}
	t.hasTurn = true
	return t.awaitRoom(ctx)
}

// awaitRoom comes before a call does anything, so that no change is made and then reported as refused.
func (t *ticket) awaitRoom(ctx context.Context) error {
	return t.messages.AwaitRoom(ctx, t.who.Caller, roomTimeout)
}

// awaitStreamRoom holds a stream back, as a slow reader would, while its caller has no room
// for another message. A stream calls it before it builds a large one, too.
func awaitStreamRoom(ctx context.Context) error {
	for ctx.Err() == nil {
		// Each refusal is reported, and the stream waits on.
		if ticketOf(ctx).awaitRoom(ctx) == nil {
			return nil
		}
	}
	return ctx.Err()
}

func (t *ticket) endTurn() {
	if t.hasTurn {
		t.hasTurn = false
		t.turns.Done(t.who.Caller)
	}
}

// outOfTurn lets the caller's other calls run while this one waits for something.
func outOfTurn(ctx context.Context, wait func() error) error {
	t := ticketOf(ctx)
	if !t.hasTurn {
		return wait()
	}
	t.endTurn()
	if err := wait(); err != nil {
		return err
	}
	return t.awaitTurn(ctx)
}
