package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// statusText has a sign and a word, so that it needs no colour.
func statusText(s rdcdv1.HealthStatus) line {
	switch s {
	case rdcdv1.HealthStatus_HEALTH_STATUS_PASS:
		return text(green, "✓ pass")
	case rdcdv1.HealthStatus_HEALTH_STATUS_WARN:
		return text(yellow, "▲ WARN")
	case rdcdv1.HealthStatus_HEALTH_STATUS_FAIL:
		return text(red, "✕ FAIL")
	default:
		return text(dim, "? unknown")
	}
}

func enumWords(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(value.String(), prefix), "_", " "))
}

// summary names the GPUs that do not pass, since they may be scrolled out of sight.
func (m *model) summary() string {
	var others []string
	for _, g := range m.health.GetGpus() {
		if g.GetStatus() != rdcdv1.HealthStatus_HEALTH_STATUS_PASS {
			others = append(others, label(g.GetDevice()))
		}
	}
	total := len(m.health.GetGpus())
	summary := fmt.Sprintf("%d of %d GPUs pass", total-len(others), total)
	if others != nil {
		summary += "; see GPU " + strings.Join(others, ", ")
	}
	return summary
}

// notices are what concerns the whole node.
func (m *model) notices(width int) (lines []line) {
	if !m.restarted.IsZero() && m.taken.Sub(m.restarted) < restartShown {
		lines = append(lines, text(magenta, "rdcd restarted at "+m.status.GetStartTime().AsTime().Local().Format(time.TimeOnly)))
	}
	if reason := m.health.GetReason(); reason != "" {
		lines = append(lines, wrap(text(yellow, "?"), reason, 0, width)...)
	}
	lines = append(lines, faultLines(m.health.GetFaults(), 0, width)...)
	for _, f := range m.status.GetFindings() {
		if f.GetSeverity() > rdcdv1.FindingSeverity_FINDING_SEVERITY_NOTE {
			lines = append(lines, wrap(text(yellow, "▲ "+f.GetCode()+":"), f.GetText(), 0, width)...)
		}
	}
	for _, s := range m.status.GetSources() {
		if isBroken(s.GetState()) {
			lines = append(lines, wrap(text(yellow, "▲ "+s.GetName()+":"), cmp.Or(s.GetDetail(), enumWords(s.GetState(), "SOURCE_STATE_")), 0, width)...)
		}
	}
	return lines
}

func isBroken(s rdcdv1.SourceState) bool {
	return s == rdcdv1.SourceState_SOURCE_STATE_NOT_LOADABLE || s == rdcdv1.SourceState_SOURCE_STATE_NO_ENTRY_POINT ||
		s == rdcdv1.SourceState_SOURCE_STATE_INIT_FAILED || s == rdcdv1.SourceState_SOURCE_STATE_RESTARTING
}

// faultLines gives the rule and evidence of each alarm.
func faultLines(faults []*rdcdv1.Fault, indent, width int) (lines []line) {
	for _, f := range faults {
		var lead line
		switch {
		case f.GetSeverity() < rdcdv1.HealthStatus_HEALTH_STATUS_WARN:
			continue
		case f.GetAcknowledged():
			lead = text(dim, "– "+f.GetRule()+" (acknowledged):")
		case f.GetSeverity() == rdcdv1.HealthStatus_HEALTH_STATUS_FAIL:
			lead = text(red, "✕ "+f.GetRule()+":")
		default:
			lead = text(yellow, "▲ "+f.GetRule()+":")
		}
		lines = append(lines, wrap(lead, f.GetEvidence(), indent, width)...)
	}
	return lines
}

// eventLines gives the newest first.
func (m *model) eventLines(width int) []line {
	lines := []line{heading("Events", width)}
	for _, e := range slices.Backward(m.events) {
		place := "node"
		if !e.GetNodeWide() {
			place = "GPU " + label(e.GetDevice())
		}
		kind := e.GetKind()
		if e.GetCode() != 0 {
			kind += fmt.Sprint(" ", e.GetCode())
		}
		if e.GetCount() > 1 {
			kind += fmt.Sprint(" ×", e.GetCount())
		}
		at := e.GetTime().AsTime().Local()
		layout := time.TimeOnly
		if m.taken.Sub(at) > 12*time.Hour {
			layout = "Jan 2 15:04"
		}
		lines = append(lines, join(text(dim, at.Format(layout)), text(plain, "  "+place+"  "), text(bold, kind), text(plain, "  "+e.GetMessage())))
	}
	if len(m.events) == 0 {
		lines = append(lines, text(dim, "None has been seen."))
	}
	return lines
}
