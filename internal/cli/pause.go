package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

func pauseCommand() *cobra.Command {
	var length time.Duration
	cmd := clientCommand(&cobra.Command{
		Use:     "pause",
		Short:   "End every worker that holds a GPU, to profile or repartition",
		Example: "  rdcd pause --for 10m",
		Args:    cobra.NoArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		request := new(rdcdv1.PauseRequest)
		if in.cmd.Flags().Changed("for") {
			if length <= 0 {
				return errors.New("--for must be more than 0; without it the pause lasts until `rdcd resume`")
			}
			request.Duration = durationpb.New(length)
		}
		in.PreferSocket(ctx)
		reply, err := in.Pause(ctx, request)
		if err != nil {
			return err
		}
		return writePause(in, reply.GetPause())
	})
	cmd.Flags().DurationVar(&length, "for", 0, "resume by itself after this long, such as 10m")
	return cmd
}

func resumeCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "resume",
		Short: "End a pause",
		Args:  cobra.NoArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		reply, err := in.Resume(ctx, &rdcdv1.ResumeRequest{})
		if err != nil {
			return err
		}
		return writePause(in, reply.GetPause())
	})
}

func writePause(in invocation, state *rdcdv1.PauseState) error {
	report := newPauseReport(state)
	if in.format == formatJSON {
		return writeJSON(in.cmd.OutOrStdout(), report, "  ")
	}
	_, err := fmt.Fprintln(in.cmd.OutOrStdout(), terminal.Printable(report.String()))
	return err
}

type pauseReport struct {
	Paused    bool      `json:"paused"`
	Requested bool      `json:"requested,omitempty"`
	Until     time.Time `json:"until,omitzero"`
	File      string    `json:"file,omitempty"`
}

func newPauseReport(s *rdcdv1.PauseState) pauseReport {
	report := pauseReport{Paused: s.GetPaused(), Requested: s.GetRequested(), File: s.GetFile()}
	if s.GetUntil() != nil {
		report.Until = s.GetUntil().AsTime()
	}
	return report
}

func (r pauseReport) String() string {
	if !r.Paused {
		return "running"
	}
	var ends []string
	if !r.Until.IsZero() {
		ends = append(ends, " until "+localTime(r.Until))
	} else if r.Requested {
		ends = append(ends, " until `rdcd resume`")
	}
	if r.File != "" {
		ends = append(ends, " while "+r.File+" exists")
	}
	return "paused" + strings.Join(ends, ", and")
}
