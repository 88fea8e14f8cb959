// Package statesource shows the state store as a source without fields, which
// puts its condition in rdcd status, the metrics and the log.
package statesource

import (
	"context"
	"time"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/tick"
)

// Name is the source's name.
const Name = "state"

const inMemory = "groups and jobs are kept in memory only"

// Source describes a store.
type Source struct{ Store *state.Store }

// Describe implements source.Source.
func (s Source) Describe() source.Description {
	status := s.Store.Status()
	d := source.Description{Name: Name, State: source.Ready, Detail: "groups and jobs are saved in " + status.Path}
	finding := source.Finding{Severity: source.Warning, Code: "state_" + string(status.Condition), Fix: status.Fix}
	switch status.Condition {
	case state.Saved:
		return d
	case state.NoDirectory:
		d.State, d.Detail = source.Disabled, inMemory
		finding = source.Finding{Severity: source.Note, Code: finding.Code, Text: inMemory + ": " + status.Cause + "; " + status.Fix}
	case state.WriteFailed:
		finding.Text = "changes to groups and jobs are refused: " + status.Cause
	default:
		d.State, d.Detail = source.InitFailed, inMemory
		finding.Text = "groups and jobs will not survive a restart: " + status.Cause
	}
	d.Findings = []source.Finding{finding}
	return d
}

// Run implements source.Runner.
func (s Source) Run(ctx context.Context, changed func()) {
	var last state.Status
	for range tick.Every(ctx, time.Second) {
		if status := s.Store.Status(); status != last {
			last = status
			changed()
		}
	}
}

// Capabilities implements source.Component.
func (s Source) Capabilities() source.Capabilities { return source.Capabilities{Run: s.Run} }
