package health

import (
	"cmp"

	"github.com/rdcd/rdcd/internal/source"
)

// kindRules has the kinds of event that have a rule to themselves.
var kindRules = map[source.EventKind]string{
	source.Reset:          "reset",
	source.ResetFailed:    "reset_failed",
	source.AERFatal:       "pcie_fatal_error",
	source.AERNonFatal:    "pcie_error",
	source.AERCorrectable: "pcie_corrected_errors",
}

// impactRules has the rules for an event that needs no remedy, and for one that
// does. Where the second is not given, it is recovery_required.
var impactRules = map[source.Impact]struct{ withoutRemedy, withRemedy string }{
	source.ImpactNone:        {},
	source.ImpactProgram:     {withoutRemedy: "program_fault"},
	source.ImpactUnknown:     {withoutRemedy: "unknown_error"},
	source.ImpactDisturbed:   {withoutRemedy: "driver_error"},
	source.ImpactHang:        {"stall", "hang"},
	source.ImpactFatal:       {"fatal_error", "fatal_error"},
	source.ImpactPoison:      {withoutRemedy: "poisoned_memory"},
	source.ImpactUncontained: {"uncontained_error", "uncontained_error"},
	source.ImpactBadMemory:   {"bad_memory_in_use", "bad_memory_in_use"},
	source.ImpactLinkError:   {"link_warning", "link_fatal_error"},
	source.ImpactLinkFatal:   {"link_fatal_error", "link_fatal_error"},
	source.ImpactThermal:     {"thermal_throttling", "thermal_shutdown"},
	source.ImpactPower:       {"driver_error", "power_fault"},
}

func needsRemedy(event source.Event) bool { return event.Remedy != source.RemedyNone }

// ruleFor returns the rule that an event falls under, or nil if it is only information.
func ruleFor(event source.Event) *rule {
	r := ruleNamed(gpuRuleName(event))
	switch {
	case r == nil || event.NodeWide && r.severity == Pass:
		return nil
	case event.HiveWide && r.name == "fatal_error":
		return &hiveFatalError
	case !event.NodeWide:
		return r
	case event.Kind == source.SXid && r.severity == Fail:
		return ruleNamed("switch_fatal_error")
	case event.Kind == source.SXid:
		return ruleNamed("switch_error")
	case r.severity == Fail:
		return ruleNamed("node_fatal_error")
	default:
		return ruleNamed("node_error")
	}
}

func gpuRuleName(event source.Event) string {
	byImpact, listed := impactRules[event.Impact]
	switch {
	case kindRules[event.Kind] != "":
		return kindRules[event.Kind]
	case event.Kind == source.BadPageLimit && needsRemedy(event):
		return "retired_pages_exhausted"
	case event.Kind == source.BadPageLimit:
		return "retired_pages"
	case needsRemedy(event):
		return cmp.Or(byImpact.withRemedy, "recovery_required")
	case !listed:
		return "unknown_error"
	default:
		return byImpact.withoutRemedy
	}
}
