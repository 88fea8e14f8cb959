package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func statusCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the daemon, and the state of each source",
		Args:  cobra.NoArgs,
	}, tableOrJSON, func(_ context.Context, in invocation) error {
		report := newStatusReport(in.status)
		if in.format == formatJSON {
			return writeJSON(in.cmd.OutOrStdout(), report, "  ")
		}
		return report.writeTable(in.cmd.OutOrStdout())
	})
}

type statusReport struct {
	Version   string         `json:"version"`
	Simulated bool           `json:"simulated"`
	Started   time.Time      `json:"started"`
	Socket    string         `json:"socket,omitempty"`
	Pause     pauseReport    `json:"pause"`
	Sources   []sourceReport `json:"sources"`
}

type sourceReport struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Detail   string `json:"detail,omitempty"`
	Vendor   string `json:"vendor,omitempty"`
	Fields   uint32 `json:"fields"`
	Restarts uint64 `json:"restarts"`
	PID      uint32 `json:"pid,omitempty"`
}

func newStatusReport(s *rdcdv1.GetStatusResponse) statusReport {
	report := statusReport{
		Version: s.GetVersion(), Simulated: s.GetSimulated(), Started: s.GetStartTime().AsTime(),
		Socket: s.GetSocket(), Pause: newPauseReport(s.GetPause()), Sources: []sourceReport{},
	}
	for _, source := range s.GetSources() {
		report.Sources = append(report.Sources, sourceReport{
			Name: source.GetName(), State: enumWord(source.GetState(), "SOURCE_STATE_"), Detail: source.GetDetail(),
			Vendor: source.GetVendor(), Fields: source.GetFieldCount(), Restarts: source.GetRestarts(), PID: source.GetPid(),
		})
	}
	return report
}

func (r statusReport) writeTable(w io.Writer) error {
	p := newPage(r.Simulated)
	p.row("Version", r.Version)
	p.row("Started", localTime(r.Started))
	if r.Socket != "" {
		p.row("Socket", r.Socket)
	}
	p.row("State", r.Pause.String())
	p.row()
	p.row("SOURCE", "STATE", "FIELDS", "RESTARTS", "PID", "DETAIL")
	for _, s := range r.Sources {
		p.row(s.Name, s.State, fmt.Sprint(s.Fields), fmt.Sprint(s.Restarts), nonZero(s.PID), s.Detail)
	}
	return p.write(w)
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }
