package xid

import (
	"github.com/rdcd/rdcd/internal/source"
)

// entry is what a code says by itself, without the text of its line.
type entry struct {
	meaning string
	impact  source.Impact
	remedy  source.Remedy
}

const (
	none   = source.RemedyNone
	reset  = source.RemedyReset
	reboot = source.RemedyReboot
)

// catalog follows NVIDIA's Xid catalogue of October 2025. Where that asks for a reset or
// a restart, so does the remedy. The codes that it calls unused or does not have yet are
// here if nverror.h of driver 595 names them.
var catalog = withEngines(map[uint64]entry{
	8:   {"a channel made no progress, and was stopped", source.ImpactDisturbed, none},
	11:  {"a program's commands need hardware that this GPU lacks", source.ImpactProgram, none},
	13:  {"a program caused an exception in the graphics and compute engine", source.ImpactProgram, none},
	14:  {"an error was injected as a test", source.ImpactNone, none},
	16:  {"the display engine's vertical blank did not come in time", source.ImpactDisturbed, none},
	19:  {"the display engine missed a notification", source.ImpactDisturbed, none},
	23:  {"the logging of channel errors was turned on", source.ImpactNone, none},
	25:  {"a program's commands asked for a notification that is not allowed", source.ImpactProgram, none},
	31:  {"a program used an address that is not mapped", source.ImpactProgram, none},
	32:  {"a program's command stream was malformed", source.ImpactProgram, none},
	37:  {"the context switch firmware was given a method that it lacks", source.ImpactProgram, none},
	38:  {"the watchdog of the context switch firmware expired", source.ImpactDisturbed, none},
	43:  {"a program's channel was stopped after its own fault", source.ImpactProgram, none},
	44:  {"the graphics engine faulted while it switched contexts", source.ImpactDisturbed, none},
	45:  {"a program's channel was removed, as after a kill or an earlier error", source.ImpactProgram, none},
	46:  {"the GPU timed out and does no more work", source.ImpactFatal, reset},
	48:  {"memory has an error of two bits, which ECC cannot correct", source.ImpactUncontained, reset},
	54:  {"the board's extra power cable is not plugged in", source.ImpactPower, source.RemedyPowerCycle},
	58:  {"the GPU's memory interface reported an error", source.ImpactDisturbed, none},
	59:  {"the power management controller reported an error", source.ImpactDisturbed, none},
	61:  {"the power management controller hit a breakpoint", source.ImpactDisturbed, none},
	62:  {"the power management controller has halted", source.ImpactFatal, reset},
	63:  {"a bad row or page of memory was noted, and is taken out of use at the next reset", source.ImpactNone, none},
	64:  {"a bad row or page of memory could not be taken out of use", source.ImpactBadMemory, reset},
	66:  {"the context switch firmware refused a register access", source.ImpactDisturbed, none},
	67:  {"the context switch firmware refused a request that failed its checks", source.ImpactDisturbed, none},
	69:  {"a program gave the graphics engine a bad method or argument", source.ImpactProgram, none},
	74:  {"an NVLink has failed", source.ImpactLinkFatal, reset},
	78:  {"a vGPU did not start, as when the guest's driver does not suit the host's", source.ImpactDisturbed, none},
	79:  {"the GPU has fallen off the bus", source.ImpactFatal, reboot},
	80:  {"commands reached the GPU with a wrong checksum", source.ImpactDisturbed, none},
	81:  {"the VGA subsystem reported an error", source.ImpactDisturbed, none},
	87:  {"the driver made a telemetry report", source.ImpactNone, none},
	90:  {"the level 2 cache reported an error", source.ImpactDisturbed, none},
	92:  {"ECC corrects errors of one bit unusually often", source.ImpactDisturbed, none},
	93:  {"the InfoROM has been written more often than planned", source.ImpactNone, none},
	94:  {"an uncorrectable memory error was confined to one program", source.ImpactPoison, none},
	95:  {"an uncorrectable memory error could not be confined", source.ImpactUncontained, reset},
	106: {"the board's management interface sent a test message", source.ImpactNone, none},
	107: {"the board's management interface sent a silent test message", source.ImpactNone, none},
	108: {"an address from an NVLink peer could not be translated", source.ImpactLinkError, none},
	109: {"a context switch did not finish in time", source.ImpactFatal, reset},
	110: {"the GPU locked itself after a security fault", source.ImpactFatal, reset},
	119: {"the GSP firmware does not answer the driver", source.ImpactFatal, reset},
	120: {"the GSP firmware has crashed", source.ImpactFatal, reset},
	121: {"the link between CPU and GPU corrected an error", source.ImpactLinkError, none},
	122: {"the board's flash could not be read", source.ImpactDisturbed, none},
	123: {"the board's flash could not be written", source.ImpactDisturbed, none},
	124: {"the board's flash could not be erased", source.ImpactDisturbed, none},
	125: {"the InfoROM's file system is damaged", source.ImpactDisturbed, none},
	136: {"an NVLink could not be trained", source.ImpactLinkFatal, reset},
	137: {"a program made an access over NVLink that is not allowed", source.ImpactProgram, none},
	140: {"an uncorrectable memory error kept the driver from handling it", source.ImpactUncontained, reset},
	141: {"CUDA's fast path reported an error", source.ImpactDisturbed, none},
	143: {"the GPU did not initialise", source.ImpactFatal, reset},
	144: {"an NVLink error in the SAW unit", source.ImpactLinkError, none},
	145: {"an NVLink error in the RLW unit", source.ImpactLinkError, none},
	146: {"an NVLink error in the TLW unit", source.ImpactLinkError, none},
	147: {"an NVLink error in the TREX unit", source.ImpactLinkError, none},
	148: {"an NVLink error in the NVLPW control unit", source.ImpactLinkError, none},
	149: {"an NVLink error in the NETIR unit", source.ImpactLinkError, none},
	150: {"an NVLink error in the MSE unit", source.ImpactLinkError, none},
	151: {"the keys of confidential computing could not be changed", source.ImpactFatal, reboot},
	152: {"the deep learning accelerator used an address that is not mapped", source.ImpactDisturbed, none},
	153: {"the deep learning accelerator timed out", source.ImpactDisturbed, none},
	154: {"the driver changed what it asks to have done to the GPU", source.ImpactNone, none},
	155: {"software declared an NVLink faulty", source.ImpactLinkFatal, reset},
	156: {"a faulty compute unit is swapped for a spare at the next reset", source.ImpactFatal, reset},
	157: {"a faulty compute unit has no spare left", source.ImpactDisturbed, none},
	158: {"the GPU had a timeout that it cannot recover from", source.ImpactFatal, reset},
	159: {"a request on the link between CPU and GPU ended in an error", source.ImpactDisturbed, none},
	160: {"a faulty memory channel is swapped for a spare at the next reset", source.ImpactDisturbed, none},
	161: {"a faulty memory channel has no spare left", source.ImpactDisturbed, none},
	162: {"power smoothing works again", source.ImpactNone, none},
	163: {"power smoothing has turned itself off", source.ImpactDisturbed, none},
	164: {"the power smoothing circuit is nearly worn out", source.ImpactDisturbed, none},
	165: {"the power smoothing circuit is worn out", source.ImpactDisturbed, none},
	166: {"encrypted traffic came on an NVLink that was not ready for it", source.ImpactLinkError, none},
	167: {"a PCIe transaction had a fatal timeout", source.ImpactFatal, reset},
	168: {"the GPU has less memory, since its protected region has errors", source.ImpactDisturbed, none},
	169: {"the security controller has halted", source.ImpactFatal, reset},
	170: {"an NVLink raised an error under confidential computing", source.ImpactLinkError, none},
	171: {"the uncorrectable error of Xid 48 is in DRAM", source.ImpactPoison, none},
	172: {"the uncorrectable error of Xid 48 is in SRAM", source.ImpactPoison, none},
	173: {"the link between CPU and GPU has failed", source.ImpactLinkFatal, reset},
	174: {"a program was killed along with its channel", source.ImpactProgram, none},
	175: {"the memory subsystem reported an error", source.ImpactDisturbed, none},
	176: {"the PCIe link had correctable errors", source.ImpactDisturbed, none},
})

// engineCodes has the codes of each kind of engine. An error in one ends
// the program that used it, and the GPU goes on.
var engineCodes = map[string][]uint64{
	"copy engine":            {39, 40, 41, 70, 71, 72, 75, 76, 77, 85, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135},
	"video decoder":          {68, 83, 84, 88, 89, 96, 97, 98},
	"video encoder":          {47, 65, 73, 142},
	"JPEG decoder":           {82, 99, 100, 101, 102, 103, 104, 105},
	"optical flow engine":    {86, 139},
	"security engine":        {33, 60},
	"video compositor":       {42},
	"deep learning engine":   {138},
	"legacy video processor": {20, 21, 22, 27, 28, 29, 34, 35, 36},
}

func withEngines(entries map[uint64]entry) map[uint64]entry {
	for engine, codes := range engineCodes {
		for _, code := range codes {
			entries[code] = entry{"an error in the GPU's " + engine, source.ImpactDisturbed, none}
		}
	}
	return entries
}
