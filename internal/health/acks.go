package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// ack is an operator's acceptance of a fault, as bad as it then was. It is
// stored under the GPU's address, or "node", and the rule's name.
type ack struct {
	Level float64   `json:"level"`
	Time  time.Time `json:"time"`
	By    string    `json:"by"`
}

var ackTable = state.Table[ack]{Name: "acknowledgements"}

type acks struct {
	active map[string]ack
	// expired are the keys that the store has yet to forget.
	expired []string
}

func ackKey(subject, rule string) string { return subject + " " + rule }

// covers reports whether a fault is acknowledged. If it has got worse, the acknowledgement expires.
func (a *acks) covers(subject string, f *Fault) bool {
	accepted, ok := a.active[ackKey(subject, f.Rule)]
	if ok && (f.Level > accepted.Level || f.lastEvent.After(accepted.Time)) {
		a.expire(subject, f.Rule)
		return false
	}
	return ok
}

func (a *acks) expire(subject, rule string) {
	if len(a.active) == 0 {
		return
	}
	if key := ackKey(subject, rule); !a.active[key].Time.IsZero() {
		delete(a.active, key)
		a.expired = append(a.expired, key)
	}
}

// Acknowledge accepts the present faults of a GPU or, if gpu is nil, of the node
// itself: all of them, or that of one rule. Each stops counting until it clears
// or gets worse. It returns the faults that it accepted.
func (m *Monitor) Acknowledge(gpu *device.Address, rule, by string) ([]Fault, error) {
	m.writing.Lock()
	defer m.writing.Unlock()
	report := m.Report()
	subject := wholeNode
	faults := report.Faults
	if gpu != nil {
		subject = gpu.String()
		faults = report.Of(*gpu).Faults
	}
	faults = slices.DeleteFunc(slices.Clone(faults), func(f Fault) bool { return f.Severity < Warn || rule != "" && f.Rule != rule })
	if len(faults) == 0 {
		return nil, fmt.Errorf("%w: %s has no such fault now; `rdcd health` lists them", telemetry.ErrNotFound, subject)
	}
	accepted := map[string]ack{}
	for i := range faults {
		accepted[ackKey(subject, faults[i].Rule)] = ack{faults[i].Level, report.Time, by}
		faults[i].Acknowledged = true
	}
	err := m.opts.Store.Update(func(tx *state.Tx) error {
		for key, a := range accepted {
			ackTable.Put(tx, key, a)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	for key, a := range accepted {
		m.acks.active[key] = a
		m.acks.expired = slices.DeleteFunc(m.acks.expired, func(k string) bool { return k == key })
	}
	m.mu.Unlock()
	m.evaluate()
	return faults, nil
}
