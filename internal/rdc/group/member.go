package group

import (
	"slices"

	"github.com/rdcd/rdcd/internal/device"
)

// Member is a device, with the way in which a client names it.
type Member struct {
	Device device.Slot
	// Partition is the device's own, except that an undivided GPU may also be
	// named as its partition 0.
	Partition int32
}

// Find returns a partition, or with device.Whole all, of the GPU at an address.
func Find(slots []device.Slot, gpu device.Address, partition int32) (Member, bool) {
	var whole device.Slot
	devices := 0
	for _, s := range slots {
		if s.PCI != gpu {
			continue
		}
		if s.Partition == partition {
			return Member{s, partition}, true
		}
		whole = s
		devices++
	}
	return Member{whole, partition}, partition == 0 && devices == 1
}

// identity is a stored member. An index will not do: it shifts when a GPU is
// missing at a start, and an address can shift when a card is added.
type identity struct {
	PCI       string `json:"pci"`
	Partition int32  `json:"partition"`
	// UUID is the whole GPU's, if it has one.
	UUID string `json:"uuid,omitempty"`
}

func identify(slots []device.Slot, m Member) identity {
	gpu, _ := Find(slots, m.Device.PCI, device.Whole)
	return identity{PCI: m.Device.PCI.String(), Partition: m.Partition, UUID: gpu.Device.UUID}
}

// locate returns the address that the GPU has now. Its old one holds unless a
// UUID says otherwise.
func (id identity) locate(slots []device.Slot) (device.Address, bool) {
	old, err := device.ParseAddress(id.PCI)
	there, found := Find(slots, old, device.Whole)
	found = found && err == nil
	if id.UUID == "" || found && there.Device.UUID == id.UUID && !there.Device.Lost {
		return old, found
	}
	if i := slices.IndexFunc(slots, func(s device.Slot) bool { return s.UUID == id.UUID && !s.IsPartition() && !s.Lost }); i >= 0 {
		return slots[i].PCI, true
	}
	return old, found && (there.Device.UUID == "" || there.Device.UUID == id.UUID)
}

// resolve returns the members that are among slots, each once.
func resolve(slots []device.Slot, stored []identity) (members []Member) {
	seen := map[device.Key]bool{}
	for _, id := range stored {
		address, located := id.locate(slots)
		name := device.Key{PCI: address, Partition: id.Partition}
		if m, found := Find(slots, address, id.Partition); located && found && !seen[name] {
			members = append(members, m)
			seen[name] = true
		}
	}
	return members
}
