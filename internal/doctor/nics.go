package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/crosscheck"
	"github.com/rdcd/rdcd/internal/source/rdma"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/topology"
)

// NIC is an RDMA port.
type NIC struct {
	Name      string `json:"name"`
	PCI       string `json:"pci,omitempty"`
	Driver    string `json:"driver,omitempty"`
	Model     string `json:"model,omitempty"`
	Firmware  string `json:"firmware,omitempty"`
	LinkLayer string `json:"link_layer,omitempty"`
	State     string `json:"state"`
	Megabits  int64  `json:"rate_megabits_per_second,omitempty"`
	// GPUs are those that it serves. It is null if they are not known.
	GPUs []int `json:"gpus"`
	// Readings counts its fields that have a value.
	Readings int `json:"readings"`
}

// examineNICs locates the GPUs and the ports, and reads each port once.
func (e *examination) examineNICs(ctx context.Context) {
	at := slices.IndexFunc(e.descriptions, func(d source.Description) bool { return d.Name == rdma.Name })
	var inventory device.Inventory
	if at >= 0 {
		inventory.Update([]device.Sighting{{Devices: e.descriptions[at].Devices}})
	}
	e.layout = topology.NewLayout(pci.Tree{HostRoot: e.HostRoot}, e.slots, inventory.NICs(), nil)
	if len(e.layout.NICs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	for i := range e.layout.NICs {
		e.nics = append(e.nics, e.readNIC(ctx, e.Sources[at].Capabilities().Source, &e.layout.NICs[i]))
	}
	// The reads have shown what cannot be read.
	e.descriptions[at] = e.Sources[at].Describe()
}

func (e *examination) readNIC(ctx context.Context, from source.Source, slot *device.Slot) NIC {
	n := NIC{Name: slot.PortName(), PCI: slot.PCI.Known(), Driver: slot.NIC.Driver, Model: slot.NIC.Model, Firmware: slot.NIC.Firmware, LinkLayer: slot.NIC.LinkLayer}
	var pairs []source.Pair
	for _, id := range field.NICIDs() {
		pairs = append(pairs, source.Pair{Device: slot.Key, Field: id})
	}
	samples, _ := from.Read(ctx, pairs, nil) // this source has a sample for each pair, in order
	port := topology.NIC{Slot: slot}
	for _, sample := range samples {
		port.Readings = append(port.Readings, telemetry.Reading{Value: sample.Value})
		if sample.Value.Present() {
			n.Readings++
		}
	}
	n.State = string(port.State())
	if rate := port.Value(field.NICRate); rate.Present() {
		n.Megabits = rate.Int()
	}
	gpus, known := e.layout.GPUsOf(slot.PCI)
	if known {
		n.GPUs = []int{}
	}
	for _, gpu := range gpus {
		n.GPUs = append(n.GPUs, gpu.Index)
	}
	return n
}

// nicLines has one line for the ports that are alike.
func (r *Report) nicLines() (lines []string) {
	var kinds []string
	names := map[string][]string{}
	for _, n := range r.NICs {
		rate, use := "", ""
		if n.Megabits > 0 {
			rate = fmt.Sprintf("%g Gb/s", float64(n.Megabits)/1000)
		}
		if n.GPUs != nil && len(n.GPUs) == 0 {
			use = "for no GPU"
		}
		kind := join(", ", n.Model, n.LinkLayer, n.State, rate, use)
		if names[kind] == nil {
			kinds = append(kinds, kind)
		}
		names[kind] = append(names[kind], n.Name)
	}
	for _, kind := range kinds {
		lines = append(lines, crosscheck.Enumerate(names[kind])+": "+kind)
	}
	return lines
}

// checkACS looks at the switch ports between each GPU and its NICs.
func (e *examination) checkACS() []source.Finding {
	var g grouped
	tree := pci.Tree{HostRoot: e.HostRoot}
	for _, nic := range e.layout.NICs {
		gpus, _ := e.layout.GPUsOf(nic.PCI)
		for _, gpu := range gpus {
			for _, port := range e.layout.Position(gpu.PCI).PortsBetween(e.layout.Position(nic.PCI)) {
				switch redirects, known := tree.Redirects(port); {
				case redirects:
					g.add(fmt.Sprintf("%s (GPU %d, %s)", port, gpu.Index, nic.Name), source.Warning, "acs_redirect",
						"ACS sends the traffic between a GPU and its NIC through the CPU, at %s",
						"turn ACS off in the firmware's settings, unless the node hosts virtual machines")
				case !known:
					g.add(gpu.PCI.String(), source.Note, "acs_unknown", "whether ACS is on between %s and their NICs is unknown; reading it takes root on the node itself", "")
				}
			}
		}
	}
	return g.list()
}

// instinctArchitectures begin the names of AMD's data-centre GPUs.
var instinctArchitectures = []string{"gfx908", "gfx90a", "gfx94", "gfx95"}

// checkIOMMU follows AMD's advice. A VM's IOMMU says nothing of its host's, so a flat tree is left out.
func (e *examination) checkIOMMU() []source.Finding {
	const passthrough = "turn the IOMMU on in the firmware's settings, and boot with iommu=pt"
	var g grouped
	for _, gpu := range e.layout.GPUs {
		isInstinct := strings.Contains(gpu.Name, "Instinct") ||
			slices.ContainsFunc(instinctArchitectures, func(prefix string) bool { return strings.HasPrefix(gpu.Architecture, prefix) })
		if gpu.Vendor != device.AMD || !isInstinct || !e.layout.Position(gpu.PCI).Known() {
			continue
		}
		switch (pci.Tree{HostRoot: e.HostRoot}).IOMMU(gpu.PCI) {
		case pci.IOMMURemapping:
			g.add(gpu.PCI.String(), source.Warning, "iommu_mode", "the IOMMU remaps the DMA of %s, and AMD advises passthrough for Instinct GPUs", passthrough)
		case pci.IOMMUOff:
			g.add(gpu.PCI.String(), source.Warning, "iommu_mode", "the IOMMU is off for %s, which AMD advises against", passthrough)
		case pci.IOMMUUnknown:
			g.add(gpu.PCI.String(), source.Note, "iommu_unknown", "the IOMMU's mode for %s is unknown", "")
		case pci.IOMMUPassthrough:
		}
	}
	return g.list()
}

// fabricFiles names, as patterns below a host root, what is read of the ports and of the PCI tree.
func (e *examination) fabricFiles() (patterns []string) {
	for _, slot := range slices.Concat(e.layout.GPUs, e.layout.NICs) {
		patterns = append(patterns, pci.Tree{HostRoot: e.HostRoot}.CapturePatterns(slot.PCI)...)
	}
	return append(patterns, rdma.CapturePatterns()...)
}
