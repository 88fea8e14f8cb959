package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

const (
	outcomePass     = "pass"
	outcomeUntested = "could_not_test"
	outcomeFail     = "fail"
)

type diagReport struct {
	Outcome   string          `json:"outcome"`
	GPUs      []gpuDiagReport `json:"gpus"`
	Simulated bool            `json:"simulated,omitempty"`
	// saved is set for the results of earlier runs.
	saved bool
}

type gpuDiagReport struct {
	GPU     *uint32      `json:"gpu,omitempty"`
	PCI     string       `json:"pci"`
	Name    string       `json:"name"`
	Time    time.Time    `json:"time"`
	Outcome string       `json:"outcome"`
	Shared  bool         `json:"shared,omitempty"`
	Tests   []testReport `json:"tests"`
}

type testReport struct {
	Name    string         `json:"name"`
	Outcome string         `json:"outcome"`
	Detail  string         `json:"detail,omitempty"`
	Figures []figureReport `json:"figures,omitempty"`
}

type figureReport struct {
	Name     string   `json:"name"`
	Unit     string   `json:"unit"`
	Value    float64  `json:"value"`
	Expected *float64 `json:"expected,omitempty"`
	Least    *float64 `json:"least,omitempty"`
	Basis    string   `json:"basis,omitempty"`
}

func outcomeWord(o rdcdv1.TestOutcome) string { return enumWord(o, "TEST_OUTCOME_") }

func newDiagReport(results []*rdcdv1.TestResult, simulated bool) diagReport {
	r := diagReport{GPUs: []gpuDiagReport{}, Simulated: simulated}
	for _, result := range results {
		gpu := gpuDiagReport{
			GPU: indexOf(result.GetDevice()), PCI: result.GetDevice().GetPci(), Name: result.GetName(), Time: result.GetTime().AsTime(),
			Outcome: outcomeWord(result.GetOutcome()), Shared: result.GetShared(),
		}
		for _, t := range result.GetTests() {
			test := testReport{Name: t.GetName(), Outcome: outcomeWord(t.GetOutcome()), Detail: t.GetDetail()}
			for _, f := range t.GetFigures() {
				test.Figures = append(test.Figures, figureReport{
					Name: f.GetName(), Unit: f.GetUnit(), Value: f.GetValue(), Expected: f.Expected, Least: f.Least, Basis: f.GetBasis(),
				})
			}
			gpu.Tests = append(gpu.Tests, test)
		}
		r.GPUs = append(r.GPUs, gpu)
	}
	switch {
	case len(r.withOutcome(outcomeFail)) > 0:
		r.Outcome = outcomeFail
	case len(r.GPUs) > 0 && len(r.withOutcome(outcomePass)) == len(r.GPUs):
		r.Outcome = outcomePass
	default:
		r.Outcome = outcomeUntested
	}
	return r
}

func (r *diagReport) withOutcome(outcome string) []gpuDiagReport {
	return slices.DeleteFunc(slices.Clone(r.GPUs), func(g gpuDiagReport) bool { return g.Outcome != outcome })
}

func (r *diagReport) exitStatus() int {
	switch r.Outcome {
	case outcomePass:
		return 0
	case outcomeFail:
		return exitProblem
	default:
		return exitUnknown
	}
}

func (r *diagReport) print(w io.Writer, f format) error {
	if f == formatJSON {
		return writeJSON(w, r, "  ")
	}
	parts := []string{terminal.Printable(r.summary()) + "\n"}
	for _, gpu := range r.GPUs {
		parts = append(parts, gpu.text(r.saved))
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}

// summary is one line for a scheduler, which names the GPUs that did not pass.
func (r *diagReport) summary() string {
	var parts []string
	for _, gpu := range r.withOutcome(r.Outcome) {
		var tests []string
		for _, t := range gpu.Tests {
			if t.Outcome == outcomeFail {
				tests = append(tests, t.Name)
			}
		}
		parts = append(parts, strings.TrimSpace(gpu.PCI+" "+strings.Join(tests, ",")))
	}
	switch {
	case r.Outcome == outcomePass:
		parts = []string{english.Plural(len(r.GPUs), "GPU", "") + " passed every test"}
	case len(r.GPUs) == 0 && r.saved:
		parts = []string{"no results are saved"}
	case len(r.GPUs) == 0:
		parts = []string{"no GPU was found; `rdcd doctor` says why"}
	}
	if r.Simulated {
		parts = append(parts, "simulated")
	}
	return outcomeText(r.Outcome) + ": " + strings.Join(parts, "; ")
}

func outcomeText(outcome string) string {
	return strings.ToUpper(strings.ReplaceAll(outcome, "_", " "))
}

func (g *gpuDiagReport) text(withTime bool) string {
	heading := fmt.Sprintf("GPU %s  %s  %s", formatNumber(g.GPU), g.PCI, g.Name)
	if withTime {
		heading += "  " + localTime(g.Time)
	}
	tests := new(page)
	tests.row(heading)
	refused := !slices.ContainsFunc(g.Tests, func(t testReport) bool { return t.Outcome != outcomeUntested || t.Detail != g.Tests[0].Detail })
	if refused && len(g.Tests) > 0 {
		tests.row(" ", outcomeText(outcomeUntested), g.Tests[0].Detail)
		return tests.String()
	}
	figures := new(page)
	figures.row(" ", "FIGURE", "MEASURED", "EXPECTED", "PASSES FROM", "COMPARED WITH")
	for _, t := range g.Tests {
		tests.row(" ", t.Name, outcomeText(t.Outcome), t.Detail)
		for _, f := range t.Figures {
			figures.row(" ", f.Name, f.amount(&f.Value), f.amount(f.Expected), f.amount(f.Least), strings.ReplaceAll(f.Basis, "_", " "))
		}
	}
	if g.Shared {
		tests.row("   Other processes may have used it, so its speeds are not judged.")
	}
	if len(figures.rows) == 1 {
		return tests.String()
	}
	return tests.String() + figures.String()
}

func (f *figureReport) amount(value *float64) string {
	if value == nil {
		return ""
	}
	scaled, prefix := humanize.ComputeSI(*value)
	return fmt.Sprintf("%.3g %s%s", scaled, prefix, f.Unit)
}
