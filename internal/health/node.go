package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	wholeNode = "node"
	// kernelLog is the name of the source that reads the drivers' messages.
	kernelLog = "kernellog"
)

// judgeNode derives the node's status from its GPUs and from its own faults.
func (m *Monitor) judgeNode(r *Report) {
	present, judged := 0, 0
	for i := range r.GPUs {
		g := &r.GPUs[i]
		if g.Slot != nil && !g.Slot.Lost || m.bus.hasDriver(g.PCI) {
			present++
		}
		if !g.Excused {
			r.Status = max(r.Status, g.Status)
			judged++
		}
	}
	if len(r.GPUs) == 0 || judged == 0 && present == 0 {
		r.Status, r.Reason = Unknown, "no GPU has been found"
	} else if !m.bus.isKnown() && r.Status == Pass {
		r.Status, r.Reason = Unknown, "the PCI bus has not been read yet, so a GPU may be missing"
	}
	missing := m.checkGPUCount(present)
	r.Faults = m.appendFault(r.Faults, wholeNode, m.node, &missingGPUs, missing)
	if !missing.known && len(r.Faults) == 0 && r.Status <= Unknown {
		r.Status, r.Reason = Unknown, fmt.Sprintf("%d of %d GPUs have come up so far", present, m.opts.ExpectedGPUs)
	}

	sources := m.opts.Engine.Sources()
	r.BlindSpots = blindSpots(sources)
	r.Faults = m.appendFault(r.Faults, wholeNode, m.node, &libraryHung, m.checkHung(sources, true))
	r.Faults = m.appendFault(r.Faults, wholeNode, m.node, &sourceHung, m.checkHung(sources, false))
	for i := range nodeEventRules {
		rule := &nodeEventRules[i]
		r.Faults = m.appendFault(r.Faults, wholeNode, m.node, rule, rule.apply(m.node))
	}
	for i := range networkRules {
		rule := &networkRules[i]
		r.Faults = m.appendFault(r.Faults, wholeNode, m.node, &rule.rule, rule.judge(m))
	}
	m.node.setFaults(r.Faults)
	for i := range r.Faults {
		// A warning does not hide that the node's fitness is not known.
		if f := &r.Faults[i]; f.Counts() && (f.Severity == Fail || r.Reason == "") {
			r.Status = max(r.Status, f.Severity)
			r.Reason = ""
		}
	}
}

func (m *Monitor) checkGPUCount(present int) outcome {
	expected := m.opts.ExpectedGPUs
	if m.node.heldFor("missing GPUs", present < expected && m.bus.isSettled(m.node.now), m.opts.Thresholds.Silence) {
		return faulty(float64(expected-present), "the node has %d of its %d GPUs", present, expected)
	}
	return outcome{known: present >= expected}
}

// checkHung looks for hung libraries, among those on which GPUs' verdicts depend or among the others.
func (m *Monitor) checkHung(sources []telemetry.SourceStatus, essential bool) outcome {
	var hung []string
	starting := false
	for i := range sources {
		s := &sources[i].Description
		starting = starting || s.State == source.Starting || s.State == source.Restarting
		if s.Hung && m.isEssential(s) == essential {
			hung = append(hung, s.Name)
		}
	}
	if len(hung) > 0 {
		return faulty(float64(len(hung)), "the library behind %s hangs, whichever GPU is asked", strings.Join(hung, " and "))
	}
	// After a restart of rdcd, a hang takes some time to show again.
	return outcome{known: !starting || m.node.now.Sub(m.started) > startGrace}
}

// isEssential reports whether a source discovers GPUs, or hung before any of its vendor's was found.
func (m *Monitor) isEssential(s *source.Description) bool {
	return len(s.Devices) > 0 || !slices.ContainsFunc(m.opts.Engine.Devices(), func(d device.Slot) bool { return d.Vendor == s.Vendor })
}

func blindSpots(sources []telemetry.SourceStatus) []string {
	for i := range sources {
		if s := &sources[i]; s.Name == kernelLog && s.State != source.Ready && s.State != source.Starting {
			return []string{"The kernel log is not read, so hangs, failed resets, firmware errors and switch errors can go unseen, " +
				"as can the reset that ends a fault. The cause: " + s.Detail}
		}
	}
	return nil
}
