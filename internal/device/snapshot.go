package device

import "slices"

// filterSnapshots drops from each snapshot what a live list knows better. Once a live
// list has had a GPU, live lists alone say whether it is there and how it is
// partitioned. An old snapshot thus neither hides a loss nor adds a partition.
func (inv *Inventory) filterSnapshots(sightings []Sighting) []Sighting {
	if inv.tracked == nil {
		inv.tracked = map[Address]bool{}
	}
	live := map[Address][]Device{}
	for _, s := range sightings {
		for _, d := range s.Devices {
			if !s.Snapshot {
				live[d.PCI] = append(live[d.PCI], d)
			}
		}
	}
	for a := range live {
		if len(inv.tracked) < MaxDevices {
			inv.tracked[a] = true
		}
	}
	admitted := slices.Clone(sightings)
	for i, s := range sightings {
		if !s.Snapshot {
			continue
		}
		admitted[i].Devices = nil
		for _, d := range s.Devices {
			if group := live[d.PCI]; group != nil || !inv.tracked[d.PCI] {
				admitted[i].Devices = append(admitted[i].Devices, mergeable(d, group)...)
			}
		}
	}
	return admitted
}

// mergeable returns what a snapshot's device adds to the live view of its GPU, if there is one.
func mergeable(d Device, live []Device) []Device {
	// Memory, compute units and the KFD node of a part are not the whole GPU's.
	whole := Device{Key: GPU(d.PCI), Vendor: d.Vendor, Name: d.Name, Architecture: d.Architecture}
	switch {
	case !d.IsPartition() && IsPartitioned(live, d.PCI):
		return []Device{whole}
	case !d.IsPartition():
		return []Device{d}
	case live == nil || Contains(live, d.Key):
		return []Device{whole, d}
	case len(live) == 1 && live[0].Partitioned: // KFD's nodes are hidden
		d.ComputePartition = live[0].ComputePartition
		d.MemoryPartition = live[0].MemoryPartition
		d.Suspended = live[0].Suspended
		return []Device{whole, d}
	default:
		return []Device{whole}
	}
}
