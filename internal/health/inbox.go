package health

import (
	"sync"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
)

// maxInbox bounds the reports between two verdicts. Those that fail a GPU or end a
// failure have as much room again, so that a storm of others cannot crowd them out.
const maxInbox = 4096

var inboxLimit = limit.Limit{Name: "health_events", Fix: "find the source of the storm in `rdcd events`"}

// inbox holds the reports of events until the monitor judges them.
type inbox struct {
	// urgent is signalled for a report that may fail a GPU or end a failure.
	urgent chan struct{}

	mu      sync.Mutex
	reports []telemetry.EventReport
	dropped int
}

func (b *inbox) add(report telemetry.EventReport) {
	room := maxInbox
	if needsRemedy(report.Event) || report.Recovered {
		room *= 2
		defer tick.Wake(b.urgent) // once the report is in
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.reports) >= room {
		b.dropped++
		return
	}
	b.reports = append(b.reports, report)
}

func (b *inbox) take() (reports []telemetry.EventReport, dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	reports, dropped = b.reports, b.dropped
	b.reports = nil
	b.dropped = 0
	return reports, dropped
}
