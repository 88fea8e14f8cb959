package kmsg

// amdRules follow the format strings of amdgpu and amdkfd in Linux 6.1, 6.12 and 7.3.
var amdRules = newRuleSet([]rule{
	// Resets of the whole GPU.
	{resetBegun, `GPU reset begin!`, "GPU reset begin!. Source:  1"},
	{resetDone, `GPU reset\(\d+\) succeeded`, "GPU reset(2) succeeded!"},
	{resetDone, `PCIe error recovery succeeded`, "PCIe error recovery succeeded"},
	{resetFailed, `GPU reset\(\d+\) failed`, "GPU reset(1) failed with error -62"},
	{resetFailed, `GPU reset end with ret = -`, "GPU reset end with ret = -62"},
	{resetFailed, `GPU Recovery Failed`, "GPU Recovery Failed: -110"},
	{resetFailed, `ASIC reset failed with error`, "ASIC reset failed with error, -62 for drm dev, 0000:0c:00.0"},
	{resetFailed, `GPU (mode[12]|link) reset failed|Mode2 reset failed`, "GPU mode1 reset failed"},
	{hung, `GPU recovery disabled`, "GPU recovery disabled."},
	{hung, `GPU jobs stop begin!`, "GPU jobs stop begin!"},

	// Rings and queues.
	{ringTimeout, `ring \S+ timeout, `, "ring gfx_0.0.0 timeout, signaled seq=41, emitted seq=43"},
	{programReset, `Ring \S+ reset succeeded`, "Ring comp_1.0.0 reset succeeded"},
	{programReset, `Queues reset on process |queue id 0x\w+ at pasid \w+ is reset`, "queue id 0x2 at pasid 32770 is reset"},
	{engineResetFailed, `Ring \S+ reset fail`, "Ring gfx_0.0.0 reset failed"},
	{engineResetFailed, `[Ff]ailed to (detect and )?reset (hung|legacy|user|hardware) queue`, "Failed to detect and reset hung queues"},
	{hung, `qcm fence wait loop timeout expired`, "qcm fence wait loop timeout expired"},
	{hung, `The cp might be in an unrecoverable state`, "The cp might be in an unrecoverable state due to an unsuccessful queues preemption"},
	{unresponsive, `(XCC \d+: )?Queue preemption failed|HIQ MQD's queue_doorbell_id0 is not 0`, "XCC 2: Queue preemption failed for queue with doorbell_id: 80004008"},
	{unresponsive, `cp queue (preemption time out|pipe \d+ queue \d+ preemption failed)`, "cp queue preemption time out."},
	{unresponsive, `(ring \S+ (ib )?test|IB test|ib ring test) failed`, "ring kiq_0.2.1.0 test failed (-110)"},
	{unresponsive, `IP block:\S+ is hung`, "IP block:gfx_v8_0 is hung!"},
	{unresponsive, `GFX Watchdog Timeout`, "GFX Watchdog Timeout: SE 1, SH 0, CU 4"},
	{unresponsive, `[Tt]imeout waiting for (kiq fence|VM flush|sem acquire)`, "Timeout waiting for VM flush ACK!"},
	{unresponsive, `failed to write reg \w+ wait reg`, "failed to write reg 28b4 wait reg 28c6"},

	// Programs' faults.
	{pageFault, `\[\w+\] (\S+ )?page fault \(`, "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32771)"},
	{pageFault, `GPU fault detected: `, "GPU fault detected: 146 0x0000480c"},
	{programError, `Illegal (instruction|opcode|register access) in (SDMA )?command stream`, "Illegal opcode in command stream"},

	// Firmware.
	{unresponsive, `MES(\([\d, ]+\))? failed to respon(d to|se) msg`, "MES(0) failed to respond to msg=REMOVE_QUEUE"},
	{hung, `MES might be in unrecoverable state`, "MES might be in unrecoverable state, issue a GPU reset"},
	{unresponsive, `SMU: (I'm not done with your previous command|No response)`, "SMU: I'm not done with your previous command: SMN_C2PMSG_66:0x00000012 SMN_C2PMSG_82:0x00000005"},
	{unresponsive, `Failed to send message 0x\w+, response 0x0$`, "Failed to send message 0x26, response 0x0"},
	{hung, `SMU is in hanged state`, "SMU is in hanged state, failed to send smu message!"},
	{hung, `SMU: (response:0xFFFFFFFF|bus error for message)`, "SMU: response:0xFFFFFFFF for index:18 param:0x00000005 message:TransferTableSmu2Dram?"},
	{unresponsive, `(VCN|UVD|VCE)\S* (decode |is )?not responding, giving up`, "VCN[0] is not responding, giving up!!!"},
	{unresponsive, `Bootloader wait timed out|psp is not working correctly`, "Bootloader wait timed out"},

	// RAS.
	{rasFatal, `[Uu]ncorrectable hardware error ?\(ERREVENT_ATHUB_INTERRUPT\)`, "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"},
	{poison, `(RAS p|P)oison is created`, "RAS poison is created, no user action is needed."},
	{poison, `poison is consumed by (client|source)`, "poison is consumed by client 12, kick off gpu reset flow"},
	{poison, `RAS poison consumption, `, "RAS poison consumption, unmap queue flow succeeded: client id 10"},
	{poison, `\S+ RAS poison consumption is issued`, "gfx RAS poison consumption is issued!"},
	{contained, `GPU reset for \S+ RAS poison consumption`, "GPU reset for sdma RAS poison consumption is issued!"},
	{contained, `Poison detected in (VCN|JPEG)`, "Poison detected in VCN0, sub_block1"},
	{uncorrectable, `socket: \d+, die: \d+, [1-9]\d* new uncorrectable hardware errors`, "socket: 2, die: 1, 1 new uncorrectable hardware errors detected in umc block"},
	{contained, `socket: \d+, die: \d+, [1-9]\d* new deferred hardware errors`, "socket: 2, die: 1, 3 new deferred hardware errors detected in umc block"},
	{runningTotal(uncorrectable), `(socket: \d+, die: \d+ )?[1-9]\d* uncorrectable hardware errors detected in`, "2 uncorrectable hardware errors detected in umc block"},
	{runningTotal(contained), `(socket: \d+, die: \d+ )?[1-9]\d* deferred hardware errors detected in`, "socket: 0, die: 1 4 deferred hardware errors detected in umc block"},
	{pastBadPageLimit, `Saved bad pages \d+ reaches threshold`, "Saved bad pages 176 reaches threshold value 128"},
	{pastBadPageLimit, `RAS records:\d+ exceed threshold`, "RAS records:176 exceed threshold:128"},
	{nearBadPageLimit, `RAS records:\d+ exceeds 90% of threshold`, "RAS records:120 exceeds 90% of threshold:128"},
	{disturbed, `Failed to (add|save) ras bad page|RAS table (incorrect checksum|recovery failed)`, "RAS table incorrect checksum or error:-5, try to recover"},

	// Heat.
	{throttled, `WARN: GPU thermal throttling temperature reached`, "WARN: GPU thermal throttling temperature reached, expect performance decrease. HBM."},
	{throttled, `WARN: GPU is throttled`, "WARN: GPU is throttled, expect performance decrease. VR."},
	{overheated, `ERROR: GPU (over temperature range|HW Critical Temperature Fault)`, "ERROR: GPU over temperature range(SW CTF) detected!"},
	{overheated, `ERROR: System is going to shutdown due to GPU`, "ERROR: System is going to shutdown due to GPU HW CTF!"},
	{disturbed, `ERROR: GPU under temperature range detected`, "ERROR: GPU under temperature range detected"},

	// The bus, and a guest's host.
	{offBus, `device lost from bus`, "device lost from bus!"},
	{offBus, `pci_channel_io_perm_failure|PCI error: detected callback, state\(3\)`, "PCI error: detected callback, state(3)!!"},
	{disturbed, `PCI error: detected callback`, "PCI error: detected callback, state(2)!!"},
	{givenUp, `PCIe error recovery failed`, "PCIe error recovery failed, err:-5"},
	{givenUp, `\S+ - device unplugged skipping recovery`, "amdgpu_job_timedout - device unplugged skipping recovery on scheduler:gfx"},
	{givenUp, `VF is in an unrecoverable state`, "VF is in an unrecoverable state. Runtime Services are halted."},
	{unresponsive, `Doesn't get (ack|READY_TO_ACCESS_GPU) from pf, give up`, "Doesn't get READY_TO_ACCESS_GPU from pf, give up"},

	// Start, suspend and resume.
	{startFailed, `Fatal error during GPU init`, "Fatal error during GPU init"},
	{startFailed, `amdgpu_device_ip_(init|late_init|resume) failed`, "amdgpu_device_ip_resume failed (-62)."},
	{startFailed, `((early|sw|hw|late)_init|resume) of IP block <\w+> failed`, "resume of IP block <smu> failed -62"},
	{startFailed, `(asic reset on init|asic atom init|amdgpu asic init) failed|gpu post error`, "asic atom init failed!"},
	{linkTrainingFailed, `socket: \d+, aid: \d+, fw_status: \w+, [\w ]+ link training failed`, "socket: 0, aid: 1, fw_status: 0x1a, xgmi link training failed"},
	{startFailed, `socket: \d+, aid: \d+, (hbm: \d+, )?fw_status: `, "socket: 0, aid: 1, hbm: 0, fw_status: 0x1a, memory training failed"},
	{disturbed, `suspend of IP block <\w+> failed`, "suspend of IP block <psp> failed -22"},
})
