package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func statusCommand() *cobra.Command {
	var all bool
	cmd := clientCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the daemon, its sources and libraries, and what is wrong",
		Args:  cobra.NoArgs,
	}, tableOrJSON, func(_ context.Context, in invocation) error {
		return writeStatus(in, in.Status, all)
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also give a row to what is disabled or not installed, with where it was looked for")
	return cmd
}

func writeStatus(in invocation, status *rdcdv1.GetStatusResponse, all bool) error {
	report := newStatusReport(status)
	if in.format == formatJSON {
		return writeJSON(in.cmd.OutOrStdout(), report, "  ")
	}
	return report.writeTable(in.cmd.OutOrStdout(), all)
}

type statusReport struct {
	Version   string          `json:"version"`
	Simulated bool            `json:"simulated"`
	Started   time.Time       `json:"started"`
	Socket    string          `json:"socket,omitempty"`
	Pause     pauseReport     `json:"pause"`
	Sources   []sourceReport  `json:"sources"`
	Findings  []findingReport `json:"findings"`
}

type sourceReport struct {
	Name      string          `json:"name"`
	State     string          `json:"state"`
	Detail    string          `json:"detail,omitempty"`
	Vendor    string          `json:"vendor,omitempty"`
	Fields    uint32          `json:"fields"`
	Restarts  uint64          `json:"restarts"`
	PID       uint32          `json:"pid,omitempty"`
	Libraries []libraryReport `json:"libraries,omitempty"`
}

type libraryReport struct {
	Name    string            `json:"name"`
	State   string            `json:"state"`
	Detail  string            `json:"detail,omitempty"`
	Path    string            `json:"path,omitempty"`
	Version string            `json:"version,omitempty"`
	Facts   map[string]string `json:"facts,omitempty"`
}

type findingReport struct {
	Severity string `json:"severity"`
	Code     string `json:"code"`
	Text     string `json:"text"`
	Fix      string `json:"fix,omitempty"`
}

func newStatusReport(s *rdcdv1.GetStatusResponse) statusReport {
	report := statusReport{
		Version: s.GetVersion(), Simulated: s.GetSimulated(), Started: s.GetStartTime().AsTime(),
		Socket: s.GetSocket(), Pause: newPauseReport(s.GetPause()), Sources: []sourceReport{}, Findings: []findingReport{},
	}
	for _, source := range s.GetSources() {
		r := sourceReport{
			Name: source.GetName(), State: enumWord(source.GetState(), "SOURCE_STATE_"), Detail: source.GetDetail(),
			Vendor: source.GetVendor(), Fields: source.GetFieldCount(), Restarts: source.GetRestarts(), PID: source.GetPid(),
		}
		for _, l := range source.GetLibraries() {
			r.Libraries = append(r.Libraries, libraryReport{
				Name: l.GetName(), State: enumWord(l.GetState(), "SOURCE_STATE_"), Detail: l.GetDetail(),
				Path: l.GetPath(), Version: l.GetVersion(), Facts: l.GetFacts(),
			})
		}
		report.Sources = append(report.Sources, r)
	}
	for _, f := range s.GetFindings() {
		report.Findings = append(report.Findings, findingReport{
			Severity: enumWord(f.GetSeverity(), "FINDING_SEVERITY_"), Code: f.GetCode(), Text: f.GetText(), Fix: f.GetFix(),
		})
	}
	return report
}

func (r statusReport) writeTable(w io.Writer, all bool) error {
	p := newPage(r.Simulated)
	p.row("Version", r.Version)
	p.row("Started", localTime(r.Started))
	if r.Socket != "" {
		p.row("Socket", r.Socket)
	}
	p.row("State", r.Pause.String())
	r.addSources(p, all)
	r.addLibraries(p, all)
	for _, f := range r.Findings {
		p.row()
		p.row(fmt.Sprintf("%s (%s): %s", strings.ToUpper(f.Severity), f.Code, f.Text))
		if f.Fix != "" {
			p.row("  Fix: " + f.Fix)
		}
	}
	return p.write(w)
}

const notInstalled = "not_installed"

// addSources lists the sources that are disabled or not installed on one line, since
// most are. If no source serves a field, each gets a row that explains why.
func (r statusReport) addSources(p *page, all bool) {
	all = all || !slices.ContainsFunc(r.Sources, func(s sourceReport) bool { return s.Fields > 0 && s.State != notInstalled })
	absent := map[string][]string{}
	p.row()
	p.row("SOURCE", "STATE", "FIELDS", "RESTARTS", "PID", "DETAIL")
	for _, s := range r.Sources {
		if !all && (s.State == notInstalled || s.State == "disabled") {
			absent[s.State] = append(absent[s.State], s.Name)
		} else {
			p.row(s.Name, s.State, fmt.Sprint(s.Fields), fmt.Sprint(s.Restarts), nonZero(s.PID), s.Detail)
		}
	}
	for _, state := range []string{notInstalled, "disabled"} {
		if names := absent[state]; names != nil {
			p.row(state + ": " + strings.Join(names, ", ") + " (--all says why)")
		}
	}
}

// addLibraries shows a file once, however many sources have opened it.
func (r statusReport) addLibraries(p *page, all bool) {
	var shown []libraryReport
	for _, s := range r.Sources {
		for _, l := range s.Libraries {
			repeated := slices.ContainsFunc(shown, func(o libraryReport) bool { return o.Name == l.Name && o.Path == l.Path })
			if repeated || l.State == notInstalled && (!all || l.Detail == s.Detail) {
				continue
			}
			if l.Detail == s.Detail {
				l.Detail = ""
			}
			shown = append(shown, l)
		}
	}
	if shown != nil {
		p.row()
		p.row("LIBRARY", "STATE", "VERSION", "PATH", "DETAIL")
	}
	for _, l := range shown {
		p.row(l.Name, l.State, l.Version, l.Path, l.Detail)
	}
}
