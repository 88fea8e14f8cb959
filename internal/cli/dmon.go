package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// overviewFields fit on one line of a terminal, and never need the profiler.
var overviewFields = []string{"GPU_UTIL", "POWER_USAGE", "GPU_TEMP", "GPU_CLOCK", "MEM_CLOCK", "GPU_MEMORY_USAGE"}

// A live table shows late values in its next round, so it need not wait for them.
const liveTableWait = 2 * time.Second

type dmon struct {
	fields, gpus   []string
	interval, wait time.Duration
	count          uint
}

// snapshot is one reading for each device and field.
type snapshot struct {
	time      time.Time
	simulated bool
	readings  []*rdcdv1.Reading
}

func dmonCommand() *cobra.Command {
	var d dmon
	cmd := clientCommand(&cobra.Command{
		Use:     "dmon",
		Short:   "Watch fields live, as a table, JSON lines or CSV",
		Example: "  rdcd dmon\n  rdcd dmon --fields 300,gpu_temp --gpus 0,1 --count 1 --output json",
		Args:    cobra.NoArgs,
	}, allFormats, d.run)
	flags := cmd.Flags()
	flags.StringSliceVarP(&d.fields, "fields", "f", overviewFields, "ids, names and the sets default, profiler and all")
	flags.StringSliceVarP(&d.gpus, "gpus", "g", nil, "indexes (0), partitions (0.1) and PCI addresses (default all)")
	flags.DurationVarP(&d.interval, "interval", "i", time.Second, "time between rounds")
	flags.UintVarP(&d.count, "count", "c", 0, "stop after this many rounds (default never)")
	flags.DurationVar(&d.wait, "wait", 30*time.Second, "how long the first round waits for first samples; 2s for an endless table")
	return cmd
}

func (d *dmon) run(ctx context.Context, in invocation) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	in.PreferSocket(ctx) // on loopback all users share one caller's limits
	stream, err := in.StreamSnapshots(ctx, d.request(in))
	if err == nil {
		err = d.follow(stream, newPrinter(in.format, in.cmd.OutOrStdout(), d.count != 1))
	}
	if ctx.Err() != nil && d.count == 0 {
		return nil
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted before --count rounds were printed")
	}
	return err
}

func (d *dmon) request(in invocation) *rdcdv1.StreamSnapshotsRequest {
	flags := in.cmd.Flags()
	request := &rdcdv1.StreamSnapshotsRequest{Devices: d.gpus, Fields: d.fields, Wait: durationpb.New(d.wait)}
	// Without an interval, fields that are expensive to read keep their longer default.
	if flags.Changed("interval") {
		request.Interval = durationpb.New(d.interval)
	}
	if in.format == formatTable && d.count == 0 && !flags.Changed("wait") {
		request.Wait = durationpb.New(liveTableWait)
	}
	return request
}

func (d *dmon) follow(stream grpc.ServerStreamingClient[rdcdv1.StreamSnapshotsResponse], show printer) error {
	for round := uint(0); d.count == 0 || round < d.count; round++ {
		s, err := receive(stream)
		if err != nil {
			return err
		}
		if err := show(s); err != nil {
			return err
		}
	}
	return nil
}

func receive(stream grpc.ServerStreamingClient[rdcdv1.StreamSnapshotsResponse]) (snapshot, error) {
	var s snapshot
	for {
		part, err := stream.Recv()
		if err != nil {
			return snapshot{}, err
		}
		s = snapshot{part.GetTime().AsTime(), part.GetSimulated(), append(s.readings, part.GetReadings()...)}
		if !part.GetContinued() {
			return s, nil
		}
	}
}
