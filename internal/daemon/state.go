package daemon

import (
	"context"
	"time"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/tick"
)

// stateName is the store's name in `rdcd status`.
const stateName = "state"

const inMemory = "groups and jobs are kept in memory only"

// stateComponent shows the store's condition in `rdcd status`, the metrics and the log.
type stateComponent struct{ Store *state.Store }

// Describe implements source.Component.
func (s stateComponent) Describe() source.Description {
	status := s.Store.Status()
	d := source.Description{Name: stateName, State: source.Ready, Detail: "groups and jobs are saved in " + status.Path}
	finding := source.Finding{Severity: source.Warning, Code: "state_" + string(status.Condition), Fix: status.Fix}
	switch status.Condition {
	case state.Saved:
		return d
	case state.NoDirectory:
		d.State = source.Disabled
		d.Detail = inMemory
		finding = source.Finding{Severity: source.Note, Code: finding.Code, Text: inMemory + ": " + status.Cause + "; " + status.Fix}
	case state.WriteFailed:
		finding.Text = "changes to groups and jobs are refused: " + status.Cause
	default:
		d.State = source.InitFailed
		d.Detail = inMemory
		if status.Abandoned {
			d.Detail = "changes to groups and jobs are refused"
		}
		finding.Text = "groups and jobs will not survive a restart: " + status.Cause
	}
	d.Findings = []source.Finding{finding}
	return d
}

// run reports each change of the store's status.
func (s stateComponent) run(ctx context.Context, changed func()) {
	var last state.Status
	for range tick.Every(ctx, time.Second) {
		if status := s.Store.Status(); status != last {
			last = status
			changed()
		}
	}
}

// Capabilities implements source.Component.
func (s stateComponent) Capabilities() source.Capabilities { return source.Capabilities{Run: s.run} }
