package grpcserver

import (
	"context"
	"net"
	"sync"

	"github.com/rdcd/rdcd/internal/limit"
)

// maxArrivingBytes is the most that gRPC buffers for one call: a request, and a window beyond it.
const maxArrivingBytes = maxRequestBytes + streamWindowBytes

var arrivingShare = limit.Share{
	Limit: limit.Limit{Name: "arriving_requests", Fix: "send fewer large requests at once"},
	Size:  8 << 20, Unit: "bytes of requests that have only partly arrived",
}

// connection is a client's connection after its handshake. gRPC buffers a request until
// it is whole, where no interceptor sees it. So whatever is read while a request is
// expected counts against the caller, and past the limit the connection fails.
type connection struct {
	net.Conn
	who      limit.Caller
	arriving *limit.Quota
	// open ends with the connection.
	open context.Context
	end  context.CancelFunc

	mu sync.Mutex
	// expected counts the calls whose request has not arrived, and held is the charge for them.
	expected, held int64
}

func newConnection(conn net.Conn, who limit.Caller, arriving *limit.Quota) *connection {
	open, end := context.WithCancel(context.Background())
	return &connection{Conn: conn, who: who, arriving: arriving, open: open, end: end}
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	more := min(int64(n), c.expected*maxArrivingBytes-c.held)
	if more == 0 {
		return n, err
	}
	if err := c.arriving.Take(c.who, more); err != nil {
		return 0, err
	}
	c.held += more
	return n, err
}

// expect changes the number of requests that have yet to arrive.
func (c *connection) expect(change int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expected += change
	if excess := c.held - c.expected*maxArrivingBytes; excess > 0 {
		c.held -= excess
		c.arriving.Release(c.who, excess)
	}
}

func (c *connection) Close() error {
	c.end()
	return c.Conn.Close()
}
