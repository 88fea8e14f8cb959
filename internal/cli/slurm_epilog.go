package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/workload/allocation"
)

const (
	// maxUnreportedAge is how long an ended allocation waits for the daemon.
	maxUnreportedAge = 7 * 24 * time.Hour
	// catchUpTime is how long an epilog may spend on the reports of earlier jobs.
	catchUpTime = 5 * time.Second
)

func epilogCommand() *cobra.Command {
	h := new(slurmHook)
	h.command("epilog", "End the job's record, and append its report to a file", func(ctx context.Context) error {
		id := os.Getenv("SLURM_JOB_ID")
		own, err := h.end(id)
		if err != nil || own == nil && os.Getenv("SLURM_JOB_GPUS") == "" {
			return err
		}
		ended, listErr := h.unreported()
		return errors.Join(listErr, h.withDaemon(ctx, func(conn *client.Conn) error {
			var errs []error
			if own == nil {
				errs = append(errs, h.stopNamedJob(ctx, conn, id))
			} else {
				errs = append(errs, h.report(ctx, conn, *own))
			}
			for began := time.Now(); len(ended) > 0 && time.Since(began) < catchUpTime; ended = ended[1:] {
				if own == nil || ended[0].Name() != own.Name() {
					errs = append(errs, h.report(ctx, conn, ended[0]))
				}
			}
			return errors.Join(errs...)
		}))
	})
	h.addDirFlag()
	h.cmd.Flags().StringVar(&h.reports, "reports", "/var/log/rdcd-jobs.jsonl", "`file` that gets each report, as one line of JSON")
	return h.cmd
}

// allocations reads the files whose names have a prefix. The daemon reports those that are damaged.
func (h *slurmHook) allocations(prefix string) (all []allocation.Allocation, _ error) {
	names, err := h.dir.List()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if a, err := h.dir.Read(name); err == nil {
			all = append(all, a)
		}
	}
	return all, err
}

// end gives a job's open allocation its end, and returns it if there is one.
func (h *slurmHook) end(jobID string) (*allocation.Allocation, error) {
	attempts, err := h.allocations(jobID + "-")
	for _, a := range attempts {
		if a.End.IsZero() {
			a.End = time.Now()
			return &a, h.dir.Write(a)
		}
	}
	return nil, err
}

// unreported returns the allocations that have ended, and removes those that have waited too long.
func (h *slurmHook) unreported() (ended []allocation.Allocation, _ error) {
	all, err := h.allocations("")
	for _, a := range all {
		switch {
		case a.End.IsZero():
		case time.Since(a.End) > maxUnreportedAge:
			err = errors.Join(err, fmt.Errorf("job %s ended on %s, and is given up unreported", a.JobID, a.End.Format(time.DateOnly)))
			_ = os.Remove(h.dir.Path(a.Name())) // another epilog may have been first
		default:
			ended = append(ended, a)
		}
	}
	return ended, err
}

// report appends an ended allocation's record to the reports, and removes its file.
// A lock on the file keeps two epilogs from both doing so.
func (h *slurmHook) report(ctx context.Context, conn *client.Conn, a allocation.Allocation) error {
	path := h.dir.Path(a.Name())
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Access(path, unix.F_OK) != nil {
		return nil // another epilog has it
	}
	record, err := recordOf(ctx, conn, a)
	if err != nil {
		return err
	}
	record.Id = a.JobID // the reports name a job as Slurm does
	if err := h.appendReport(record); err != nil {
		return err
	}
	return os.Remove(path)
}

// recordOf finds an attempt's record, which a later attempt may have displaced from the job's id.
func recordOf(ctx context.Context, conn *client.Conn, a allocation.Allocation) (*rdcdv1.Job, error) {
	isAttempt := func(j *rdcdv1.Job) bool {
		return j.GetEndTime() != nil && j.GetStartTime().AsTime().Before(a.End) && j.GetEndTime().AsTime().After(a.Start)
	}
	id := slurmRecordID(a.JobID)
	latest, err := jobService(conn).SyncJob(ctx, &rdcdv1.SyncJobRequest{Id: id})
	if err != nil || isAttempt(latest.GetJob()) {
		return latest.GetJob(), err
	}
	request := &rdcdv1.ListJobsRequest{IdPrefix: id + "@"}
	for {
		page, err := jobService(conn).ListJobs(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, earlier := range page.GetJobs() {
			if isAttempt(earlier) {
				whole, err := jobService(conn).GetJob(ctx, &rdcdv1.GetJobRequest{Id: earlier.GetId()})
				return whole.GetJob(), err
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return nil, fmt.Errorf("the daemon has no ended record of job %s; see the source prolog in `rdcd status`", a.JobID)
		}
	}
}

// stopNamedJob ends a job that a prolog began with `rdcd job start`, as the scripts of
// earlier releases did. A user's job of the same name is left alone.
func (h *slurmHook) stopNamedJob(ctx context.Context, conn *client.Conn, id string) error {
	found, _ := jobService(conn).GetJob(ctx, &rdcdv1.GetJobRequest{Id: id}) // usually there is none
	if j := found.GetJob(); j == nil || j.GetId() != id || j.OwnerUid != nil || j.GetEndTime() != nil {
		return nil
	}
	stopped, err := jobService(conn).StopJob(ctx, &rdcdv1.StopJobRequest{Id: id})
	if err != nil {
		return err
	}
	return h.appendReport(stopped.GetJob())
}

// appendReport makes one write, so that the lines of two epilogs do not mix.
func (h *slurmHook) appendReport(record *rdcdv1.Job) error {
	var indented, line bytes.Buffer
	if err := writeJob(&indented, formatJSON, record); err != nil {
		return err
	}
	if err := json.Compact(&line, indented.Bytes()); err != nil {
		return err
	}
	line.WriteByte('\n')
	file, err := os.OpenFile(h.reports, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(line.Bytes())
	return errors.Join(err, file.Close())
}
