package topology

import (
	"cmp"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
)

// Bus is the PCI tree of a host, or of the demo. pci.Tree documents its methods.
type Bus interface {
	Locate(device.Address) (pci.Position, bool)
	Asleep(device.Address) bool
	Highest(pci.Link) pci.Mode
	Current(pci.Link) pci.Mode
	Errors(device.Address) pci.Errors
}

// Layout says where the GPUs and NICs of a node are. It does not change once it is made.
type Layout struct {
	// GPUs are the whole ones.
	GPUs, NICs []device.Slot
	positions  map[device.Address]pci.Position
	// bandwidths are those of the NICs' PCIe links.
	bandwidths map[device.Address]uint64
	// served has the GPUs of each NIC.
	served    map[device.Address][]*device.Slot
	gpusKnown bool
}

// NewLayout locates the devices. One that has left the bus keeps its place in the earlier layout, which may be nil.
func NewLayout(bus Bus, devices, nics []device.Slot, earlier *Layout) *Layout {
	earlier = cmp.Or(earlier, &Layout{})
	l := &Layout{
		NICs: nics, positions: map[device.Address]pci.Position{}, bandwidths: map[device.Address]uint64{},
		served: map[device.Address][]*device.Slot{},
	}
	locate := func(a device.Address) pci.Position {
		p, found := bus.Locate(a)
		if !found {
			p = earlier.positions[a]
		}
		l.positions[a] = p
		return p
	}
	for _, nic := range nics {
		if links := locate(nic.PCI).Links(); len(links) > 0 {
			l.bandwidths[nic.PCI] = cmp.Or(earlier.bandwidths[nic.PCI], bus.Highest(links[len(links)-1]).Bandwidth())
		}
	}
	known := 0
	for _, d := range devices {
		if d.IsPartition() {
			continue
		}
		l.GPUs = append(l.GPUs, d)
		if locate(d.PCI).Known() {
			known++
		}
	}
	l.gpusKnown = known > 0 && known == len(l.GPUs)
	for i := range l.GPUs {
		for nic := range l.nearest(l.GPUs[i].PCI) {
			l.served[nic] = append(l.served[nic], &l.GPUs[i])
		}
	}
	return l
}

// nearest returns the NICs of the nearest class and, of those, the ones with the fastest
// PCIe link. A port's state and rate do not count, or a fault would move the GPU to another NIC.
func (l *Layout) nearest(gpu device.Address) map[device.Address]bool {
	best := pci.SYS
	for _, nic := range l.NICs {
		if a := l.Affinity(gpu, nic.PCI); a != pci.Unknown {
			best = min(best, a)
		}
	}
	var fastest uint64
	for _, nic := range l.NICs {
		if l.Affinity(gpu, nic.PCI) == best {
			fastest = max(fastest, l.bandwidths[nic.PCI])
		}
	}
	nics := map[device.Address]bool{}
	for _, nic := range l.NICs {
		bandwidth := l.bandwidths[nic.PCI]
		if l.Affinity(gpu, nic.PCI) == best && (bandwidth == fastest || bandwidth == 0) {
			nics[nic.PCI] = true
		}
	}
	return nics
}

// Position returns the place of a GPU or a NIC in the PCI tree.
func (l *Layout) Position(a device.Address) pci.Position { return l.positions[a] }

// Affinity classifies the path between two devices.
func (l *Layout) Affinity(a, b device.Address) pci.Affinity {
	return l.positions[a].AffinityTo(l.positions[b])
}

// GPUsOf returns the GPUs that a NIC serves, and whether it is known that there are no others.
func (l *Layout) GPUsOf(nic device.Address) (gpus []*device.Slot, known bool) {
	return l.served[nic], l.gpusKnown && l.positions[nic].Known()
}

// Serves reports whether a NIC is known to serve a GPU.
func (l *Layout) Serves(nic, gpu device.Address) bool {
	for _, served := range l.served[nic] {
		if served.PCI == gpu {
			return true
		}
	}
	return false
}
