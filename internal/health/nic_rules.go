package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/topology"
)

const checkCable = "reseat or replace the cable and the transceivers, and look at the switch's port"

// networkRule is a rule of the node about its RDMA ports or PCIe links.
type networkRule struct {
	rule
	judge func(*Monitor) outcome
}

var networkRules = []networkRule{
	{rule{name: "nic_down", component: Network, severity: Fail, action: "drain the node; " + checkCable}, portsDown(false)},
	{rule{name: "missing_nic_ports", component: Network, severity: Fail, action: "drain the node; see in `rdcd nics` which ports are not up, and in dmesg whether a NIC failed to start"}, missingPorts},
	{rule{name: "nic_failed", component: Network, severity: Fail, action: "drain the node and power-cycle it; replace the NIC if this comes back"}, failedNICs},
	{rule{name: "nic_flapping", component: Network, severity: Warn, action: checkCable}, flappingPorts},
	{rule{name: "nic_slow", component: Network, severity: Warn, action: checkCable + "; acknowledge it if that rate is intended"}, slowPorts},
	{rule{name: "nic_errors", component: Network, severity: Warn, action: checkCable}, portErrors},
	{rule{name: "other_nic_down", component: Network, severity: Pass, action: "none for the GPUs; see what else uses the port"}, portsDown(true)},
	{rule{name: "pcie_link_degraded", component: PCIe, severity: Warn, action: "reseat the card, riser or cable of that link; acknowledge it if the firmware's settings limit the link"}, degradedLinks},
	{rule{name: "pcie_link_errors", component: PCIe, severity: Warn, action: "reseat the card, riser or cable of that link at the next maintenance"}, linksWithErrors},
}

func rulesOf(all []networkRule) []rule {
	rules := make([]rule, len(all))
	for i := range all {
		rules[i] = all[i].rule
	}
	return rules
}

// outcomeOfCases is the outcome of a rule with a sentence for each port or link.
// Their number is the fault's level, so a further case ends an acknowledgement.
func outcomeOfCases(cases []string, known bool) outcome {
	if len(cases) == 0 {
		return outcome{known: known}
	}
	slices.Sort(cases)
	return faulty(float64(len(cases)), "%s", strings.Join(cases, "; "))
}

var brokenStates = map[topology.PortState]string{
	topology.StateDown: "is down", topology.StateInit: "waits for the subnet manager",
	topology.StateUnreadable: "does not answer", topology.StateLost: "is gone",
}

// portsDown finds the ports that were up, among those that serve no GPU or among the others.
func portsDown(servingNoGPU bool) func(*Monitor) outcome {
	return func(m *Monitor) outcome {
		var cases []string
		known := true
		for _, p := range m.network.ports {
			switch {
			case !p.WasUp || p.ServesNoGPU != servingNoGPU || p.state == topology.StateUp:
			case p.state.IsBroken() && m.node.now.Sub(p.brokenSince) >= m.opts.Thresholds.NICDown:
				cases = append(cases, p.Label+" "+brokenStates[p.state])
			default:
				known = false
			}
		}
		return outcomeOfCases(cases, known)
	}
}

func missingPorts(m *Monitor) outcome {
	expected := m.opts.ExpectedNICPorts
	up := 0
	var cases []string
	for _, p := range m.network.ports {
		switch {
		case p.ServesNoGPU:
		case p.state == topology.StateUp:
			up++
		case p.state.IsBroken() && expected > 0:
			cases = append(cases, p.Label+" "+brokenStates[p.state])
		}
	}
	if !m.node.heldFor("missing ports", up < expected && m.bus.isSettled(m.node.now), m.opts.Thresholds.NICDown) {
		return outcome{known: up >= expected}
	}
	slices.Sort(cases)
	summary := fmt.Sprintf("%d of the %d RDMA ports for the GPUs are up", up, expected)
	return faulty(float64(expected-up), "%s", strings.Join(slices.Insert(cases, 0, summary), "; "))
}

func failedNICs(m *Monitor) outcome {
	var cases []string
	for address, message := range m.network.failures {
		for _, p := range m.network.portsAt(address) {
			// A NIC that failed before rdcd started was never seen up, but may not answer.
			if !p.ServesNoGPU && (p.WasUp || p.state == topology.StateUnreadable) {
				cases = append(cases, p.Label+": "+message)
			}
		}
	}
	return outcomeOfCases(cases, true)
}

func flappingPorts(m *Monitor) outcome {
	var cases []string
	t := &m.opts.Thresholds
	for _, p := range m.network.ports {
		if drops := p.drops.rises.within(m.node.now, t.Hold); drops > t.NICFlaps {
			cases = append(cases, fmt.Sprintf("%s went down %.0f times in %v", p.Label, drops, theLast(t.Hold)))
		}
	}
	return outcomeOfCases(cases, true)
}

func portErrors(m *Monitor) outcome {
	var cases []string
	t := &m.opts.Thresholds
	for _, p := range m.network.ports {
		var total float64
		var kinds []string
		for id, sum := range p.errors {
			if n := sum.rises.within(m.node.now, t.Window); n > 0 {
				total += n
				kinds = append(kinds, fmt.Sprintf("%s %.0f", strings.ToLower(strings.TrimPrefix(id.String(), "RDCD_FI_NIC_")), n))
			}
		}
		if total > t.NICErrors {
			slices.Sort(kinds)
			cases = append(cases, fmt.Sprintf("%s had %.0f errors in %v: %s", p.Label, total, theLast(t.Window), strings.Join(kinds, ", ")))
		}
	}
	return outcomeOfCases(cases, true)
}

// slowPorts compares each port with others of its model, since nothing tells what rate a port could reach.
func slowPorts(m *Monitor) outcome {
	var cases []string
	known := true
	for i := range m.network.nics {
		nic := &m.network.nics[i]
		rate := nic.Value(field.NICRate)
		if !rate.Present() {
			known = known && rate.Reason() != source.Pending
			continue
		}
		if usual := usualRate(nic, m.network.nics); rate.Int() < usual {
			cases = append(cases, fmt.Sprintf("%s runs at %g Gb/s, and its twins at %g", portLabel(nic), float64(rate.Int())/1000, float64(usual)/1000))
		}
	}
	return outcomeOfCases(cases, known)
}

// usualRate returns the rate that at least half of the ports of the same model and use reach.
func usualRate(nic *topology.NIC, all []topology.NIC) int64 {
	rates := make([]int64, 0, len(all))
	for i := range all {
		o := &all[i]
		sameModel := o.PCIDeviceID == nic.PCIDeviceID && o.NIC.Model == nic.NIC.Model && o.NIC.Driver == nic.NIC.Driver
		sameUse := o.NIC.LinkLayer == nic.NIC.LinkLayer && o.ServesNoGPU() == nic.ServesNoGPU()
		if rate := o.Value(field.NICRate); sameModel && sameUse && rate.Present() {
			rates = append(rates, rate.Int())
		}
	}
	slices.Sort(rates)
	return rates[len(rates)/2]
}
