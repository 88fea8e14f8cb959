package health

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	// saveInterval is the least time between writes, unless a failure begins or ends.
	saveInterval = 10 * time.Second
	// saveWait is how long Check waits for its verdict to reach the disk.
	saveWait = 500 * time.Millisecond
	// saveBackoff follows a write that failed.
	saveBackoff = time.Minute
)

// saveState says what awaits the goroutine that writes. It is guarded by Monitor.mu.
type saveState struct {
	// changed is set while the store lacks some fault or event.
	changed bool
	asked   time.Time
	// next and running are closed when the write that is asked for, or under way, has ended.
	next, running chan struct{}
	failing       bool
}

// requestSave wakes the goroutine that writes, if it is time to. The caller holds mu.
func (m *Monitor) requestSave(now time.Time) {
	urgent := len(m.acks.expired) > 0 || m.incidents.changed()
	collect := func(e *evidence) {
		urgent = urgent || e.urgent
		m.saving.changed = m.saving.changed || e.changed || e.urgent
		e.changed = false
		e.urgent = false
	}
	collect(m.node)
	for _, e := range m.gpus {
		collect(e)
	}
	if urgent || m.saving.changed && now.Sub(m.saving.asked) >= saveInterval {
		m.saving.asked = now
		if m.saving.next == nil {
			m.saving.next = make(chan struct{})
		}
		tick.Wake(m.unsaved)
	}
}

// awaitSave makes sure that a verdict which a scheduler has seen survives SIGKILL, unless the disk is slow.
func (m *Monitor) awaitSave(ctx context.Context) {
	m.mu.Lock()
	s := m.saving
	m.mu.Unlock()
	done := s.next
	if done == nil {
		done = s.running
	}
	if done == nil || s.failing {
		return
	}
	select {
	case <-done:
	case <-time.After(saveWait):
	case <-ctx.Done():
	}
}

// saveLoop writes to the store, so that a slow disk does not delay a verdict.
func (m *Monitor) saveLoop(ctx context.Context) {
	for {
		select {
		case <-m.unsaved:
		case <-ctx.Done():
			return
		}
		if m.save() {
			continue
		}
		select {
		case <-time.After(saveBackoff):
		case <-ctx.Done():
		}
	}
}

// save writes what has changed, and reports whether it could.
func (m *Monitor) save() bool {
	m.writing.Lock()
	defer m.writing.Unlock()
	m.mu.Lock()
	expired := slices.Clone(m.acks.expired)
	kept := slices.Clone(m.incidents.kept)
	stored := m.incidents.stored
	changed := m.saving.changed && m.bootID != ""
	boot := m.savedBoot()
	m.saving.changed = false
	m.saving.running = m.saving.next
	m.saving.next = nil
	m.mu.Unlock()

	err := m.opts.Store.Update(func(tx *state.Tx) error {
		for _, key := range expired {
			ackTable.Delete(tx, key)
		}
		storeIncidents(tx, stored, kept)
		if changed {
			faultTable.Put(tx, recordKey, boot)
			eventTable.Put(tx, recordKey, m.savedEvents(boot.LastRecord))
		}
		return nil
	})

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.saving.running != nil {
		close(m.saving.running)
		m.saving.running = nil
	}
	if err != nil && !m.saving.failing {
		m.opts.Log.Error("faults and incidents cannot be saved; they stay in memory", zap.Error(err))
	}
	m.saving.failing = err != nil
	if err != nil {
		m.saving.changed = m.saving.changed || changed
		return false
	}
	m.acks.expired = m.acks.expired[len(expired):]
	m.incidents.stored = kept
	return true
}
