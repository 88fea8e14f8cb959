package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
)

// supportedDrivers are the drivers whose GPUs rdcd should be able to read.
var supportedDrivers = []string{"amdgpu", "nvidia"}

// otherDriver reports whether a GPU is bound to a driver that rdcd does not read, and says so.
func otherDriver(g pci.GPU) (reason string, ok bool) {
	if g.Driver == "" || slices.Contains(supportedDrivers, g.Driver) {
		return "", false
	}
	return "it is bound to " + g.Driver + ", as for a virtual machine", true
}

// judge applies every rule to a GPU.
func (m *Monitor) judge(e *evidence) GPU {
	g := GPU{PCI: e.PCI, Slot: e.Slot, Components: map[Component]Status{}}
	for _, c := range Components {
		g.Components[c] = Unknown
	}
	if b, listed := m.bus.find(e.PCI); listed && e.Lost {
		if reason, ok := otherDriver(b); ok {
			e.faults = nil
			e.answered = false
			g.excuse(reason)
			return g
		}
	}
	e.lossUnconfirmed = e.Lost && m.bus.began.Before(e.lostAt) && e.now.Sub(e.lostAt) < scanTimeout
	readable := e.answers()
	subject := e.PCI.String()
	for i := range rules {
		r := &rules[i]
		o := r.apply(e)
		if o.known && readable && g.Components[r.component] == Unknown {
			g.Components[r.component] = Pass
		}
		if f, holds := m.toFault(subject, r, o, e.faults, e.now); holds {
			g.Faults = append(g.Faults, f)
		}
	}
	e.faults = g.Faults
	if !readable {
		g.Status, g.Reason = Unknown, e.whyUnknown()
		g.Excused = e.Lost && !e.lossUnconfirmed
	}
	g.applyFaults()
	return g
}

func (g *GPU) excuse(reason string) {
	g.Status, g.Reason = Unknown, reason
	g.Excused = true
}

// toFault turns an outcome into a fault, if it is one. A failure stands while its
// readings are absent, so that a pause or a reset does not return a bad GPU to work.
func (m *Monitor) toFault(subject string, r *rule, o outcome, before []Fault, now time.Time) (f Fault, holds bool) {
	at := slices.IndexFunc(before, func(f Fault) bool { return f.Rule == r.name })
	switch {
	case o.evidence != "" && at >= 0:
		f = r.fault(o, before[at].Since)
	case o.evidence != "":
		f = r.fault(o, now)
	case !o.known && at >= 0 && r.severity == Fail && r.event == nil:
		f = before[at]
	default:
		if o.known || at >= 0 && r.event != nil {
			m.acks.expire(subject, r.name)
		}
		return f, false
	}
	f.Acknowledged = m.acks.covers(subject, &f)
	return f, true
}

// applyFaults raises the statuses of the GPU and its components to those of its faults.
func (g *GPU) applyFaults() {
	for i := range g.Faults {
		if f := &g.Faults[i]; f.Counts() {
			g.Components[f.Component] = max(g.Components[f.Component], f.Severity)
			g.Status = max(g.Status, f.Severity)
			g.Reason = ""
			g.Excused = false
		}
	}
}

// judgeBus gives verdicts on the GPUs of the PCI bus that no source has found.
func (m *Monitor) judgeBus(before *Report, now time.Time) (gpus []GPU) {
	for _, b := range m.bus.gpus {
		if m.gpus[b.Address] != nil {
			continue
		}
		g := GPU{PCI: b.Address, Status: Unknown, Components: map[Component]Status{Device: Unknown}}
		g.Reason, g.Excused = otherDriver(b)
		switch {
		case b.Driver == "":
			g.Reason = "it has no driver yet"
		case !g.Excused:
			g.Reason = "it is bound to " + b.Driver + ", but no source reads it; see `rdcd status`"
		}
		missing := m.node.heldFor(b.Address.String(), b.Driver == "" && m.bus.isSettled(now), m.opts.Thresholds.Silence)
		o := when(missing, missing || b.Driver != "", 0, "it is on the PCI bus, and no driver has taken it")
		if f, holds := m.toFault(b.Address.String(), &noDriver, o, before.Of(b.Address).Faults, now); holds {
			g.Faults = []Fault{f}
			g.Excused = true
		}
		g.applyFaults()
		gpus = append(gpus, g)
	}
	return gpus
}

const wholeNode = "node"

// judgeNode derives the node's status from its GPUs, and checks that none is missing.
func (m *Monitor) judgeNode(r, before *Report) {
	present, judged := 0, 0
	for i := range r.GPUs {
		g := &r.GPUs[i]
		if g.Slot != nil && !g.Slot.Lost || m.isOnBus(g.PCI) {
			present++
		}
		if !g.Excused {
			r.Status = max(r.Status, g.Status)
			judged++
		}
	}
	if len(r.GPUs) == 0 || judged == 0 && present == 0 {
		r.Status, r.Reason = Unknown, "no GPU has been found"
	} else if m.bus.began.IsZero() && r.Status == Pass {
		r.Status, r.Reason = Unknown, "the PCI bus has not been read yet, so a GPU may be missing"
	}
	expected := m.opts.ExpectedGPUs
	missing := m.node.heldFor(wholeNode, present < expected && m.bus.isSettled(r.Time), m.opts.Thresholds.Silence)
	o := when(missing, missing || present >= expected, float64(expected-present), "the node has %d of its %d GPUs", present, expected)
	if f, holds := m.toFault(wholeNode, &missingGPUs, o, before.Faults, r.Time); holds {
		r.Faults = []Fault{f}
		if f.Counts() {
			r.Status, r.Reason = Fail, ""
		}
	} else if !o.known && r.Status <= Unknown {
		r.Status, r.Reason = Unknown, fmt.Sprintf("%d of %d GPUs have come up so far", present, expected)
	}
}

func (m *Monitor) isOnBus(address device.Address) bool {
	b, listed := m.bus.find(address)
	return listed && b.Driver != ""
}
