package health

import (
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/topology"
)

// linkErrors has the recent AER errors of both ends of a link.
type linkErrors [2]struct{ corrected, uncorrected counterRises }

func (m *Monitor) takeLinks(now time.Time) {
	n := &m.network
	links := m.opts.Fabric.Links()
	// New readings come in a new slice.
	if len(links) > 0 && len(n.links) > 0 && &links[0] == &n.links[0] {
		return
	}
	n.links = links
	for i := range links {
		sums := n.linkErrors[links[i].Upstream]
		if sums == nil {
			sums = new(linkErrors)
			n.linkErrors[links[i].Upstream] = sums
		}
		for end, errors := range []pci.Errors{links[i].UpstreamErrors, links[i].DownstreamErrors} {
			if errors.Known {
				sums[end].corrected.take(errors.Counts[0], now, m.opts.Thresholds.Window)
				sums[end].uncorrected.take(errors.Counts[1]+errors.Counts[2], now, m.opts.Thresholds.Hold)
			}
		}
	}
}

func linkLabel(l *topology.PCIeLink) string {
	return fmt.Sprintf("the link %s (above %s)", l.Link, nameDevices(l.Devices))
}

func degradedLinks(m *Monitor) outcome {
	var cases []string
	// A link that has not been read, or is low at idle, may still be degraded. An acknowledgement then stays.
	known := len(m.network.links) > 0
	for i := range m.network.links {
		l := &m.network.links[i]
		known = known && l.Read && !l.Current.Below(l.Highest)
		if l.Degraded.Known() && l.Highest.Known() {
			cases = append(cases, fmt.Sprintf("%s ran %s under load, and both ends support %s", linkLabel(l), l.Degraded, l.Highest))
		}
	}
	return outcomeOfCases(cases, known)
}

func linksWithErrors(m *Monitor) outcome {
	var cases []string
	t := &m.opts.Thresholds
	for i := range m.network.links {
		l := &m.network.links[i]
		var corrected, uncorrected float64
		for _, end := range m.network.linkErrors[l.Upstream] {
			corrected += end.corrected.rises.within(m.node.now, t.Window)
			uncorrected += end.uncorrected.rises.within(m.node.now, t.Hold)
		}
		if uncorrected > 0 {
			cases = append(cases, fmt.Sprintf("%s had %.0f uncorrectable errors in %v", linkLabel(l), uncorrected, theLast(t.Hold)))
		} else if corrected > t.PCIeErrors {
			cases = append(cases, fmt.Sprintf("%s had %.0f corrected errors in %v", linkLabel(l), corrected, theLast(t.Window)))
		}
	}
	return outcomeOfCases(cases, true)
}
