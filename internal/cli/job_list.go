package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
)

func listJobs(ctx context.Context, c *client.Conn, request *rdcdv1.ListJobsRequest) (jobs []*rdcdv1.Job, _ error) {
	for {
		reply, err := jobService(c).ListJobs(ctx, request)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, reply.GetJobs()...)
		request.PageToken = reply.GetNextPageToken()
		if request.PageToken == "" {
			// An older daemon ignores the prefix.
			return slices.DeleteFunc(jobs, func(j *rdcdv1.Job) bool { return !strings.HasPrefix(j.GetId(), request.GetIdPrefix()) }), nil
		}
	}
}

func jobListCommand() *cobra.Command {
	var request rdcdv1.ListJobsRequest
	var since, until string
	cmd := clientCommand(&cobra.Command{
		Use:     "list [PREFIX]",
		Short:   "List the jobs, or those whose id begins with a prefix",
		Example: "  rdcd job list --since 7d --user alice\n  rdcd job list pod/ml/ --output csv",
		Args:    cobra.MaximumNArgs(1),
	}, allFormats, func(ctx context.Context, in invocation) (err error) {
		request.IdPrefix = strings.Join(in.args, "")
		if request.Since, err = parseMoment("--since", since); err != nil {
			return err
		}
		if request.Until, err = parseMoment("--until", until); err != nil {
			return err
		}
		jobs, err := listJobs(ctx, in.Conn, &request)
		if err != nil {
			return err
		}
		return writeJobs(in.cmd.OutOrStdout(), in.format, jobs, in.Status.GetSimulated())
	})
	flags := cmd.Flags()
	flags.StringVar(&request.User, "user", "", "only the jobs of this user `name`, or those started by this user id")
	flags.StringVar(&request.State, "state", "", "only the jobs in this `state`: running, ended or abandoned")
	flags.StringVar(&since, "since", "", "only jobs that ran after this `time`: a date, a date and time, or an age such as 7d")
	flags.StringVar(&until, "until", "", "only jobs that ran before this `time`")
	return cmd
}

// parseMoment reads a local time or an age. No text gives no time.
func parseMoment(flag, text string) (*timestamppb.Timestamp, error) {
	if text == "" {
		return nil, nil
	}
	if age, err := model.ParseDuration(text); err == nil {
		return timestamppb.New(time.Now().Add(-time.Duration(age))), nil
	}
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return timestamppb.New(t), nil
		}
	}
	return nil, fmt.Errorf("%s: %q is not a time such as 2026-12-25, \"2026-12-25 13:30\" or 7d", flag, text)
}
