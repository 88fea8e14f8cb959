package metrics

import (
	"strconv"

	"github.com/rdcd/rdcd/internal/health"
)

var (
	gpuHealth       = gauge("rdcd_gpu_health", "1 for a GPU's verdict, and 0 for the others.")
	componentHealth = gauge("rdcd_gpu_component_health", "1 for the verdict on one component of a GPU.")
	gpuFault        = gauge("rdcd_gpu_fault", "1 for each health rule that holds for a GPU; rdcd health has the evidence and the action.")
	nodeHealth      = gauge("rdcd_node_health", "1 for the gravest verdict on the node, and 0 for the others.")
	nodeFault       = gauge("rdcd_node_fault", "1 for each health rule that holds for the node itself.")
)

func (x *Exporter) addHealth(p *page, report *health.Report) {
	addStatus(p, nodeHealth, x.base(), report.Status)
	addFaults(p, nodeFault, x.base(), report.Faults)
	for i := range report.GPUs {
		g := &report.GPUs[i]
		l := x.base().with("pci", g.PCI.String())
		if g.Slot != nil {
			l = x.deviceLabels(g.Slot)
		}
		addFaults(p, gpuFault, l, g.Faults)
		if g.Excused {
			continue
		}
		addStatus(p, gpuHealth, l, g.Status)
		for _, component := range health.Components {
			if status, judged := g.Components[component]; judged {
				p.add(componentHealth, l.with("component", string(component)).with("status", status.String()), 1)
			}
		}
	}
}

func addStatus(p *page, m *metric, l *labels, present health.Status) {
	for _, status := range health.Statuses {
		p.addFlag(m, l.with("status", status.String()), status == present)
	}
}

func addFaults(p *page, m *metric, l *labels, faults []health.Fault) {
	for _, f := range faults {
		severity := f.Severity.String()
		if f.Severity == health.Pass {
			severity = "note"
		}
		p.add(m, l.with("rule", f.Rule).with("component", string(f.Component)).with("severity", severity).with("acknowledged", strconv.FormatBool(f.Acknowledged)), 1)
	}
}
