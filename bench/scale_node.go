package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/daemon"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
)

// nodeCommand is the first argument of the child that serves the scale benchmark.
const nodeCommand = "node"

// timedSource is a synthetic source with a queue for each device.
// It notes how far each read is from one interval after the last.
type timedSource struct {
	*synthetic
	mu     sync.Mutex
	last   map[source.Queue]time.Time
	jitter []time.Duration
}

func (t *timedSource) Capabilities() source.Capabilities { return source.Capabilities{Source: t} }

func (t *timedSource) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	now := time.Now()
	queue := t.description.Queues.Of(pairs[0])
	t.mu.Lock()
	if last, ok := t.last[queue]; ok {
		t.jitter = append(t.jitter, (now.Sub(last) - scaleInterval).Abs())
	}
	t.last[queue] = now
	t.mu.Unlock()
	return t.synthetic.Read(ctx, pairs, dst)
}

// restart returns the p99 of the jitter so far, or -1 if no read was timed.
func (t *timedSource) restart() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	jitter := t.jitter
	t.last = map[source.Queue]time.Time{}
	t.jitter = nil
	if len(jitter) == 0 {
		return -1
	}
	return quantile(jitter, 0.99)
}

// serveNode runs the engine and the gRPC server as the daemon does, until its
// input ends. At its start and for each line of input, it prints its live bytes
// and the jitter since the last line, in nanoseconds.
func serveNode(devices, socket string) error {
	daemon.LimitProcessors()
	count, err := strconv.Atoi(devices)
	if err != nil {
		return err
	}
	size := shape{Devices: count, Fields: scaleFields}
	src := &timedSource{synthetic: newSynthetic(size), last: map[source.Queue]time.Time{}}
	src.description.Queues.PerGPU = true
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	engine, stop, err := runEngine(ctx, src, telemetry.Spec{Fields: size.fields(), Interval: scaleInterval})
	if err != nil {
		return err
	}
	defer stop()
	server, err := grpcserver.Listen(grpcserver.Options{Engine: engine, Address: "127.0.0.1:0", Socket: socket})
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	for stdin, more := bufio.NewScanner(os.Stdin), true; more; more = stdin.Scan() {
		jitter := src.restart()
		// Between two passes, so that no reply in flight is counted at either size.
		time.Sleep(tick.Until(scaleInterval) + scaleInterval*2/3)
		bytes := liveBytes()
		src.restart() // the collection is no part of the timing
		fmt.Println(bytes, int64(jitter))
	}
	cancel()
	return <-served
}
