package kmsg

import (
	"regexp"
	"slices"
	"sync"

	"github.com/rdcd/rdcd/internal/source"
)

// rule recognises one message of a driver.
type rule struct {
	meaning
	// pattern must match from the head of the message, since the rest can quote a
	// process's name. The address and the other prefixes are gone by then.
	pattern string
	// example is a message that the rule is for. A test runs it.
	example string
}

// meaning is what a message becomes. The kinds that health judges by themselves
// have no impact or remedy.
type meaning struct {
	kind   source.EventKind
	impact source.Impact
	remedy source.Remedy
	// runningTotal is set if the driver prints the message again whenever the count is read.
	runningTotal bool
}

var (
	resetBegun     = meaning{kind: source.Reset}
	resetFailed    = meaning{kind: source.ResetFailed}
	ringTimeout    = meaning{kind: source.RingTimeout}
	pageFault      = meaning{kind: source.PageFault}
	rasFatal       = meaning{kind: source.RASFatal}
	poison         = meaning{kind: source.RASPoison}
	throttled      = meaning{kind: source.ThermalThrottle}
	aerCorrectable = meaning{kind: source.AERCorrectable}
	aerNonFatal    = meaning{kind: source.AERNonFatal}
	aerFatal       = meaning{kind: source.AERFatal}

	resetDone = meaning{kind: source.Recovery, impact: source.ImpactNone, remedy: source.RemedyNone}
	// The GPU may go on after it was unresponsive, but not after it hung.
	unresponsive       = meaning{kind: source.Hang, impact: source.ImpactHang, remedy: source.RemedyNone}
	hung               = meaning{kind: source.Hang, impact: source.ImpactHang, remedy: source.RemedyReset}
	programReset       = meaning{kind: source.EngineReset, impact: source.ImpactProgram, remedy: source.RemedyNone}
	engineResetFailed  = meaning{kind: source.EngineReset, impact: source.ImpactDisturbed, remedy: source.RemedyNone}
	offBus             = meaning{kind: source.DeviceLost, impact: source.ImpactFatal, remedy: source.RemedyReboot}
	givenUp            = meaning{kind: source.DeviceLost, impact: source.ImpactFatal, remedy: source.RemedyReset}
	startFailed        = meaning{kind: source.StartFailed, impact: source.ImpactFatal, remedy: source.RemedyReset}
	noPower            = meaning{kind: source.StartFailed, impact: source.ImpactPower, remedy: source.RemedyPowerCycle}
	uncorrectable      = meaning{kind: source.RASUncorrectable, impact: source.ImpactUncontained, remedy: source.RemedyReset}
	contained          = meaning{kind: source.RASUncorrectable, impact: source.ImpactPoison, remedy: source.RemedyNone}
	nearBadPageLimit   = meaning{kind: source.BadPageLimit, impact: source.ImpactDisturbed, remedy: source.RemedyNone}
	pastBadPageLimit   = meaning{kind: source.BadPageLimit, impact: source.ImpactBadMemory, remedy: source.RemedyReplace}
	overheated         = meaning{kind: source.Overheat, impact: source.ImpactFatal, remedy: source.RemedyReboot}
	disturbed          = meaning{kind: source.DriverError, impact: source.ImpactDisturbed, remedy: source.RemedyNone}
	programError       = meaning{kind: source.DriverError, impact: source.ImpactProgram, remedy: source.RemedyNone}
	linkTrainingFailed = meaning{kind: source.StartFailed, impact: source.ImpactLinkFatal, remedy: source.RemedyReset}
)

func runningTotal(m meaning) meaning {
	m.runningTotal = true
	return m
}

// coreRules are for what the PCI, driver and DRM cores print about any driver's device.
var coreRules = []rule{
	{aerFatal, `PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)`, "PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible, (Unregistered Agent ID)"},
	{aerNonFatal, `PCIe Bus Error: severity=Uncorrect\w+ \(Non-Fatal\)`, "PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer, (Requester ID)"},
	{aerCorrectable, `PCIe Bus Error: severity=Correct`, "PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)"},
	{givenUp, `(Unable to|can't) change power state from \w+ to D0,? \(?(device|config space) inaccessible`, "Unable to change power state from D3cold to D0, device inaccessible"},
	{givenUp, `not ready \d+ms after [\w ]+; giving up`, "not ready 65535ms after FLR; giving up"},
	{givenUp, `device wedged, needs recovery`, "device wedged, needs recovery"},
	{startFailed, `probe (with driver \w+ )?failed with error`, "probe with driver amdgpu failed with error -110"},
}

// ruleSet is one driver's rules. The first that matches wins.
type ruleSet struct {
	rules []rule
	// patterns compiles them on first use, so that only a node with the driver pays for it.
	patterns func() []*regexp.Regexp
}

// newRuleSet is for a GPU's driver.
func newRuleSet(own []rule) *ruleSet { return compile(slices.Concat(own, coreRules)) }

func compile(rules []rule) *ruleSet {
	return &ruleSet{rules, sync.OnceValue(func() []*regexp.Regexp {
		patterns := make([]*regexp.Regexp, len(rules))
		for i, r := range rules {
			patterns[i] = regexp.MustCompile(`^(?:` + r.pattern + `)`)
		}
		return patterns
	})}
}

func (s *ruleSet) find(message string) (rule, bool) {
	for i, pattern := range s.patterns() {
		if pattern.MatchString(message) {
			return s.rules[i], true
		}
	}
	return rule{}, false
}
