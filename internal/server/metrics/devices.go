package metrics

import (
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

var (
	gpuInfo        = gauge("rdcd_gpu_info", "Identity of a GPU or partition; always 1.")
	gpuUp          = gauge("rdcd_gpu_up", "1 if the GPU is present and answers; 0 if it is lost, cannot be identified or has stopped answering.")
	gpuSuspended   = gauge("rdcd_gpu_suspended", "1 while the GPU sleeps, when its sensors are not read.")
	workloadInfo   = gauge("rdcd_gpu_workload_info", "A workload that holds or uses a device; always 1.")
	workloadShare  = gauge("rdcd_gpu_workload_share_ratio", "A workload's equal part of a whole GPU. The parts of one GPU add up to 1 at most.")
	workloadMemory = gauge("rdcd_gpu_workload_memory_bytes", "Device memory that a workload's processes use.")
	workloadBusy   = gauge("rdcd_gpu_workload_utilization_ratio", "Share of the device's time that a workload's processes used. The label utilization_method is measured or estimated.")
)

func (x *Exporter) addDevices(p *page, views []*deviceView) {
	for _, s := range views {
		l := x.deviceLabels(s.Slot)
		x.addUses(p, l, s)
		if x.opts.WorkloadLabels {
			l = workloadLabels(l, s.mergedWorkload())
		}
		p.add(gpuInfo, infoLabels(l, s.Slot), 1)
		addFirmware(p, l, s.Slot)
		if !s.IsPartition() {
			p.addFlag(gpuUp, l, s.isUp())
			p.addFlag(gpuSuspended, l, s.Suspended && !s.Lost)
		}
		for i := range s.readings {
			if r := &s.readings[i]; r.Value.Present() && x.own[r.Field.ID] != nil {
				x.own[r.Field.ID].add(p, l, r)
			}
		}
	}
}

func (x *Exporter) addUses(p *page, device *labels, s *deviceView) {
	for _, use := range s.uses {
		l := x.useLabels(device, use.Workload, use.Details)
		p.add(workloadInfo, l, 1)
		if !use.NeighborsOmitted {
			p.add(workloadShare, l, s.share())
		}
		if bytes, known := use.MemoryBytes(); known {
			p.add(workloadMemory, l, float64(bytes))
		}
		if share, method := use.Utilization(); method != "" {
			p.add(workloadBusy, l.with("utilization_method", string(method)), share)
		}
	}
}

// share is the part of the GPU that falls to each use of this device. A GPU is
// split equally among its partitions, and a partition among those who use it or
// the whole GPU.
func (s *deviceView) share() float64 {
	gpu := s.gpu
	part := func(partition *deviceView) float64 {
		return 1 / float64(len(gpu.partitions)*(len(partition.uses)+len(gpu.uses)))
	}
	switch {
	case len(gpu.partitions) == 0:
		return 1 / float64(len(s.uses))
	case s.IsPartition():
		return part(s)
	}
	var sum float64
	for _, partition := range gpu.partitions {
		sum += part(partition)
	}
	return sum
}

// base returns the labels that every GPU series has, whatever its profile.
func (p *plan) base() *labels {
	if p.opts.Demo {
		return p.fixed.with("simulated", "true")
	}
	return p.fixed
}

func (p *plan) deviceLabels(slot *device.Slot) *labels {
	l := p.base().with("gpu", strconv.Itoa(slot.Index)).with("pci", slot.PCI.String())
	if slot.IsPartition() {
		l = l.with("partition", strconv.Itoa(int(slot.Partition)))
	}
	return l
}

func workloadLabels(l *labels, w workload.Workload) *labels {
	return l.with("namespace", w.Namespace).with("pod", w.Pod).with("container", w.Container).
		with("job_id", w.JobID).with("job_partition", w.JobPartition).with("user", w.User)
}

func infoLabels(l *labels, slot *device.Slot) *labels {
	return l.with("vendor", string(slot.Vendor)).with("name", slot.Name).with("architecture", slot.Architecture).
		with("uuid", slot.UUID).with("serial", slot.Serial).with("part_number", slot.PartNumber).
		with("vbios", slot.VBIOS).with("driver", slot.Driver).with("hive", slot.HiveID).
		with("compute_partition", slot.ComputePartition).with("memory_partition", slot.MemoryPartition)
}
