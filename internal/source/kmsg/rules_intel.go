package kmsg

// intelRules follow the format strings of i915 and xe in Linux 6.1, 6.12 and 7.3, and
// of Intel's backports of i915.
var intelRules = newRuleSet([]rule{
	// This one is first, because it begins with a process's name.
	{programReset, `.* context reset due to GPU hang$`, "Resetting chip [7] context reset due to GPU hang"},

	// Hangs and resets.
	{unresponsive, `GPU HANG: ecode `, "GPU HANG: ecode 12:1:85dffffb, in app [7]"},
	{resetBegun, `Resetting chip for `, "Resetting chip for stopped heartbeat on rcs0"},
	{resetBegun, `reset started$`, "reset started"},
	{programReset, `Resetting \w+ for `, "Resetting rcs0 for preemption time out"},
	{programReset, `Engine reset: `, "Engine reset: engine_class=ccs, logical_mask: 0x1, guc_id=4"},
	{ringTimeout, `Timedout job: `, "Timedout job: seqno=9, lrc_seqno=9, guc_id=4, flags=0x0 in app [7]"},
	{pageFault, `Engine memory CAT error|Fault response: Unsuccessful`, "Engine memory CAT error [18]: class=ccs, logical_mask: 0x1, guc_id=4"},
	{engineResetFailed, `(GuC e|E)ngine reset (request )?failed`, "Engine reset failed on 0:0 (rcs0) because 0x00000000"},
	{engineResetFailed, `(\[ENGINE \w+\] )?\w+ reset request timed out`, "rcs0 reset request timed out: {request: 00000001, RESET_CTL: 00000001}"},
	{resetFailed, `Failed to reset chip|Failed to initialise HW following reset`, "Failed to reset chip"},
	{resetFailed, `reset failed \(`, "reset failed (-ETIMEDOUT)"},
	{givenUp, `CRITICAL: Xe has declared device \S+ as wedged`, "CRITICAL: Xe has declared device 0000:0c:00.0 as wedged."},
	{givenUp, `\w+ timed out, cancelling all in-flight rendering`, "intel_gt_reset_global timed out, cancelling all in-flight rendering."},

	// Firmware.
	{unresponsive, `(Schedule|Pending) [\w/]+ failed to respond`, "Schedule disable failed to respond, guc_id=2"},
	{unresponsive, `TLB invalidation (response timed out|fence timeout)`, "TLB invalidation fence timeout, seqno=52 recv=51"},
	{unresponsive, `Timed out wait for G2H|No forward process on H2G|G2H channel broken`, "No forward process on H2G, reset required"},
	{unresponsive, `\w+: timed out waiting for forcewake ack|Force wake domain \d+ failed to ack`, "render: timed out waiting for forcewake ack request."},
	{unresponsive, `Failed to reset GuC|GuC (failed to reset|reset timed out)`, "Failed to reset GuC, ret = -110"},
	{disturbed, `(GuC )?load failed: status = `, "load failed: status = 0x400000A0, time = 8ms, freq = 1500MHz"},
	{disturbed, `(Received early )?(GuC )?([Cc]rash dump|[Ee]xception) notification`, "GuC Exception notification"},

	// Hardware errors.
	{uncorrectable, `\[RAS\]: Double-bit ECC error`, "[RAS]: Double-bit ECC error detected at sw address 0x1000"},
	{contained, `\[RAS\]: (Poison|Data parity) error|(GuC: )?Uncorrectable local error`, "[RAS]: Poison error detected"},
	{uncorrectable, `\[RAS\]: .*Uncorrectable Error detected`, "[RAS]: Device Memory Uncorrectable Error detected"},
	{uncorrectable, `[\w -]+ uncorrectable-errors?\b`, "L3 BANK uncorrectable-errors detected, ERROR_STAT_GT_VECTOR2:0x00000001"},
	{givenUp, `Force wake domain \d+: \w+\. MMIO unreliable`, "Force wake domain 0: wake. MMIO unreliable (forcewake register returns 0xFFFFFFFF)!"},
	{offBus, `PCI error: detected state = 3`, "PCI error: detected state = 3"},
	{givenUp, `Cannot re-enable PCI device after reset`, "Cannot re-enable PCI device after reset"},

	// Start, suspend and resume.
	{startFailed, `Failed to (re-)?initialize GPU\S*, declaring it wedged`, "Failed to initialize GPU, declaring it wedged!"},
	{startFailed, `(Device|GuC) initialization failed`, "Device initialization failed (-5)"},
	{startFailed, `PCODE initialization timedout`, "PCODE initialization timedout after: 3 min"},
	{startFailed, `In Survivability Mode|Runtime Survivability mode enabled|Survivability Boot Status`, "Runtime Survivability mode enabled"},
	{startFailed, `(runtime )?resume failed \(`, "resume failed (-ETIMEDOUT)"},
	{disturbed, `(runtime )?suspend failed \(`, "suspend failed (-ETIMEDOUT)"},
})
