package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

const (
	scaleInterval       = time.Second
	scaleFields         = 100
	streamsInConnection = 10
)

type scaleResult struct {
	cpu, jitter time.Duration
	bytes       int64
}

func measureScale(ctx context.Context, l *harness) ([]row, error) {
	small, err := l.runAtScale(ctx, 64, 100)
	if err != nil {
		return nil, err
	}
	large, err := l.runAtScale(ctx, 640, 1000)
	if err != nil {
		return nil, err
	}
	growth := float64(large.bytes) / float64(small.bytes)
	return []row{
		within("640 devices beside 64: CPU a second", large.cpu, small.cpu, 11),
		ratioWithin("the same: live memory", fmt.Sprintf("%.1f MB", megabytes(large.bytes)), fmt.Sprintf("%.1f MB", megabytes(small.bytes)), growth, 11),
		under("64 devices: sampling jitter, p99", small.jitter.Seconds()*1e3, 5, "ms"),
	}, nil
}

// runAtScale measures a child that samples 100 fields of each device, and streams them to this process.
func (l *harness) runAtScale(ctx context.Context, devices, streams int) (r scaleResult, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	socket := filepath.Join(l.dir, fmt.Sprint(devices, ".sock"))
	restore, err := useUnitTimerSlack()
	if err != nil {
		return r, err
	}
	node, err := startCoprocess(exec.CommandContext(ctx, self, nodeCommand, fmt.Sprint(devices), socket))
	restore()
	if err != nil {
		return r, err
	}
	defer node.stop()
	if _, err := fmt.Fscanln(node.stdout, &r.bytes, &r.jitter); err != nil {
		return r, err
	}
	report := func() error {
		fmt.Fprintln(node.stdin) // a failure shows in the answer
		_, err := fmt.Fscanln(node.stdout, &r.bytes, &r.jitter)
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	readers, ctx := errgroup.WithContext(ctx)
	var received atomic.Int64
	for first := 0; first < streams; first += streamsInConnection {
		readers.Go(func() error { return readStreams(ctx, socket, first, devices, &received) })
	}
	var c cost
	if err = errors.Join(sleep(ctx, settleTime), report()); err == nil {
		received.Store(0)
		c, err = rateOver(ctx, l.span, node.cmd.Process.Pid)
	}
	due := int64(streams*scaleFields) * int64(l.span/scaleInterval-1)
	got := received.Load()
	err = errors.Join(err, report())
	cancel()
	if ended := readers.Wait(); err != nil || got < due || r.jitter < 0 {
		return r, errors.Join(fmt.Errorf("%d of %d readings came", got, due), err, ended)
	}
	r.cpu = c.cpu
	return r, nil
}

// readStreams counts the readings of one connection's streams, each of which takes all fields of one device.
func readStreams(ctx context.Context, socket string, first, devices int, received *atomic.Int64) error {
	conn, err := dialSocket(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	var fields []string
	for _, id := range (shape{Fields: scaleFields}).fields() {
		fields = append(fields, id.String())
	}
	readers, ctx := errgroup.WithContext(ctx)
	for i := range streamsInConnection {
		request := &rdcdv1.StreamValuesRequest{Devices: []string{fmt.Sprint((first + i) % devices)}, Fields: fields, Interval: durationpb.New(scaleInterval)}
		readers.Go(func() error {
			stream, err := rdcdv1.NewTelemetryServiceClient(conn).StreamValues(ctx, request)
			for err == nil {
				var reply *rdcdv1.StreamValuesResponse
				reply, err = stream.Recv()
				received.Add(int64(len(reply.GetReadings())))
			}
			return err
		})
	}
	return readers.Wait()
}
