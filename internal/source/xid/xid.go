// Package xid knows what the error reports of NVIDIA's driver mean: Xids for a
// GPU, and SXids for an NVSwitch.
package xid

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	firstNVLink, lastNVLink = 144, 150
	channelRemoved          = 45
	actionChanged           = 154
)

// The patterns are longer than a process's name, which the same line may quote.
var (
	fatalNVLink  = regexp.MustCompile(`\bFatal\s+XC\d+\s+i\d+\s+Link\b`)
	earlierXid   = regexp.MustCompile(` caused by previous Xid (\d{1,9})$`)
	actionChange = regexp.MustCompile(`recovery action changed from 0x\w+ \(([^)]*)\) to 0x\w+ \(([^)]*)\)`)
)

// actions has the driver's names of its recovery actions.
var actions = map[string]entry{
	"None":                 {impact: source.ImpactNone, remedy: none},
	"GPU Reset Required":   {impact: source.ImpactFatal, remedy: reset},
	"Drain and Reset":      {impact: source.ImpactFatal, remedy: reset},
	"Node Reboot Required": {impact: source.ImpactFatal, remedy: reboot},
	"Drain P2P":            {impact: source.ImpactLinkError, remedy: none},
	"Recover IMEX Domain":  {impact: source.ImpactLinkError, remedy: none},
}

var unlisted = entry{"an error that rdcd does not know; see NVIDIA's documentation", source.ImpactUnknown, none}

// Event describes an Xid. text is what follows the code in the kernel's line, and is
// empty for a report from NVML. Where the text decides how grave an Xid is, the code
// alone gives the mildest case.
func Event(code uint64, text string) source.Event {
	e := cmp.Or(catalog[code], unlisted)
	event := source.Event{Kind: source.Xid, Code: code, Message: message("Xid", code, e.meaning, text)}
	switch {
	case code >= firstNVLink && code <= lastNVLink && fatalNVLink.MatchString(text):
		e = entry{impact: source.ImpactLinkFatal, remedy: reset}
	case code == channelRemoved && followsGPUError(text):
		e.impact = source.ImpactDisturbed // the earlier Xid has the remedy
	case code == actionChanged:
		if change := actionChange.FindStringSubmatch(text); change != nil {
			e = cmp.Or(actions[change[2]], unlisted)
			event.SetsRecoveryAction = true
			event.Recovered = actions[change[1]].remedy == reset && e.impact == source.ImpactNone
		}
	}
	event.Impact = e.impact
	event.Remedy = e.remedy
	return event
}

// followsGPUError reports whether a line names a cause that is not the program's fault.
func followsGPUError(text string) bool {
	found := earlierXid.FindStringSubmatch(text)
	if found == nil {
		return false
	}
	code, _ := strconv.ParseUint(found[1], 10, 64) // nine digits at most
	impact := catalog[code].impact
	return impact != source.ImpactProgram && impact != source.ImpactNone
}

func message(report string, code uint64, meaning, text string) string {
	if text == "" {
		return fmt.Sprintf("%s %d: %s", report, code, meaning)
	}
	return fmt.Sprintf("%s %d: %s (%s)", report, code, text, meaning)
}
