package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

// eventColumns has fixed widths, so that rows line up which are printed hours apart.
const eventColumns = "%-19s  %-3s  %-12s  %-17s  %5s  %-11s  %-11s  %s\n"

// eventBatch is a reply of either call.
type eventBatch interface {
	GetEvents() []*rdcdv1.Event
	GetMissed() uint64
	GetSimulated() bool
}

func eventsCommand() *cobra.Command {
	var follow bool
	cmd := clientCommand(&cobra.Command{
		Use:     "events [GPU...]",
		Short:   "List resets, timeouts, page faults, hardware errors and Xids",
		Example: "  rdcd events\n  rdcd events --follow --output json 0 0000:0c:00.0",
		Args:    cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		if follow {
			return followEvents(ctx, in)
		}
		reply, err := rdcdv1.NewEventServiceClient(in.GRPC).ListEvents(ctx, &rdcdv1.ListEventsRequest{Devices: in.args})
		if err != nil {
			return err
		}
		if in.format == formatTable && len(reply.GetEvents()) == 0 && reply.GetMissed() == 0 {
			p := newPage(reply.GetSimulated())
			p.row("No event has been seen. `rdcd status` shows whether the kernel log is read.")
			return p.write(in.cmd.OutOrStdout())
		}
		return writeEvents(in, reply, true)
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on to print each new event")
	return cmd
}

func followEvents(ctx context.Context, in invocation) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	in.PreferSocket(ctx) // on loopback all users share one caller's limits
	stream, err := rdcdv1.NewEventServiceClient(in.GRPC).StreamEvents(ctx, &rdcdv1.StreamEventsRequest{Devices: in.args})
	for first := true; err == nil; first = false {
		var batch *rdcdv1.StreamEventsResponse
		batch, err = stream.Recv()
		if err == nil {
			err = writeEvents(in, batch, first)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func writeEvents(in invocation, batch eventBatch, first bool) error {
	if n := batch.GetMissed(); n > 0 {
		in.cmd.PrintErrf("%d earlier events, of any GPU, are no longer kept\n", n)
	}
	if in.format == formatJSON {
		for _, event := range batch.GetEvents() {
			if err := writeJSON(in.cmd.OutOrStdout(), newEventReport(event, batch.GetSimulated()), ""); err != nil {
				return err
			}
		}
		return nil
	}
	var table strings.Builder
	if first {
		table.WriteString(newPage(batch.GetSimulated()).String())
		fmt.Fprintf(&table, eventColumns, "TIME", "GPU", "PCI", "KIND", "COUNT", "IMPACT", "REMEDY", "MESSAGE")
	}
	for _, event := range batch.GetEvents() {
		id := event.GetDevice()
		gpu := "-"
		message := terminal.Printable(event.GetMessage())
		if indexOf(id) != nil {
			gpu = deviceLabel(id)
		}
		if event.GetPast() {
			message = "(before rdcd started) " + message
		}
		fmt.Fprintf(&table, eventColumns, event.GetTime().AsTime().Local().Format(time.DateTime), gpu,
			terminal.Printable(cmp.Or(id.GetPci(), "node")), terminal.Printable(event.GetKind()), fmt.Sprint(event.GetCount()),
			terminal.Printable(cmp.Or(event.GetImpact(), "-")), terminal.Printable(cmp.Or(event.GetRemedy(), "-")), message)
	}
	_, err := fmt.Fprint(in.cmd.OutOrStdout(), table.String())
	return err
}

type eventReport struct {
	Sequence  uint64    `json:"sequence"`
	Time      time.Time `json:"time"`
	GPU       *uint32   `json:"gpu,omitempty"`
	PCI       string    `json:"pci"`
	Partition *uint32   `json:"partition,omitempty"`
	Kind      string    `json:"kind"`
	Code      uint64    `json:"code,omitempty"`
	Count     uint64    `json:"count"`
	Message   string    `json:"message"`
	Impact    string    `json:"impact,omitempty"`
	Remedy    string    `json:"remedy,omitempty"`
	Recovered bool      `json:"recovered,omitempty"`
	NodeWide  bool      `json:"node_wide,omitempty"`
	Source    string    `json:"source,omitempty"`
	Past      bool      `json:"past,omitempty"`
	HiveWide  bool      `json:"hive_wide,omitempty"`
	Simulated bool      `json:"simulated,omitempty"`
}

func newEventReport(e *rdcdv1.Event, simulated bool) eventReport {
	id := e.GetDevice()
	return eventReport{
		Sequence: e.GetSequence(), Time: e.GetTime().AsTime(), GPU: indexOf(id), PCI: id.GetPci(), Partition: partitionOf(id),
		Kind: e.GetKind(), Code: e.GetCode(), Count: e.GetCount(), Message: e.GetMessage(), Source: e.GetSource(),
		Impact: e.GetImpact(), Remedy: e.GetRemedy(), Recovered: e.GetRecovered(), NodeWide: e.GetNodeWide(),
		Past: e.GetPast(), HiveWide: e.GetHiveWide(), Simulated: simulated,
	}
}
