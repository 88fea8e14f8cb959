package health

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
)

// rule is one way in which a GPU or the node can be unfit. It holds by its check of
// readings, or by the events that ruleFor gives it. docs/runbook.md has an entry for each.
type rule struct {
	name      string
	component Component
	severity  Status
	rdcCode   uint32
	action    string
	check     func(*evidence) outcome
	// tolerated, if set, is how many of its events may fall in one window.
	tolerated func(Thresholds) float64
}

const (
	drainAndReset  = "drain the node and reset the GPU; replace it if this comes back"
	drainAndReboot = "drain the node and reboot it"
	drainAndCycle  = "drain the node and power-cycle it; if the GPU stays away, reseat or replace it"
	drainAndSwap   = "drain the node and replace the GPU"
	checkSeating   = "reseat the GPU, its riser and its cables at the next maintenance"
	checkCooling   = "check the fans, the airflow or coolant, and the heat sink"
	checkJobs      = "check that the jobs on the GPU still run; reset it if this comes back"
	watchMemory    = "plan to replace the GPU, and keep long jobs off it"
	resetWhenFree  = "reset the GPU once it is free, so that the bad memory is taken out of use"
)

var gpuRules = []rule{
	{name: "lost", component: Device, severity: Fail, action: drainAndCycle, check: lost},
	{name: "not_answering", component: Device, severity: Fail, action: drainAndReset, check: notAnswering},
	{name: "reset_failed", component: Device, severity: Fail, action: drainAndCycle},
	{name: "fatal_error", component: Device, severity: Fail, action: drainAndReset},
	hiveFatalError,
	{name: "hang", component: Device, severity: Fail, action: drainAndReset},
	{name: "recovery_required", component: Device, severity: Fail, action: drainAndReset, check: recoveryRequired},
	{name: "recovery_advised", component: Device, severity: Warn, action: "stop the jobs that use the GPU's links; `nvidia-smi -q` then shows what else the driver asks for", check: recoveryAdvised},
	{name: "diag_failed", component: Device, severity: Fail, action: "drain the node, reset the GPU and run `rdcd diag` again; replace the GPU if it gives wrong results again", check: diagFailed},
	{name: "reset", component: Device, severity: Warn, action: "look at `rdcd events` for the cause; jobs on the GPU have died"},
	{name: "stall", component: Device, severity: Warn, action: checkJobs},
	{name: "driver_error", component: Device, severity: Warn, action: checkJobs},
	{name: "unknown_error", component: Device, severity: Warn, action: "look the message up in the vendor's documentation"},
	{name: "program_fault", component: Device, severity: Pass, action: "none, unless different programs fail on this GPU alone"},

	{name: "uncorrectable_errors", component: Memory, severity: Fail, rdcCode: 1001, action: drainAndReset, check: uncorrectable},
	{name: "uncontained_error", component: Memory, severity: Fail, rdcCode: 1001, action: drainAndReset},
	{name: "sram_errors", component: Memory, severity: Fail, rdcCode: 1001, action: drainAndSwap, check: flagged("uncorrectable SRAM errors have passed the vendor's limit for a return", field.SRAMThresholdExceeded)},
	{name: "bad_memory_in_use", component: Memory, severity: Fail, rdcCode: 1003, action: drainAndSwap, check: anyOf("bad pages or rows could not be taken out of use", field.UnretirablePages, field.RemapFailed)},
	{name: "retired_pages_exhausted", component: Memory, severity: Fail, rdcCode: 1003, action: drainAndSwap, check: pagesExhausted},
	{name: "retired_pages", component: Memory, severity: Warn, rdcCode: 1003, action: watchMemory, check: manyPages},
	{name: "retired_pages_rising", component: Memory, severity: Warn, rdcCode: 1004, action: watchMemory, check: pagesRising},
	{name: "pending_pages", component: Memory, severity: Warn, rdcCode: 1002, action: resetWhenFree, check: anyOf("bad pages or rows wait to be taken out of use", field.PendingPages, field.RemapPending)},
	{name: "correctable_errors", component: Memory, severity: Warn, action: watchMemory, check: risen("corrected errors", func(t Thresholds) float64 { return t.CorrectableErrors }, field.ECCCorrectable)},
	{name: "deferred_errors", component: Memory, severity: Warn, action: "check the results of the jobs that ran, then acknowledge it; plan a replacement if the count goes on rising", check: anyOf("uncorrectable errors that were marked as poison since the driver started", field.ECCDeferred)},
	{name: "poisoned_memory", component: Memory, severity: Warn, action: resetWhenFree},

	{name: "pcie_fatal_error", component: PCIe, severity: Fail, action: drainAndCycle},
	{name: "pcie_error", component: PCIe, severity: Warn, action: checkSeating},
	{name: "pcie_corrected_errors", component: PCIe, severity: Warn, action: checkSeating, tolerated: func(t Thresholds) float64 { return t.PCIeErrors }},
	{name: "pcie_replays", component: PCIe, severity: Warn, rdcCode: 1000, action: checkSeating, check: risen("PCIe replays", func(t Thresholds) float64 { return t.PCIeReplays }, field.PCIeReplays)},
	{name: "pcie_narrow", component: PCIe, severity: Warn, action: checkSeating + "; acknowledge it if the slot is that narrow", check: narrow},

	{name: "link_errors", component: Links, severity: Fail, rdcCode: 1007, action: drainAndReset, check: anyOf("uncorrectable XGMI errors since the driver started", linkECC)},
	{name: "link_fatal_error", component: Links, severity: Fail, rdcCode: 1007, action: drainAndReset},
	{name: "link_down", component: Links, severity: Fail, rdcCode: 1007, action: "drain the node and reboot it; if the link stays down, reseat the GPUs at both ends", check: linksDown},
	{name: "link_recoveries", component: Links, severity: Warn, action: checkSeating, check: risen("link recoveries", zeroLimit, field.LinkErrors[1])},
	{name: "link_warning", component: Links, severity: Warn, action: checkSeating + ", if this comes back"},
	{name: "fabric_not_ready", component: Links, severity: Fail, action: "check that the fabric manager runs, and read its log; reset the GPUs if it does", check: fabricNotReady},
	{name: "fabric_unhealthy", component: Links, severity: Fail, action: "drain the node, and read the fabric manager's log", check: fabricFaults(true)},
	{name: "fabric_degraded", component: Links, severity: Warn, action: "read the fabric manager's log, and check the switches and their cables", check: fabricFaults(false)},

	{name: "thermal_shutdown", component: Thermal, severity: Fail, rdcCode: 1005, action: "drain the node; " + checkCooling + "; then reboot it"},
	{name: "thermal_throttling", component: Thermal, severity: Warn, rdcCode: 1005, action: checkCooling, check: thermalThrottling, tolerated: zeroLimit},
	{name: "overheating", component: Thermal, severity: Warn, rdcCode: 1005, action: checkCooling, check: overheating},

	{name: "power_fault", component: Power, severity: Fail, rdcCode: 1006, action: "drain the node, power it off, and check the GPU's power cables and supplies"},
	{name: "power_brake", component: Power, severity: Warn, rdcCode: 1006, action: "check the power supplies, and the BMC's log", check: powerBrake},
	// A busy GPU runs at its cap by design. AMD's RDC reports it, so its clients still get it.
	{name: "power_capped", component: Power, severity: Pass, rdcCode: 1006, action: "none, unless the cap is lower than it should be", check: powerCapped},
}

// nodeEventRules hold for the node, by events that concern no single GPU.
var nodeEventRules = []rule{
	hiveFatalError,
	{name: "switch_fatal_error", component: Links, severity: Fail, action: "drain the node, and reset all its GPUs and switches together or reboot it"},
	{name: "switch_error", component: Links, severity: Warn, action: "read the fabric manager's log; have the switch checked if this comes back"},
	{name: "nic_driver_error", component: Network, severity: Warn, action: "look for the NIC in dmesg; check its cooling, its transceiver and its firmware"},
	{name: "node_fatal_error", component: Device, severity: Fail, action: drainAndReboot},
	{name: "node_error", component: Device, severity: Warn, action: "look in dmesg for the GPU that it concerns, and check that the node's jobs still run"},
}

var (
	// hiveFatalError holds for each GPU of a hive or, if those are not known, for the node.
	hiveFatalError = rule{name: "hive_fatal_error", component: Device, severity: Fail, action: "drain the node and reboot it; the BMC's log may name the GPU that caused it"}

	noDriver    = rule{name: "no_driver", component: Device, severity: Fail, action: "look for the GPU's address in dmesg, and check that the driver is installed; else power-cycle the node"}
	missingGPUs = rule{name: "missing_gpus", component: Device, severity: Fail, action: drainAndCycle}
	libraryHung = rule{name: "library_hung", component: Device, severity: Fail, action: "drain the node, save the kernel's log, and reboot it"}
	sourceHung  = rule{name: "source_hung", component: Device, severity: Warn, action: "see `rdcd status`; reboot the node once it is free, if this lasts"}
)

var allRules = slices.Concat(gpuRules, nodeEventRules, rulesOf(networkRules), []rule{noDriver, missingGPUs, libraryHung, sourceHung})

// Rules returns the names of all rules.
func Rules() []string {
	var names []string
	for i := range allRules {
		if !slices.Contains(names, allRules[i].name) {
			names = append(names, allRules[i].name)
		}
	}
	return names
}

// ruleNamed returns nil if there is no such rule.
func ruleNamed(name string) *rule {
	at := slices.IndexFunc(allRules, func(r rule) bool { return r.name == name })
	if at < 0 {
		return nil
	}
	return &allRules[at]
}

func zeroLimit(Thresholds) float64 { return 0 }

// span is how long the rule's events count, unless they await a remedy.
func (r *rule) span(t Thresholds) time.Duration {
	if r.tolerated != nil {
		return t.Window
	}
	return t.Hold
}
