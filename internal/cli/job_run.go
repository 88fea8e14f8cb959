package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/terminal"
)

// runLease is how long a job outlives an `rdcd job run` that was killed.
const runLease = 2 * time.Minute

type jobRun struct {
	target     client.Target
	output     *formatFlag
	id, report string
	gpus       []string
}

func jobRunCommand() *cobra.Command {
	r := new(jobRun)
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command as a job, and show its report",
		Long: "Run passes on the command's signals and exit status. The report goes to standard error, so that the\n" +
			"command's output stays its own. Without a daemon the command still runs, with a warning.",
		Example: "  rdcd job run --gpus 0,1 -- python3 train.py",
		Args:    cobra.MinimumNArgs(1),
		RunE:    r.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	addTargetFlags(flags, &r.target)
	r.output = addOutputFlag(flags, allFormats)
	flags.StringVar(&r.id, "id", "", "the job's id; a new one by default")
	flags.StringVar(&r.report, "report", "", "write the report to this `file`, or with - to standard output")
	flags.StringSliceVar(&r.gpus, "gpus", nil, gpusHelp)
	return cmd
}

func (r *jobRun) run(cmd *cobra.Command, args []string) error {
	child := exec.Command(args[0], args[1:]...)
	child.Stdin = os.Stdin
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	if child.Err != nil {
		return notStarted(child.Err)
	}
	out, closeOut, err := r.destination(cmd)
	if err != nil {
		return err
	}
	defer closeOut()
	warn := func(what string, err error) { fmt.Fprintf(cmd.ErrOrStderr(), "rdcd: %s: %v\n", what, err) }

	conn, err := r.begin(cmd.Context())
	if conn != nil {
		defer conn.Close()
	}
	switch {
	case cmd.Context().Err() != nil:
		return errors.New("interrupted before the command was started")
	case r.isUsageError(err):
		return conn.Explain(err)
	case err != nil:
		if conn != nil {
			err = conn.Explain(err)
		}
		warn("running without a report", err)
		return wait(child, func() {})
	}
	// A signal ends the command's context, and the job must still be stopped.
	ctx := context.WithoutCancel(cmd.Context())
	outcome := wait(child, func() { _, _ = jobService(conn).RenewJob(ctx, &rdcdv1.RenewJobRequest{Id: r.id}) })
	job, err := r.end(ctx, conn)
	if err == nil && child.Process != nil {
		err = writeJob(out, r.output.value, job)
	}
	if err != nil {
		warn("no report for "+terminal.Printable(r.id), conn.Explain(err))
	}
	return outcome
}

// isUsageError reports whether err is the user's mistake. Any other error must not
// stop their command. NotFound is a mistake only if they named GPUs.
func (r *jobRun) isUsageError(err error) bool {
	code := status.Code(err)
	return code == codes.InvalidArgument || code == codes.AlreadyExists || code == codes.NotFound && len(r.gpus) > 0
}

func (r *jobRun) destination(cmd *cobra.Command) (_ io.Writer, closeFile func(), _ error) {
	switch r.report {
	case "":
		return cmd.ErrOrStderr(), func() {}, nil
	case "-":
		return cmd.OutOrStdout(), func() {}, nil
	}
	file, err := os.Create(r.report)
	if err != nil {
		return nil, nil, fmt.Errorf("--report: %w", err)
	}
	return file, func() { file.Close() }, nil
}

func (r *jobRun) begin(ctx context.Context) (*client.Conn, error) {
	conn, err := r.target.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn.PreferSocket(ctx)
	warnIfUnsaved(os.Stderr, conn.Status)
	r.id = cmp.Or(r.id, "run-"+strings.ToLower(rand.Text()[:10]))
	_, err = jobService(conn).StartJob(ctx, &rdcdv1.StartJobRequest{
		Id: r.id, Devices: r.gpus, Lease: durationpb.New(runLease), OwnProcesses: true, Within: enclosingJob(),
	})
	return conn, err
}

// enclosingJob returns the id of the Slurm job that this process runs in, if any.
func enclosingJob() string {
	if id := os.Getenv("SLURM_JOB_ID"); id != "" {
		return "slurm/" + id
	}
	return ""
}

// end waits for a daemon that is restarting, up to the timeout.
func (r *jobRun) end(ctx context.Context, conn *client.Conn) (*rdcdv1.Job, error) {
	stopped, err := jobService(conn).StopJob(ctx, &rdcdv1.StopJobRequest{Id: r.id}, grpc.WaitForReady(true))
	if status.Code(err) != codes.FailedPrecondition {
		return stopped.GetJob(), err
	}
	ended, err := jobService(conn).GetJob(ctx, &rdcdv1.GetJobRequest{Id: r.id})
	return ended.GetJob(), err
}

// notStarted returns the exit status that a shell gives a command it cannot run.
func notStarted(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return ExitError{127, err}
	}
	return ExitError{126, err}
}

// wait runs the child to its end, passing on signals and calling renew now and then.
func wait(child *exec.Cmd, renew func()) error {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(s) { // under nohup the child must go on ignoring it
			signal.Notify(signals, s)
		}
	}
	if err := child.Start(); err != nil {
		return notStarted(err)
	}
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		for {
			select {
			case s := <-signals:
				if !sentByTerminal(s) {
					_ = child.Process.Signal(s) // it may just have ended
				}
			case <-ended:
				return
			}
		}
	}()
	go func() {
		tick := time.Tick(runLease / 4)
		for {
			select {
			case <-tick:
				renew()
			case <-ended:
				return
			}
		}
	}()
	if err := child.Wait(); child.ProcessState == nil || err == nil {
		return err
	}
	if how, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && how.Signaled() {
		return ExitError{Code: 128 + int(how.Signal())}
	}
	return ExitError{Code: child.ProcessState.ExitCode()}
}

// sentByTerminal reports whether the child has had the signal already. A second
// Ctrl-C makes many programs give up their clean exit.
func sentByTerminal(s os.Signal) bool {
	if s != unix.SIGINT && s != unix.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}
