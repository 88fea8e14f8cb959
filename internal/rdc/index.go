package rdc

import (
	"fmt"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// An RDC index is a GPU's number or, with partitionFlag, that and a partition's.
const (
	numberMask     = 1<<10 - 1
	partitionShift = 11
	partitionFlag  = 1 << 27

	maxDevices = 128
)

// indexOf returns the RDC index of a device.
func indexOf(slot device.Slot) uint32 { return encodeIndex(slot.Index, slot.Partition) }

func encodeIndex(gpu int, partition int32) uint32 {
	if partition == device.Whole {
		return uint32(gpu)
	}
	return partitionFlag | uint32(partition)<<partitionShift | uint32(gpu)
}

// gpus lists the whole GPUs that RDC clients can see, in index order.
func (s *service) gpus() []device.Slot {
	gpus := slices.DeleteFunc(slices.Clone(s.Engine.Devices()), device.Slot.IsPartition)
	return fit(s, gpus, maxDevices, "GPUs")
}

// device returns what an RDC index names. The error is ErrNotFound for a GPU and
// ErrInvalid for a partition that does not exist.
func (s *service) device(index uint32) (device.Slot, error) {
	m, err := s.member(index)
	return m.Device, err
}

func (s *service) member(index uint32) (group.Member, error) {
	number := int(index & numberMask)
	partition := int32(device.Whole)
	if index&partitionFlag != 0 {
		partition = int32(index >> partitionShift & numberMask)
	}
	slots := s.Engine.Devices()
	i := slices.IndexFunc(slots, func(slot device.Slot) bool { return slot.Index == number })
	if i < 0 || encodeIndex(number, partition) != index {
		return group.Member{}, fmt.Errorf("%w: no GPU has the index %d", telemetry.ErrNotFound, index)
	}
	m, ok := group.Find(slots, slots[i].PCI, partition)
	if !ok {
		return group.Member{}, fmt.Errorf("%w: GPU %d has no partition %d", telemetry.ErrInvalid, number, partition)
	}
	return m, nil
}

// groupDevices returns the devices of a GPU group, each once, for a call that
// attaches something to it: the group is never cleared as a leftover after that.
// The error is ErrNotFound if there is no such group.
func (s *service) groupDevices(id uint32) (devices []device.Slot, err error) {
	if err := s.Groups.Keep(group.ID(id)); err != nil {
		return nil, err
	}
	_, members, err := s.Groups.GPUGroup(group.ID(id))
	for _, m := range members {
		if !slices.ContainsFunc(devices, func(d device.Slot) bool { return d.Key == m.Device.Key }) {
			devices = append(devices, m.Device)
		}
	}
	return devices, err
}
