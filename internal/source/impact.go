package source

// Impact says what an event means for a GPU, in terms that hold for every vendor.
// The source knows its vendor's codes and messages, and health knows only impacts.
type Impact string

// The impacts of an event.
const (
	// ImpactNone is for information.
	ImpactNone Impact = "none"
	// ImpactProgram is a program's own fault. The GPU is sound.
	ImpactProgram Impact = "program"
	// ImpactUnknown is an error that rdcd has no entry for.
	ImpactUnknown Impact = "unknown"
	// ImpactDisturbed is an error of the GPU or its driver that may have cost work,
	// and after which the GPU goes on.
	ImpactDisturbed Impact = "disturbed"
	// ImpactHang is the GPU or its firmware no longer answering its driver.
	ImpactHang Impact = "hang"
	// ImpactFatal is an error after which the GPU cannot work.
	ImpactFatal Impact = "fatal"
	// ImpactPoison is an uncorrectable memory error that was confined to its page or program.
	ImpactPoison Impact = "poison"
	// ImpactUncontained is an uncorrectable memory error that may have spread.
	ImpactUncontained Impact = "uncontained"
	// ImpactBadMemory is bad memory that cannot be taken out of use.
	ImpactBadMemory Impact = "bad_memory"
	// ImpactLinkError is an error on a GPU-to-GPU link or switch that goes on working.
	ImpactLinkError Impact = "link_error"
	// ImpactLinkFatal is a GPU-to-GPU link or switch that has failed.
	ImpactLinkFatal Impact = "link_fatal"
	// ImpactThermal is a slowdown or a warning for heat.
	ImpactThermal Impact = "thermal"
	// ImpactPower is a fault of the GPU's power supply.
	ImpactPower Impact = "power"
)

// Remedy is what ends the condition that an event reports.
type Remedy string

// The remedies, the lightest first.
const (
	RemedyNone       Remedy = "none"
	RemedyReset      Remedy = "reset"
	RemedyReboot     Remedy = "reboot"
	RemedyPowerCycle Remedy = "power_cycle"
	RemedyReplace    Remedy = "replace"
)
