package health

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// trackLinks remembers the links that have been up, and forgets those that have been
// turned off, as partitioning does.
func (e *evidence) trackLinks() {
	seenUp := e.linksSeenUp
	e.linksUp = 0
	for link, id := range field.LinkUp {
		if up, _ := e.number(id); up > 0 {
			e.linksUp++
			seenUp |= 1 << link
		} else if e.isAbsent(id, source.Unsupported) {
			seenUp &^= 1 << link
		}
	}
	e.changed = e.changed || seenUp != e.linksSeenUp
	e.linksSeenUp = seenUp
}

// usualLinks returns how many links are up on most GPUs of the same model, or 0 if
// those are too few or do not agree.
func (m *Monitor) usualLinks(e *evidence) int {
	if e.Traits.LinkPorts > 0 || !e.has(field.LinkUp...) {
		return 0
	}
	sameModel := 0
	withCount := make([]int, len(field.LinkUp)+1)
	for _, o := range m.gpus {
		if o.Slot != nil && o.Name == e.Name && o.PCIDeviceID == e.PCIDeviceID && o.has(field.LinkUp...) {
			sameModel++
			withCount[o.linksUp]++
		}
	}
	most := slices.Max(withCount)
	// Bridges join cards in twos or fours, so one with no link may just have no bridge.
	mayLackBridge := e.linksUp == 0 && (sameModel-withCount[0])%2 == 0
	if most < 2 || 2*most <= sameModel || mayLackBridge {
		return 0
	}
	return slices.Index(withCount, most)
}

// linksDown counts a link that has never been up only if the driver tells unused ports
// from broken ones, or if the GPU has fewer links than others of its model.
func linksDown(e *evidence) outcome {
	var down []string
	for link, id := range field.LinkUp {
		up, known := e.number(id)
		if known && up == 0 && (e.Traits.LinkPorts > 0 || e.linksSeenUp&(1<<link) != 0) {
			down = append(down, strconv.Itoa(link))
		}
	}
	isShort := e.linksUp < e.usualLinks
	// GPUs do not train their links at the same moment.
	staysShort := e.heldFor("few links", isShort, e.thresholds.Silence)
	switch {
	case len(down) > 0:
		return faulty(float64(len(down)), "links that are down: %s", strings.Join(down, ", "))
	case staysShort:
		return faulty(float64(e.usualLinks-e.linksUp), "%d links are up, and %d on most of the node's GPUs of this model", e.linksUp, e.usualLinks)
	case isShort:
		return outcome{}
	}
	turnedOff := !slices.ContainsFunc(field.LinkUp, func(id field.ID) bool { return !e.isAbsent(id, source.Unsupported) })
	return outcome{known: e.has(field.LinkUp...) || turnedOff && e.hasFault("link_down")}
}

// fabricNotReady gives the fabric manager as long as a reset may take, once the host has booted.
func fabricNotReady(e *evidence) outcome {
	state, known := e.number(field.FabricState)
	waiting := known && state != field.FabricCompleted
	if e.heldFor("fabric", waiting, e.thresholds.Reset) && e.booted {
		return faulty(0, "it has not joined the switch fabric for over %v", shortDuration(e.thresholds.Reset))
	}
	if waiting {
		return outcome{}
	}
	if status, _ := e.number(field.FabricStatus); known && status != 0 {
		return faulty(0, "joining the switch fabric failed with the driver's error %.0f", status)
	}
	return outcome{known: known && !e.isAbsent(field.FabricStatus, source.Pending)}
}

// unusableFabric names the rows of field.FabricFault under which traffic does not get through.
var unusableFabric = []string{"route_unhealthy", "misconfigured", "unhealthy"}

// fabricFaults checks for the faults that make the fabric unusable, or for the others.
func fabricFaults(unusable bool) func(*evidence) outcome {
	return func(e *evidence) outcome {
		var found []string
		for row, name := range field.FabricFaults {
			if set, _ := e.number(field.FabricFault[row]); set > 0 && slices.Contains(unusableFabric, name) == unusable {
				found = append(found, strings.ReplaceAll(name, "_", " "))
			}
		}
		if len(found) > 0 {
			return faulty(float64(len(found)), "the driver says of the switch fabric: %s", strings.Join(found, ", "))
		}
		return outcome{known: e.has(field.FabricFault...)}
	}
}
