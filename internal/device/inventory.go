package device

import (
	"cmp"
	"slices"
	"strings"
)

// MaxDevices bounds the GPUs and partitions that an Inventory lists. Those
// beyond it, last in address order, are left out.
const MaxDevices = 2048

// Sighting is the list of devices that one discoverer sees now.
type Sighting struct {
	By      string
	Devices []Device
	// Snapshot is set if the discoverer does not follow changes.
	Snapshot bool
}

// Slot is a device with its place in the inventory.
type Slot struct {
	Device
	// Index is the GPU's number, which its partitions share.
	Index int
	// Lost is set for a GPU that was present and is gone.
	Lost   bool
	SeenBy []string
}

// Inventory numbers GPUs: in address order at first, then in order of arrival.
// A lost GPU keeps its slot, while partitions come and go with the partition
// mode. NIC ports are numbered in the same way, apart from the GPUs. The zero
// Inventory is empty.
type Inventory struct {
	gpus, nics numbering
	nicSlots   []Slot
	// tracked holds the GPUs that anything but a snapshot has ever listed.
	tracked map[Address]bool
}

// Update merges what each discoverer sees, the most trusted first, and returns
// every GPU followed by its partitions.
func (inv *Inventory) Update(sightings []Sighting) []Slot {
	var gpus, nics []Slot
	for _, s := range merge(inv.filterSnapshots(sightings)) {
		if s.Class() == ClassNIC {
			nics = append(nics, s)
		} else {
			gpus = append(gpus, s)
		}
	}
	inv.nicSlots = inv.nics.update(nics)
	return inv.gpus.update(gpus)
}

// NICs returns the NIC ports as of the last Update.
func (inv *Inventory) NICs() []Slot { return inv.nicSlots }

// numbering holds the last known state of each device but partitions, by index.
type numbering []Slot

// update takes the present devices in key order, and returns them with their
// indexes, and with the lost ones in their places.
func (n *numbering) update(seen []Slot) []Slot {
	withPartitions := map[Key][]Slot{}
	for _, s := range seen {
		whole := s.Key
		whole.Partition = Whole
		withPartitions[whole] = append(withPartitions[whole], s)
		isNew := !s.IsPartition() && !slices.ContainsFunc(*n, func(known Slot) bool { return known.Key == s.Key })
		if isNew && len(*n) < MaxDevices {
			*n = append(*n, s)
		}
	}
	var slots []Slot
	for index, known := range *n {
		group, present := withPartitions[known.Key]
		if present {
			(*n)[index] = group[0]
		} else {
			known.Lost = true
			known.SeenBy = nil
			group = []Slot{known}
		}
		for _, s := range group {
			s.Index = index
			slots = append(slots, s)
		}
	}
	return slots[:min(len(slots), MaxDevices)]
}

// merge joins the sightings by key, in key order, with a GPU for every partition.
func merge(sightings []Sighting) []Slot {
	byKey := map[Key]Slot{}
	for _, sighting := range sightings {
		for _, d := range sighting.Devices {
			s, known := byKey[d.Key]
			if !known {
				s.Key = d.Key
				s.Suspended = d.Suspended
				s.Problem = printable(d.Problem)
			}
			s.fill(d)
			if !slices.Contains(s.SeenBy, sighting.By) {
				s.SeenBy = append(s.SeenBy, sighting.By)
			}
			byKey[d.Key] = s
		}
	}
	slots := make([]Slot, 0, len(byKey))
	for _, s := range byKey {
		slots = append(slots, s)
	}
	slices.SortFunc(slots, func(a, b Slot) int { return a.Compare(b.Key) })
	for i := 0; i < len(slots); i++ {
		if s := slots[i]; s.IsPartition() && (i == 0 || slots[i-1].PCI != s.PCI) {
			gpu := Device{Key: GPU(s.PCI), Vendor: s.Vendor, Name: s.Name, Architecture: s.Architecture}
			slots = slices.Insert(slots, i, Slot{Device: gpu, SeenBy: s.SeenBy})
		}
	}
	return slots
}

// fill takes from another discoverer's view whatever d does not know yet.
func (d *Device) fill(o Device) {
	for _, text := range []struct {
		to   *string
		from string
	}{
		{&d.Name, o.Name}, {&d.UUID, o.UUID}, {&d.Serial, o.Serial}, {&d.PartNumber, o.PartNumber},
		{&d.Architecture, o.Architecture}, {&d.VBIOS, o.VBIOS}, {&d.Driver, o.Driver}, {&d.HiveID, o.HiveID},
		{&d.Firmware, o.Firmware}, {&d.ComputePartition, o.ComputePartition}, {&d.MemoryPartition, o.MemoryPartition},
		{&d.NIC.Driver, o.NIC.Driver}, {&d.NIC.Model, o.NIC.Model}, {&d.NIC.Firmware, o.NIC.Firmware},
		{&d.NIC.LinkLayer, o.NIC.LinkLayer}, {&d.NIC.Interface, o.NIC.Interface},
	} {
		*text.to = cmp.Or(*text.to, printable(text.from))
	}
	d.Vendor = cmp.Or(d.Vendor, o.Vendor)
	d.Hung = d.Hung || o.Hung
	d.Traits = cmp.Or(d.Traits, o.Traits)
	d.Partitioned = d.Partitioned || o.Partitioned
	d.PCIDeviceID = cmp.Or(d.PCIDeviceID, o.PCIDeviceID)
	d.ComputeUnits = cmp.Or(d.ComputeUnits, o.ComputeUnits)
	d.MemoryBytes = cmp.Or(d.MemoryBytes, o.MemoryBytes)
	d.KFDNode = cmp.Or(d.KFDNode, o.KFDNode)
	d.KFDGPUID = cmp.Or(d.KFDGPUID, o.KFDGPUID)
	d.RenderMinor = cmp.Or(d.RenderMinor, o.RenderMinor)
	d.NVIDIAMinor = cmp.Or(d.NVIDIAMinor, o.NVIDIAMinor)
	d.MIGInstance = cmp.Or(d.MIGInstance, o.MIGInstance)
}

// printable makes firmware's bytes fit for a label or a protobuf string, either
// of which fails as a whole on invalid UTF-8.
func printable(s string) string {
	const longest = 1024
	return strings.ToValidUTF8(s[:min(len(s), longest)], "\uFFFD")
}
