package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

// namesInCell is how many devices or fields the table names. JSON has them all.
const namesInCell = 2

func watchesCommand() *cobra.Command {
	cmd := clientCommand(&cobra.Command{
		Use:   "watches",
		Short: "List who has which fields sampled",
		Args:  cobra.NoArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		watches, err := listWatches(ctx, in)
		if err != nil {
			return err
		}
		return writeWatches(in, watches)
	})
	cmd.AddCommand(endWatchesCommand())
	return cmd
}

func endWatchesCommand() *cobra.Command {
	var caller string
	cmd := clientCommand(&cobra.Command{
		Use:     "end [NUMBER...]",
		Short:   "End watches, and list those that were ended",
		Example: "  rdcd watches end 17\n  rdcd watches end --caller 'uid 1000'",
		Args:    cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		watches, err := listWatches(ctx, in)
		if err != nil {
			return err
		}
		if watches, err = chooseWatches(watches, in.args, caller); err != nil {
			return err
		}
		for _, w := range watches {
			// One that has ended meanwhile, perhaps with another part of its RDC watch, is no failure.
			if _, err := in.EndWatch(ctx, &rdcdv1.EndWatchRequest{Number: w.Number}); err != nil && status.Code(err) != codes.NotFound {
				return err
			}
		}
		return writeWatches(in, watches)
	})
	cmd.Flags().StringVar(&caller, "caller", "", "end every watch of the caller with this `name` in the list")
	return cmd
}

func chooseWatches(watches []watchReport, numbers []string, caller string) (chosen []watchReport, _ error) {
	if (len(numbers) == 0) == (caller == "") {
		return nil, errors.New("give either the numbers of watches, or --caller")
	}
	if caller != "" {
		chosen = slices.DeleteFunc(watches, func(w watchReport) bool { return w.Caller != caller })
		if len(chosen) == 0 {
			return nil, fmt.Errorf("caller %q has no watch; `rdcd watches` lists them", caller)
		}
	}
	for _, number := range numbers {
		at := slices.IndexFunc(watches, func(w watchReport) bool { return strconv.FormatUint(w.Number, 10) == number })
		if at < 0 {
			return nil, fmt.Errorf("no watch %q; `rdcd watches` lists them", number)
		}
		chosen = append(chosen, watches[at])
	}
	return chosen, nil
}

type watchReport struct {
	Number           uint64    `json:"number"`
	Caller           string    `json:"caller,omitempty"`
	Origin           string    `json:"origin,omitempty"`
	Devices          []string  `json:"devices,omitempty"`
	Fields           []string  `json:"fields"`
	Profiler         bool      `json:"profiler"`
	IntervalSeconds  float64   `json:"interval_seconds"`
	SamplesPerSecond uint64    `json:"samples_per_second"`
	Started          time.Time `json:"started"`
	Expires          time.Time `json:"expires,omitzero"`
	Simulated        bool      `json:"simulated,omitempty"`
}

func listWatches(ctx context.Context, in invocation) ([]watchReport, error) {
	reports := []watchReport{}
	for request := new(rdcdv1.ListWatchesRequest); ; {
		reply, err := in.ListWatches(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, w := range reply.GetWatches() {
			reports = append(reports, newWatchReport(w, reply.GetSimulated()))
		}
		request.PageToken = reply.GetNextPageToken()
		if request.PageToken == "" {
			return reports, nil
		}
	}
}

func newWatchReport(w *rdcdv1.WatchInfo, simulated bool) watchReport {
	report := watchReport{
		Number: w.GetNumber(), Caller: w.GetCaller(), Origin: w.GetOrigin(), Devices: w.GetDevices(),
		IntervalSeconds: w.GetInterval().AsDuration().Seconds(), SamplesPerSecond: w.GetSamplesPerSecond(),
		Started: w.GetStartTime().AsTime(), Simulated: simulated,
	}
	if w.GetExpireTime() != nil {
		report.Expires = w.GetExpireTime().AsTime()
	}
	for _, id := range w.GetFieldIds() {
		report.Fields = append(report.Fields, field.ID(id).String())
		if f, ok := field.ByID(field.ID(id)); ok && f.Profiler {
			report.Profiler = true
		}
	}
	return report
}

func writeWatches(in invocation, watches []watchReport) error {
	if in.format == formatJSON {
		return writeJSON(in.cmd.OutOrStdout(), watches, "  ")
	}
	p := newPage(in.Status.GetSimulated())
	p.row("NUMBER", "CALLER", "ORIGIN", "INTERVAL", "SAMPLES/S", "PROFILER", "EXPIRES", "DEVICES", "FIELDS")
	for _, w := range watches {
		var profiler, expires string
		if w.Profiler {
			profiler = "yes"
		}
		if !w.Expires.IsZero() {
			expires = localTime(w.Expires)
		}
		p.row(fmt.Sprint(w.Number), cmp.Or(w.Caller, "the daemon"), w.Origin, fmt.Sprintf("%gs", w.IntervalSeconds),
			fmt.Sprint(w.SamplesPerSecond), profiler, expires, cmp.Or(firstNames(w.Devices), "all"), firstNames(w.Fields))
	}
	return p.write(in.cmd.OutOrStdout())
}

func firstNames(names []string) string {
	if len(names) <= namesInCell {
		return strings.Join(names, ",")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesInCell], ","), len(names)-namesInCell)
}
