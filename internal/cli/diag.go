package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/terminal"
)

// RunTestsFunc runs the tests without a daemon. It sends what DiagService.RunTests would.
type RunTestsFunc func(context.Context, *rdcdv1.RunTestsRequest, func(*rdcdv1.RunTestsResponse) error) error

type diagFlags struct {
	target                                client.Target
	output                                *formatFlag
	gpus                                  []string
	job                                   string
	duration                              time.Duration
	thresholds                            map[string]string
	force, forgetSpeeds, standalone, last bool
}

// DiagCommand returns `rdcd diag`, which calls standalone if there is no daemon.
func DiagCommand(standalone RunTestsFunc) *cobra.Command {
	f := new(diagFlags)
	cmd := &cobra.Command{
		Use:   "diag",
		Short: "Test that free GPUs compute rightly and at full speed",
		Long: "Diag tests memory, arithmetic, bandwidth and a sustained load, in a few seconds. With no daemon it runs by itself.\n" +
			"It exits with 0 if every GPU passed, 1 if one failed, and 2 if one could not be tested.",
		Example: "  rdcd diag\n  rdcd diag --gpus 2,3 --duration 10m",
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := f.run(cmd, args, standalone)
			if err == nil {
				err = report.print(cmd.OutOrStdout(), f.output.value)
			}
			if err != nil {
				return err
			}
			if code := report.exitStatus(); code != 0 {
				return ExitError{Code: code}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	addTargetFlags(flags, &f.target)
	f.output = addOutputFlag(flags, tableOrJSON)
	flags.StringSliceVarP(&f.gpus, "gpus", "g", nil, "indexes and PCI addresses (default all)")
	flags.StringVar(&f.job, "job", "", "test the GPUs in the daemon's record of this job `ID`, such as slurm/7")
	flags.DurationVar(&f.duration, "duration", 0, "how long the load lasts, for a burn-in (default 3s)")
	flags.BoolVar(&f.force, "force", false, "also test GPUs that have processes, which takes their free memory and slows them")
	flags.StringToStringVar(&f.thresholds, "thresholds", nil, "thresholds to change for this run, each `NAME=VALUE`, such as same-model=0.9")
	flags.BoolVar(&f.forgetSpeeds, "forget-speeds", false, "do not compare with these GPUs' earlier speeds, and drop those")
	flags.BoolVar(&f.standalone, "standalone", false, "run without a daemon even if there is one; nothing is saved")
	flags.BoolVar(&f.last, "last", false, "run nothing, and show the daemon's saved results")
	exitUnknownOnError(cmd)
	return cmd
}

func (f *diagFlags) run(cmd *cobra.Command, args []string, standalone RunTestsFunc) (*diagReport, error) {
	switch {
	case len(args) > 0:
		return nil, fmt.Errorf("unexpected argument %q; name GPUs with --gpus", args[0])
	case cmd.Flags().Changed("gpus") && strings.TrimSpace(strings.Join(f.gpus, "")) == "":
		// An epilog's variable is empty for a job without GPUs, and must not mean all of them.
		return nil, errors.New("--gpus is empty; leave it out to test every GPU")
	case cmd.Flags().Changed("job") && (f.job == "" || len(f.gpus) > 0 || f.standalone):
		return nil, errors.New("--job needs a job's id and a daemon, and cannot go with --gpus or --standalone")
	case f.last && f.standalone:
		return nil, errors.New("--last needs a daemon; drop --standalone")
	}
	request := &rdcdv1.RunTestsRequest{Devices: f.gpus, Force: f.force, Thresholds: f.thresholds, ForgetSpeeds: f.forgetSpeeds}
	if cmd.Flags().Changed("duration") {
		request.Duration = durationpb.New(f.duration)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	receiver := &diagReceiver{progress: cmd.ErrOrStderr()}
	var err error
	if !f.standalone {
		err = f.throughDaemon(ctx, request, receiver)
	}
	needsDaemon := f.target.IsNamed() || f.last || f.job != ""
	if f.standalone || errors.Is(err, client.ErrNoDaemon) && !needsDaemon {
		fmt.Fprintln(receiver.progress, "Testing without a daemon: the results are not saved.")
		err = standalone(ctx, request, receiver.receive)
	}
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	return &receiver.report, err
}

func (f *diagFlags) throughDaemon(ctx context.Context, request *rdcdv1.RunTestsRequest, receiver *diagReceiver) error {
	conn, err := f.target.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.PreferSocket(ctx)
	if f.job != "" {
		if request.Devices, err = gpusOfJob(ctx, conn, f.job); err != nil {
			return err
		}
	}
	service := rdcdv1.NewDiagServiceClient(conn.GRPC)
	if f.last {
		reply, err := service.ListTestResults(ctx, &rdcdv1.ListTestResultsRequest{Devices: request.GetDevices()})
		receiver.report = newDiagReport(reply.GetResults(), reply.GetSimulated())
		receiver.report.saved = true
		return conn.Explain(err)
	}
	stream, err := service.RunTests(ctx, request)
	for err == nil {
		var reply *rdcdv1.RunTestsResponse
		if reply, err = stream.Recv(); err == nil {
			err = receiver.receive(reply)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return conn.Explain(err)
}

// gpusOfJob returns PCI addresses, and never none, which would mean every GPU.
func gpusOfJob(ctx context.Context, conn *client.Conn, id string) (gpus []string, _ error) {
	reply, err := jobService(conn).GetJob(ctx, &rdcdv1.GetJobRequest{Id: id})
	if err != nil {
		return nil, conn.Explain(err)
	}
	for _, usage := range reply.GetJob().GetDevices() {
		gpus = append(gpus, usage.GetDevice().GetPci())
	}
	if len(gpus) == 0 {
		return nil, fmt.Errorf("the record of job %q has no GPU", id)
	}
	return gpus, nil
}

// diagReceiver prints progress as lines, which suit a log as well as a terminal.
type diagReceiver struct {
	progress io.Writer
	printed  []string
	began    time.Time
	report   diagReport
}

func (r *diagReceiver) receive(reply *rdcdv1.RunTestsResponse) error {
	// A load that is over within seconds needs no running figure.
	const quietFor = 10 * time.Second
	if reply.GetStep() == "" {
		r.report = newDiagReport(reply.GetResults(), reply.GetSimulated())
		return nil
	}
	if r.began.IsZero() {
		r.began = time.Now()
	}
	line := terminal.Printable(reply.GetStep()) + " ..."
	if tenths := int(10 * reply.GetDone()); tenths > 0 && time.Since(r.began) > quietFor {
		line += fmt.Sprintf(" %d %%", 10*tenths)
	}
	if !slices.Contains(r.printed, line) {
		r.printed = append(r.printed, line)
		fmt.Fprintln(r.progress, line)
	}
	return nil
}
