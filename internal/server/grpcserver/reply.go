package grpcserver

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

const (
	// minReplyBytes is just over the size below which gRPC does not say when it is done with a buffer.
	minReplyBytes = 1<<10 + 1
	// streamBytes is what gRPC keeps of a call while its reply is unsent.
	streamBytes = 2 << 10
)

// reply is an encoded message. gRPC queues a reply for as long as the client does not
// read, even after the call has ended, and the only sign that it is done is that
// it returns the buffer to its pool. So each reply is its own mem.BufferPool, and counts
// against its caller until Put is called.
type reply struct {
	data []byte
	// done ends the charge, and closes sent. It may be called more than once.
	done      func()
	sent      chan struct{}
	ifDropped runtime.Cleanup
}

func (t *ticket) encode(message any) (*reply, error) {
	m, ok := message.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("the reply is a %T, and no protobuf message", message)
	}
	buffer := make([]byte, 0, max(proto.Size(m), minReplyBytes))
	data, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(buffer, m)
	if err != nil {
		return nil, err
	}
	bytes := int64(cap(data) + streamBytes)
	sent := make(chan struct{})
	t.messages.Add(t.who.Caller, bytes)
	release := sync.OnceFunc(func() {
		t.messages.Release(t.who.Caller, bytes)
		close(sent)
	})
	// gRPC drops a reply without returning its buffer if the connection closes, or
	// if the call is cancelled just as the reply is queued.
	stop := context.AfterFunc(t.who.conn.open, release)
	done := func() {
		stop()
		release()
	}
	r := &reply{data: data, done: done, sent: sent}
	r.ifDropped = runtime.AddCleanup(r, func(done func()) { done() }, done)
	return r, nil
}

// Get implements mem.BufferPool.
func (*reply) Get(length int) *[]byte { return new(make([]byte, length)) }

// Put implements mem.BufferPool.
func (r *reply) Put(*[]byte) {
	r.ifDropped.Stop()
	r.done()
}

// replyCodec is the protobuf codec, but passes on a reply that is encoded already.
type replyCodec struct{ encoding.CodecV2 }

func (c replyCodec) Marshal(message any) (mem.BufferSlice, error) {
	if r, ok := message.(*reply); ok {
		return mem.BufferSlice{mem.NewBuffer(&r.data, r)}, nil
	}
	return c.CodecV2.Marshal(message)
}

// limitedStream is a stream whose messages count against its caller.
type limitedStream struct {
	grpc.ServerStream
	ctx    context.Context
	ticket *ticket
	// oneRequest is set unless the client streams too.
	oneRequest bool
}

func (s limitedStream) Context() context.Context { return s.ctx }

func (s limitedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil || !s.oneRequest {
		return err
	}
	return s.ticket.holdRequest(s.ctx, request)
}

// SendMsg returns once the message has left, so a client that does not read holds only one.
func (s limitedStream) SendMsg(message any) error {
	if err := awaitStreamRoom(s.ctx); err != nil {
		return err
	}
	r, err := s.ticket.encode(message)
	if err != nil {
		return err
	}
	if err := s.ServerStream.SendMsg(r); err != nil {
		return err
	}
	select {
	case <-r.sent:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}
