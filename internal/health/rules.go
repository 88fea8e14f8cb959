package health

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// rule is one way in which a GPU can be unfit. It has a check of readings, or
// else a kind of event. docs/runbook.md has an entry for each.
type rule struct {
	name      string
	component Component
	severity  Status
	rdcCode   uint32
	action    string
	check     func(*evidence) outcome
	event     func(source.Event) bool
	// tolerated, if set, is how many of the events may fall in one window.
	tolerated func(Thresholds) float64
}

const (
	drainAndReset = "drain the node and reset the GPU; replace it if this comes back"
	drainAndCycle = "drain the node and power-cycle it; if the GPU stays away, reseat or replace it"
	checkSeating  = "reseat the GPU, its riser and its cables at the next maintenance"
	checkCooling  = "check the fans, the airflow or coolant, and the heat sink"
	watchMemory   = "plan to replace the GPU, and keep long jobs off it"
	resetWhenFree = "reset the GPU once it is free, so that the bad memory is taken out of use"
)

var rules = []rule{
	{name: "lost", component: Device, severity: Fail, action: drainAndCycle, check: lost},
	{name: "not_answering", component: Device, severity: Fail, action: drainAndReset, check: notAnswering},
	{name: "reset_failed", component: Device, severity: Fail, action: drainAndCycle, event: kind(source.ResetFailed)},
	{name: "fatal_error", component: Device, severity: Fail, action: drainAndReset, event: either(kind(source.RASFatal), xid(62, 79, 119, 120))},
	{name: "reset", component: Device, severity: Warn, action: "look at `rdcd events` for the cause; jobs on the GPU have died", event: kind(source.Reset)},
	{name: "program_fault", component: Device, severity: Pass, action: "none, unless different programs fail on this GPU alone", event: either(kind(source.PageFault, source.RingTimeout), xid(13, 31, 43, 45))},

	{name: "uncorrectable_errors", component: Memory, severity: Fail, rdcCode: 1001, action: drainAndReset, check: uncorrectable},
	{name: "uncontained_error", component: Memory, severity: Fail, rdcCode: 1001, action: drainAndReset, event: xid(48, 95, 140)},
	{name: "bad_memory_in_use", component: Memory, severity: Fail, rdcCode: 1003, action: "drain the node and replace the GPU", check: anyOf("bad pages or rows could not be taken out of use", field.UnretirablePages, field.RemapFailed)},
	{name: "retired_pages_exhausted", component: Memory, severity: Fail, rdcCode: 1003, action: "drain the node and replace the GPU", check: pagesExhausted},
	{name: "retired_pages", component: Memory, severity: Warn, rdcCode: 1003, action: watchMemory, check: manyPages},
	{name: "retired_pages_rising", component: Memory, severity: Warn, rdcCode: 1004, action: watchMemory, check: risen("pages retired", func(t Thresholds) float64 { return t.NewPages }, field.RetiredPages)},
	{name: "pending_pages", component: Memory, severity: Warn, rdcCode: 1002, action: resetWhenFree, check: anyOf("bad pages or rows wait to be taken out of use", field.PendingPages, field.RemapPending)},
	{name: "correctable_errors", component: Memory, severity: Warn, action: watchMemory, check: risen("corrected errors", func(t Thresholds) float64 { return t.CorrectableErrors }, field.ECCCorrectable)},
	{name: "poisoned_memory", component: Memory, severity: Warn, action: resetWhenFree, event: either(kind(source.RASPoison), xid(94))},

	{name: "pcie_fatal_error", component: PCIe, severity: Fail, action: drainAndCycle, event: kind(source.AERFatal)},
	{name: "pcie_error", component: PCIe, severity: Warn, action: checkSeating, event: kind(source.AERNonFatal)},
	{name: "pcie_corrected_errors", component: PCIe, severity: Warn, action: checkSeating, event: kind(source.AERCorrectable), tolerated: func(t Thresholds) float64 { return t.PCIeErrors }},
	{name: "pcie_replays", component: PCIe, severity: Warn, rdcCode: 1000, action: checkSeating, check: risen("PCIe replays", func(t Thresholds) float64 { return t.PCIeReplays }, field.PCIeReplays)},
	{name: "pcie_narrow", component: PCIe, severity: Warn, action: checkSeating + "; acknowledge it if the slot is that narrow", check: narrow},

	{name: "link_errors", component: Links, severity: Fail, rdcCode: 1007, action: drainAndReset, check: linkErrors},
	{name: "link_fatal_error", component: Links, severity: Fail, rdcCode: 1007, action: drainAndReset, event: xid(74)},
	{name: "link_down", component: Links, severity: Fail, rdcCode: 1007, action: "drain the node and reboot it; if the link stays down, reseat the GPUs at both ends", check: linksDown},
	{name: "link_recoveries", component: Links, severity: Warn, action: checkSeating, check: risen("link recoveries", zeroLimit, field.LinkErrors[1])},

	{name: "thermal_throttling", component: Thermal, severity: Warn, rdcCode: 1005, action: checkCooling, check: thermalThrottling},
	{name: "overheating", component: Thermal, severity: Warn, rdcCode: 1005, action: checkCooling, check: overheating},

	{name: "power_brake", component: Power, severity: Warn, rdcCode: 1006, action: "check the power supplies, and the BMC's log", check: powerBrake},
	// A busy GPU runs at its cap by design. AMD's RDC reports it, so its clients still get it.
	{name: "power_capped", component: Power, severity: Pass, rdcCode: 1006, action: "none, unless the cap is lower than it should be", check: risen("firmware ticks at the power cap", zeroLimit, field.PowerResidency)},
}

// The faults of a GPU that no source has found, and of the node itself.
var (
	noDriver    = rule{name: "no_driver", component: Device, severity: Fail, action: "look for the GPU's address in dmesg, and check that the driver is installed; else power-cycle the node"}
	missingGPUs = rule{name: "missing_gpus", component: Device, severity: Fail, action: drainAndCycle}
)

// Rules returns the names of all rules.
func Rules() []string {
	names := []string{noDriver.name, missingGPUs.name}
	for i := range rules {
		names = append(names, rules[i].name)
	}
	return names
}

func zeroLimit(Thresholds) float64 { return 0 }

func kind(kinds ...source.EventKind) func(source.Event) bool {
	return func(e source.Event) bool { return slices.Contains(kinds, e.Kind) }
}

func xid(codes ...uint64) func(source.Event) bool {
	return func(e source.Event) bool { return e.Kind == source.Xid && slices.Contains(codes, e.Code) }
}

func either(a, b func(source.Event) bool) func(source.Event) bool {
	return func(e source.Event) bool { return a(e) || b(e) }
}

// span is how long the rule's events count.
func (r *rule) span(t Thresholds) time.Duration {
	if r.tolerated != nil {
		return t.Window
	}
	return t.Hold
}

func (r *rule) fault(o outcome, since time.Time) Fault {
	return Fault{Rule: r.name, Component: r.component, Severity: r.severity, Evidence: o.evidence, Action: r.action, Since: since, RDCCode: r.rdcCode, Level: o.level}
}
