package metrics

import (
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/job"
)

var (
	workloadEnergy  = counter("rdcd_gpu_workload_energy_joules_total", "A workload's attributed part of a device's energy.")
	workloadHeld    = counter("rdcd_gpu_workload_held_seconds_total", "Time for which a workload has held a device.")
	workloadIdle    = counter("rdcd_gpu_workload_idle_seconds_total", "The part of that time in which the device idled.")
	workloadFinding = gauge("rdcd_workload_finding", "1 for each kind of finding about a running job; rdcd job get has the evidence and the advice.")
	unheldEnergy    = counter("rdcd_gpu_unheld_energy_joules_total", "A GPU's energy while no workload held it.")
	testedEnergy    = counter("rdcd_gpu_diag_energy_joules_total", "A GPU's energy while rdcd diag loaded it.")
)

func (x *Exporter) addJobs(p *page, views []*deviceView, m job.Metrics) {
	slots := make(map[device.Key]*device.Slot, len(views))
	for _, view := range views {
		slots[view.Key] = view.Slot
	}
	for _, u := range m.Unattributed {
		if slot := slots[device.GPU(u.GPU)]; slot != nil {
			l := x.deviceLabels(slot)
			p.add(unheldEnergy, l, u.UnheldJoules)
			p.add(testedEnergy, l, u.TestedJoules)
		}
	}
	for i := range m.Counters {
		c := &m.Counters[i]
		if slots[c.Device] == nil {
			continue
		}
		l := x.useLabels(x.deviceLabels(slots[c.Device]), c.Workload, c.Details)
		p.add(workloadHeld, l, c.HeldSeconds)
		if c.HasEnergy {
			p.add(workloadEnergy, l, c.Joules)
		}
		if c.HasIdle {
			p.add(workloadIdle, l, c.IdleSeconds)
		}
	}
	for i := range m.Findings {
		f := &m.Findings[i]
		p.add(workloadFinding, x.useLabels(x.base(), f.Workload, f.Details).with("kind", f.Kind), 1)
	}
}
