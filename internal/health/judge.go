package health

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/source"
)

// startGrace is how long after its start rdcd may take to see a saved fault again.
const startGrace = time.Minute

// supportedDrivers are the drivers whose GPUs rdcd should be able to read.
var supportedDrivers = []string{"amdgpu", "nvidia"}

// otherDriver reports whether a GPU is bound to a driver that rdcd does not read, and says so.
func otherDriver(g pci.GPU) (reason string, ok bool) {
	if g.Driver == "" || slices.Contains(supportedDrivers, g.Driver) {
		return "", false
	}
	return "it is bound to " + g.Driver + ", as for a virtual machine", true
}

// judge applies every rule to a GPU that a source has found.
func (m *Monitor) judge(e *evidence) GPU {
	g := GPU{PCI: e.PCI, Slot: e.Slot, Components: map[Component]Status{}}
	for _, c := range Components {
		g.Components[c] = Unknown
	}
	b, onBus := m.bus.find(e.PCI)
	if reason, ok := otherDriver(b); ok && e.Lost {
		e.handOverToVM()
		g.Status = Unknown
		g.Reason = reason
		g.Excused = true
		return g
	}
	if onBus && !e.Lost && !e.found {
		e.found = true
		e.changed = true
	}
	e.lossUnconfirmed = e.Lost && m.bus.began.Before(e.lostAt) && e.now.Sub(e.lostAt) < scanTimeout
	e.booted = m.bus.isSettled(e.now)
	e.usualLinks = m.usualLinks(e)
	if m.opts.TestFailure != nil {
		e.testFailure = m.opts.TestFailure(e.Slot)
	}
	readable := e.answers()
	subject := e.PCI.String()
	for i := range gpuRules {
		r := &gpuRules[i]
		o := r.apply(e)
		if o.known && readable && g.Components[r.component] == Unknown {
			g.Components[r.component] = Pass
		}
		g.Faults = m.appendFault(g.Faults, subject, e, r, o)
	}
	e.setFaults(g.Faults)
	if !readable {
		g.Status = Unknown
		g.Reason = e.whyUnknown()
		g.Excused = e.Lost && !e.lossUnconfirmed
	}
	g.applyFaults()
	return g
}

// handOverToVM forgets the faults of a GPU that a VM has taken, which resets it.
func (e *evidence) handOverToVM() {
	e.noteRemedy(source.RemedyReset, e.now)
	e.setFaults(nil)
	e.answered = false
	e.changed = e.changed || e.found
	e.found = false
}

// appendFault adds an outcome to a list, if it is a fault. A failure stands while its
// readings are absent, so that a pause, a reset or a restart of rdcd does not return a
// bad GPU to work.
func (m *Monitor) appendFault(faults []Fault, subject string, e *evidence, r *rule, o outcome) []Fault {
	before, held := findFault(e.faults, r.name)
	var f Fault
	switch {
	case o.evidence != "":
		f = r.fault(o, m.faultStart(e, r, o))
	case !o.known && held && r.severity == Fail && !before.byEvents:
		f = before
	default:
		if o.known || held && before.byEvents {
			m.acks.expire(subject, r.name)
		}
		return faults
	}
	f.Acknowledged = m.acks.covers(subject, &f)
	return append(faults, f)
}

// faultStart returns when a fault that holds now began.
func (m *Monitor) faultStart(e *evidence, r *rule, o outcome) time.Time {
	if before, held := findFault(e.faults, r.name); held {
		return before.Since
	}
	if saved, held := findFault(e.restored, r.name); held && !saved.byEvents && e.now.Sub(m.started) <= startGrace {
		return saved.Since
	}
	if !o.firstEvent.IsZero() {
		return o.firstEvent
	}
	return e.now
}

func findFault(faults []Fault, rule string) (f Fault, found bool) {
	for i := range faults {
		if faults[i].Rule == rule {
			return faults[i], true
		}
	}
	return f, false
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

// judgeUnlisted gives verdicts on the GPUs that no source has found: those of the PCI
// bus, those that an earlier daemon saw, and those that an event names.
func (m *Monitor) judgeUnlisted() (gpus []GPU) {
	for _, b := range m.bus.gpus {
		m.evidenceOf(b.Address)
	}
	for _, address := range slices.SortedFunc(maps.Keys(m.gpus), device.Address.Compare) {
		e := m.gpus[address]
		if e.Slot != nil {
			continue
		}
		g := m.judgeByBus(address, e)
		if _, onBus := m.bus.find(address); onBus || e.found || slices.ContainsFunc(g.Faults, warnsOrFails) {
			gpus = append(gpus, g)
		}
	}
	return gpus
}

func warnsOrFails(f Fault) bool { return f.Severity >= Warn }

// judgeByBus judges a GPU that has no readings, by its events and by what the PCI bus shows.
func (m *Monitor) judgeByBus(address device.Address, e *evidence) GPU {
	g := GPU{PCI: address, Status: Unknown, Components: map[Component]Status{Device: Unknown}}
	b, onBus := m.bus.find(address)
	g.Reason, g.Excused = otherDriver(b)
	switch {
	case strings.HasPrefix(b.Driver, "vfio") || g.Excused && e.found:
		e.handOverToVM()
		return g
	case !onBus:
		g.Reason = "no source lists it"
	case b.Driver == "":
		g.Reason = "it has no driver yet"
	case !g.Excused:
		g.Reason = "it is bound to " + b.Driver + ", but no source reads it; see `rdcd status`"
	}

	subject := address.String()
	for i := range gpuRules {
		r := &gpuRules[i]
		o := r.apply(e)
		if r.name == "lost" && e.found && m.bus.isKnown() && !m.bus.hasDriver(address) {
			o = faulty(0, lostEvidence)
		}
		g.Faults = m.appendFault(g.Faults, subject, e, r, o)
	}
	driverless := outcome{known: b.Driver != "" || !onBus && m.bus.isKnown()}
	neverBound := onBus && b.Driver == "" && !e.found && m.bus.isSettled(e.now)
	if e.heldFor("no driver", neverBound, m.opts.Thresholds.Silence) {
		driverless = faulty(0, "it is on the PCI bus, and no driver has taken it")
	}
	g.Faults = m.appendFault(g.Faults, subject, e, &noDriver, driverless)
	e.setFaults(g.Faults)
	// Once its faults are acknowledged, a GPU that is not there is no longer waited for.
	g.Excused = g.Excused || b.Driver == "" && slices.ContainsFunc(g.Faults, warnsOrFails)
	g.applyFaults()
	return g
}
