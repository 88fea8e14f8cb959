package source

import "slices"

// Severity says how much a finding matters.
type Severity string

// The severities of a finding.
const (
	Note    Severity = "note"    // nothing is wrong, such as a check that passed
	Warning Severity = "warning" // something is lost, and the rest is served
	Fault   Severity = "fault"   // a GPU cannot be monitored or used
)

// Finding is something noticed about a node, for an operator to read.
type Finding struct {
	Severity Severity
	// Code names its kind, for scripts and metric labels: gpu_count_mismatch.
	Code string
	Text string
	// Fix says what to do. A Note has none.
	Fix string
}

var severityOrder = []Severity{Fault, Warning, Note}

// Compare orders severities, the most severe first.
func (s Severity) Compare(o Severity) int {
	return slices.Index(severityOrder, s) - slices.Index(severityOrder, o)
}
