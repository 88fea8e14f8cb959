package xid

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/source"
)

// An SXid's line says whether it is fatal. These are the codes for which the Fabric
// Manager's guide says more.
var (
	// harmlessSXids are corrected errors of one bit, an interrupt that may be
	// ignored, and the end of a thermal event.
	harmlessSXids = []uint64{
		11012, 11021, 11022, 11023, 12021, 12023, 15008, 15011, 19049, 19055, 19057, 19059, 19062, 19065, 19068, 19071,
		24001, 24002, 24003, 22013, 10005,
	}
	// fabricSXids take down every GPU's links, and not just one port's.
	fabricSXids = []uint64{
		10003, 12020, 22003, 22011, 23001, 23002, 23003, 23004, 23005, 23006, 23007, 23008, 23009, 23010, 23011, 23012,
		23013, 23014, 23015, 23016, 23017,
	}
)

const switchOverheats = 10004

// SwitchEvent describes an SXid. text is what follows the code in the kernel's line.
func SwitchEvent(code uint64, text string) source.Event {
	e := unlisted
	switch {
	case slices.Contains(fabricSXids, code):
		e = entry{"an NVSwitch has failed", source.ImpactLinkFatal, reboot}
	case strings.HasPrefix(text, "Fatal"):
		e = entry{"a part of an NVSwitch has failed; reset all GPUs and switches together", source.ImpactLinkFatal, reset}
	case slices.Contains(harmlessSXids, code):
		e = entry{"an NVSwitch's notice, which needs no action", source.ImpactNone, none}
	case code == switchOverheats:
		e = entry{"an NVSwitch is too hot", source.ImpactThermal, none}
	case strings.HasPrefix(text, "Non-fatal"):
		e = entry{"an NVSwitch had an error, and goes on", source.ImpactLinkError, none}
	}
	return source.Event{
		Kind: source.SXid, Code: code, Message: message("SXid", code, e.meaning, text),
		Impact: e.impact, Remedy: e.remedy, NodeWide: true,
	}
}
