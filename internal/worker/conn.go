package worker

import (
	"bufio"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// conn is the daemon's end of the protocol with one process.
//
// A call's deadline is the read deadline of the reply pipe. It therefore holds
// even if the caller has given up, and the next call first waits for the
// abandoned reply, so that requests never pile up behind a hang.
type conn struct {
	// alive ends when the worker is of no more use, with the first cause given to end.
	alive     context.Context
	end       context.CancelCauseFunc
	pipes     pipes
	timings   Timings
	sendEvent func(source.Event)

	announcements chan announcement // holds the newest only
	replies       chan []byte

	// busy is held for a sequence of calls, and guards the group below it.
	busy       chan struct{}
	request    []byte
	decoder    replyDecoder
	unanswered bool
	hasRead    bool
	sent       watchState

	mu          sync.Mutex
	described   bool
	calling     bool
	began       time.Time
	deadline    time.Time
	progress    func(source.Progress) // of the call in flight; may be nil
	askingAbout device.Address        // the GPU of the latest progress
}

func newConn(p pipes, t Timings) *conn {
	alive, end := context.WithCancelCause(context.Background())
	return &conn{
		alive: alive, end: end, pipes: p, timings: t,
		announcements: make(chan announcement, 1),
		replies:       make(chan []byte, 1),
		busy:          make(chan struct{}, 1),
		sent:          watchState{watched: map[source.Pair]struct{}{}},
	}
}

// listen takes the worker's frames until it fails or ends.
func (c *conn) listen() {
	frames := frameReader{r: bufio.NewReaderSize(c.pipes.replies, 64<<10)}
	var reply []byte
	var err error
	for err == nil {
		var kind frameKind
		if kind, err = frames.next(); err != nil {
			break
		}
		switch kind {
		case frameReply:
			reply, err = c.takeReply(&frames, reply)
		case frameDescription:
			err = c.takeDescription(&frames)
		case frameEvent:
			err = c.takeEvent(&frames)
		case frameProgress:
			err = c.takeProgress(&frames)
		default:
			err = errMalformed
		}
	}
	c.fail(err)
}

// fail ends the worker for an error on a pipe.
func (c *conn) fail(err error) {
	switch {
	case errors.Is(err, errMalformed):
		c.end(err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.mu.Lock()
		defer c.mu.Unlock()
		c.end(&hangError{after: c.deadline.Sub(c.began), gpu: c.askingAbout})
	default:
		// A closed pipe nearly always means an exit, which has more to say.
		select {
		case <-c.alive.Done():
		case <-time.After(c.timings.Call):
			c.end(errors.New("closed its pipe"))
		}
	}
}

// endAsHung ends a worker that has not described itself in time.
func (c *conn) endAsHung() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(&hangError{after: c.timings.Start, gpu: c.askingAbout})
}

// takeReply may reuse buf: a new call means that the last reply was decoded.
func (c *conn) takeReply(frames *frameReader, buf []byte) ([]byte, error) {
	c.mu.Lock()
	asked := c.calling
	c.mu.Unlock()
	if !asked {
		return buf, errMalformed
	}
	buf, err := frames.payload(buf)
	if err != nil {
		return buf, err
	}
	c.mu.Lock()
	c.calling = false
	_ = c.pipes.replies.SetReadDeadline(time.Time{})
	c.mu.Unlock()
	c.replies <- buf
	return buf, nil
}

func (c *conn) takeDescription(frames *frameReader) error {
	d, err := readJSON[announcement](frames)
	if err != nil {
		return err
	}
	if !slices.Contains(source.States(), d.State) {
		return errMalformed
	}
	c.mu.Lock()
	c.described = true
	c.mu.Unlock()
	select {
	case <-c.announcements:
	default:
	}
	c.announcements <- d
	return nil
}

func (c *conn) takeEvent(frames *frameReader) error {
	event, err := readJSON[source.Event](frames)
	if err == nil {
		c.sendEvent(event)
	}
	return err
}

// takeProgress renews the deadline of the call in flight, and tells its caller.
func (c *conn) takeProgress(frames *frameReader) error {
	progress, err := readJSON[source.Progress](frames)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if renewed := time.Now().Add(c.timings.Call); c.calling && renewed.After(c.deadline) {
		c.deadline = renewed
		_ = c.pipes.replies.SetReadDeadline(renewed)
	}
	c.askingAbout = progress.GPU
	if c.progress != nil {
		c.progress(progress)
	}
	return nil
}

func (c *conn) setProgress(report func(source.Progress)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = report
}

// open tells a new worker what to run. Its answer is a description.
func (c *conn) open(o openRequest) {
	_ = c.pipes.requests.SetWriteDeadline(time.Now().Add(c.timings.Start))
	// A worker that cannot take this has exited, or will miss its deadline.
	_ = writeFrame(c.pipes.requests, jsonFrame(nil, frameOpen, o))
}

func (c *conn) askToStop() bool {
	_ = c.pipes.requests.SetWriteDeadline(time.Now().Add(c.timings.Grace))
	return writeFrame(c.pipes.requests, beginFrame(nil, frameStop)) == nil
}

// acquire waits until the worker is free. Unless it fails, release must follow.
func (c *conn) acquire(ctx context.Context) error {
	select {
	case c.busy <- struct{}{}:
	case <-c.alive.Done():
		return context.Cause(c.alive)
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.unanswered {
		if _, err := c.awaitReply(ctx); err != nil {
			c.release()
			return err
		}
	}
	return nil
}

func (c *conn) release() { <-c.busy }

// sendPairs starts a call, which awaitSamples completes.
func (c *conn) sendPairs(kind frameKind, pairs []source.Pair) {
	c.request = beginFrame(c.request, kind)
	for _, p := range pairs {
		c.request = appendPair(c.request, p)
	}
	c.send(time.Duration(len(pairs)) * c.timings.PerPair)
	c.hasRead = c.hasRead || kind == frameRead
}

func (c *conn) sendDevices(devices []device.Device) {
	c.request = jsonFrame(c.request, frameDevices, devices)
	c.send(0)
}

func (c *conn) send(extra time.Duration) {
	if !c.hasRead {
		extra += c.timings.FirstCall
	}
	c.mu.Lock()
	c.calling = true
	c.askingAbout = device.Address{}
	c.began = time.Now()
	c.deadline = c.began.Add(c.timings.Call + extra)
	_ = c.pipes.replies.SetReadDeadline(c.deadline)
	_ = c.pipes.requests.SetWriteDeadline(c.deadline)
	c.mu.Unlock()
	c.unanswered = true
	// A request that was not written is not answered, which listen reports.
	_ = writeFrame(c.pipes.requests, c.request)
}

// awaitSamples waits for the reply to a call. The message is the source's own error.
func (c *conn) awaitSamples(ctx context.Context, dst []source.Sample) (_ []source.Sample, message string, err error) {
	reply, err := c.awaitReply(ctx)
	if err != nil {
		return dst, "", err
	}
	if dst, message, err = c.decoder.decode(dst, reply); err != nil {
		c.end(err)
	}
	return dst, message, err
}

func (c *conn) awaitReply(ctx context.Context) ([]byte, error) {
	select {
	case reply := <-c.replies:
		c.unanswered = false
		return reply, nil
	case <-c.alive.Done():
		return nil, context.Cause(c.alive)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
