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
// mode. The zero Inventory is empty.
type Inventory struct {
	gpus []Slot
	// tracked holds the GPUs that anything but a snapshot has ever listed.
	tracked map[Address]bool
}

// Update merges what each discoverer sees, the most trusted first, and returns
// every GPU tracked by its partitions.
func (inv *Inventory) Update(sightings []Sighting) []Slot {
	seen := merge(inv.filterSnapshots(sightings))
	byAddress := map[Address][]Slot{}
	for _, s := range seen {
		byAddress[s.PCI] = append(byAddress[s.PCI], s)
		isNew := !s.IsPartition() && !slices.ContainsFunc(inv.gpus, func(g Slot) bool { return g.Key == s.Key })
		if isNew && len(inv.gpus) < MaxDevices {
			inv.gpus = append(inv.gpus, s)
		}
	}
	var slots []Slot
	for index, gpu := range inv.gpus {
		group, present := byAddress[gpu.PCI]
		if present {
			inv.gpus[index] = group[0]
		} else {
			gpu.Lost, gpu.SeenBy = true, nil
			group = []Slot{gpu}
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
				s.Key, s.Suspended, s.Problem = d.Key, d.Suspended, printable(d.Problem)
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
	} {
		*text.to = cmp.Or(*text.to, printable(text.from))
	}
	d.Vendor = cmp.Or(d.Vendor, o.Vendor)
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

// printable makes firmware's bytes mergeable for a label or a protobuf string, either
// of which fails as a whole on invalid UTF-8.
func printable(s string) string {
	const longest = 1024
	return strings.ToValidUTF8(s[:min(len(s), longest)], "\uFFFD")
}
