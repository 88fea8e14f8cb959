package telemetry

import (
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
)

// maxFindings bounds the findings of the sources and of Options.Inspect.
const maxFindings = 256

var findingsLimit = limit.Limit{Name: "findings", Fix: "fix those that are shown"}

var findingLevels = map[source.Severity]zapcore.Level{source.Fault: zap.ErrorLevel, source.Warning: zap.WarnLevel}

// Findings returns what the sources and Options.Inspect have noticed, and the
// limits that were reached recently, the most severe first.
func (e *Engine) Findings() []source.Finding {
	findings := slices.Concat(e.inspected(), e.Limits().Findings())
	slices.SortStableFunc(findings, bySeverity)
	return findings
}

func bySeverity(a, b source.Finding) int { return a.Severity.Compare(b.Severity) }

func (e *Engine) inspected() []source.Finding {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.findings
}

// inspect gathers the findings, and logs each when it appears.
func (e *Engine) inspect(descriptions []source.Description) {
	var all, findings []source.Finding
	if e.opts.Inspect != nil {
		all = e.opts.Inspect(descriptions)
	}
	for _, d := range descriptions {
		all = append(all, d.Findings...)
	}
	slices.SortStableFunc(all, bySeverity)
	for _, f := range all {
		if slices.Contains(findings, f) {
			continue
		}
		if len(findings) == maxFindings {
			e.Limits().Reached(findingsLimit, "there are more than %d findings, and the least grave are left out", maxFindings)
			break
		}
		findings = append(findings, f)
	}
	for _, f := range findings {
		if slices.Contains(e.inspected(), f) {
			continue
		}
		isLimit := e.Limits().Observe(f) // the reporter logs those itself
		if !isLimit {
			e.opts.Log.Log(findingLevels[f.Severity], "finding", zap.String("code", f.Code), zap.String("text", f.Text), zap.String("fix", f.Fix))
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.findings = findings
}
