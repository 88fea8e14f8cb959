package e2e

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

const (
	floodSize     = 1500 // on each port
	scrapeRequest = "GET /metrics HTTP/1.1\r\nHost: rdcd\r\n\r\n"
)

// witness is a well-behaved client, whose one stream must last the whole run. It
// also has the slow counters read on every tick. It returns when it last heard.
func (c *chaos) witness() func() time.Time {
	stream, err := rdcdv1.NewTelemetryServiceClient(c.dial()).StreamValues(c.t.Context(), &rdcdv1.StreamValuesRequest{
		Fields: []string{"power_usage", "ecc_correct_total", "RDC_FI_GPU_ENERGY"}, Interval: durationpb.New(chaosTick),
	})
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		c.fail("%v", err)
	}
	var heard atomic.Int64
	go func() {
		for _, err := stream.Recv(); err == nil; _, err = stream.Recv() {
			heard.Store(int64(time.Since(c.began)))
		}
	}()
	return func() time.Time { return c.began.Add(time.Duration(heard.Load())) }
}

func (c *chaos) clientTrack(heard func() time.Time) *chaosTrack {
	return &chaosTrack{
		name: "clients",
		// Without root a greedy user is the same caller as the other clients, so they take turns.
		faults: append(c.greedyFaults(), []chaosFault{
			{name: "clients never read", hold: outlast, inject: c.neverRead},
			{name: "clients vanish", inject: c.vanish},
			{name: "thousands of connections", hold: 2 * time.Second, inject: c.flood},
		}...),
		recovered: func(since time.Time) error {
			if heard().Before(since) {
				return errors.New("the well-behaved stream is silent")
			}
			// The daemon refuses this host until it has seen the flood's connections close.
			conn, _, err := c.openStream()
			return errors.Join(err, conn.Close())
		},
	}
}

func (c *chaos) connect(address string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		c.fail("%v", err)
	}
	tcp := conn.(*net.TCPConn)
	_ = tcp.SetLinger(0) // so that Close resets the connection
	return tcp
}

// openStream reads the first message of a stream, and returns the socket beneath it.
func (c *chaos) openStream() (*grpc.ClientConn, net.Conn, error) {
	socket := c.connect(c.grpc)
	var used atomic.Bool
	conn, err := grpc.NewClient("passthrough:///"+c.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10), grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return socket, nil
		}))
	if err != nil {
		c.fail("%v", err)
	}
	stream, err := rdcdv1.NewTelemetryServiceClient(conn).StreamValues(c.t.Context(), &rdcdv1.StreamValuesRequest{Interval: durationpb.New(chaosTick / 5)})
	if err == nil {
		_, err = stream.Recv()
	}
	return conn, socket, err
}

func (c *chaos) mustOpenStream() (*grpc.ClientConn, net.Conn) {
	conn, socket, err := c.openStream()
	if err != nil {
		c.fail("%v", err)
	}
	return conn, socket
}

func closeAll(open []io.Closer) func() {
	return func() {
		for _, conn := range open {
			conn.Close()
		}
	}
}

func (c *chaos) neverRead(*rand.Rand) func() {
	var open []io.Closer
	for range 2 {
		stream, _ := c.mustOpenStream()
		scraper := c.connect(c.metrics)
		_ = scraper.SetReadBuffer(1024)
		if _, err := io.WriteString(scraper, strings.Repeat(scrapeRequest, 200)); err != nil {
			c.fail("%v", err)
		}
		open = append(open, stream, scraper)
	}
	return closeAll(open)
}

func (c *chaos) vanish(r *rand.Rand) func() {
	for range 10 {
		stream, socket := c.mustOpenStream()
		scraper := c.connect(c.metrics)
		_, writeErr := io.WriteString(scraper, scrapeRequest)
		_, readErr := io.CopyN(io.Discard, scraper, r.Int64N(4096))
		if err := errors.Join(writeErr, readErr); err != nil {
			c.fail("%v", err)
		}
		closeAll([]io.Closer{socket, scraper, stream})()
	}
	return nothingToHeal
}

// flood opens its connections while scrapes go on, and keeps them.
func (c *chaos) flood(*rand.Rand) func() {
	var open []io.Closer
	done := make(chan error, 1)
	go func() {
		defer close(done)
		for i := range 2 * floodSize {
			conn, err := net.Dial("tcp", []string{c.metrics, c.grpc}[i%2])
			if err != nil {
				done <- err
				return
			}
			open = append(open, conn)
		}
	}()
	for {
		select {
		case err := <-done:
			if err != nil {
				c.fail("%v", err)
			}
			return closeAll(open)
		default:
			c.judgeScrape()
		}
	}
}
