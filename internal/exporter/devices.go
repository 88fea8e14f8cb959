package exporter

import (
	"slices"
	"strconv"
	"sync"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

var (
	gpuInfo      = gauge("rdcd_gpu_info", "Identity of a GPU or partition; always 1.")
	gpuUp        = gauge("rdcd_gpu_up", "1 if the GPU is present and answers; 0 if it is lost, cannot be identified or has stopped answering.")
	gpuSuspended = gauge("rdcd_gpu_suspended", "1 while the GPU sleeps, when its sensors are not read.")
)

var readingBuffers = sync.Pool{New: func() any { return new([]telemetry.Reading) }}

func (x *Exporter) addDevices(p *page) {
	buffer := readingBuffers.Get().(*[]telemetry.Reading)
	defer readingBuffers.Put(buffer)
	*buffer = x.watch.Latest((*buffer)[:0])

	for readings := range slices.Chunk(*buffer, len(x.metrics)) {
		slot := readings[0].Device
		l := x.deviceLabels(slot)
		p.add(gpuInfo, infoLabels(l, slot), 1)
		if !slot.IsPartition() {
			p.addFlag(gpuUp, l, !slot.Lost && slot.Problem == "" && !isSilent(readings))
			p.addFlag(gpuSuspended, l, slot.Suspended && !slot.Lost)
			addFirmware(p, l, slot)
		}
		for i := range readings {
			if r := &readings[i]; r.Value.Present() {
				x.metrics[r.Field.ID].add(p, l, r)
			}
		}
	}
}

// isSilent reports whether reads of a GPU hang or fail, and no sensor answers.
func isSilent(readings []telemetry.Reading) bool {
	failing := false
	for i := range readings {
		r := &readings[i]
		switch {
		case r.Field.Kind == field.Constant || r.Field.Interval > 0:
			// These can be old and still valid, so they prove nothing.
		case r.Value.Present():
			return false
		case r.Value.Reason() == source.Stale || r.Value.Reason() == source.Failed:
			failing = true
		}
	}
	return failing
}

func (x *Exporter) deviceLabels(slot *device.Slot) labels {
	l := labels{}.with("gpu", strconv.Itoa(slot.Index)).with("pci", slot.PCI.String())
	if slot.IsPartition() {
		l = l.with("partition", strconv.Itoa(int(slot.Partition)))
	}
	if x.opts.Demo {
		l = l.with("simulated", "true")
	}
	return l
}

func infoLabels(l labels, slot *device.Slot) labels {
	return l.with("vendor", string(slot.Vendor)).with("name", slot.Name).with("architecture", slot.Architecture).
		with("uuid", slot.UUID).with("serial", slot.Serial).with("part_number", slot.PartNumber).
		with("vbios", slot.VBIOS).with("driver", slot.Driver).with("hive", slot.HiveID).
		with("compute_partition", slot.ComputePartition).with("memory_partition", slot.MemoryPartition)
}
