package pci

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
)

// Tree is the PCI tree of a host.
type Tree struct {
	HostRoot string
}

func (t Tree) function(a device.Address) function {
	return function{a, filepath.Join(cmp.Or(t.HostRoot, "/"), DevicesDir, a.String())}
}

// Position is where a device sits in the tree.
type Position struct {
	Address device.Address
	// Bridges lead from the root port to the device. There are none if the position is not known.
	Bridges []device.Address
	// Switches are the upstream ports among the bridges, one for each switch.
	Switches []device.Address
	// NUMANode is unknown on a host that has only one.
	NUMANode device.Optional
}

// Known reports whether the tree shows where the device is. A VM's flat tree does not.
func (p Position) Known() bool { return len(p.Bridges) > 0 }

const broadcom = 0x1000

var (
	// emulatedPorts are the vendor ids of QEMU's and VMware's root ports, which say nothing of the host's tree.
	emulatedPorts = []uint64{0x1b36, 0x15ad}
	// twoTierSwitches are Broadcom's chips that show themselves as switches behind a switch.
	twoTierSwitches = []uint64{0xc010, 0xc030}
)

// Locate reads only what the kernel cached at enumeration. It reports whether the device is on the bus.
func (t Tree) Locate(a device.Address) (p Position, found bool) {
	p.Address = a
	f := t.function(a)
	target, err := os.Readlink(f.dir)
	if err != nil {
		return p, false
	}
	for name := range strings.SplitSeq(filepath.Dir(target), "/") {
		if bridge, err := device.ParseAddress(name); err == nil && bridge.String() == name {
			p.Bridges = append(p.Bridges, bridge)
		}
	}
	if len(p.Bridges) == 1 && slices.Contains(emulatedPorts, t.function(p.Bridges[0]).number("vendor")) {
		p.Bridges = nil
	}
	p.NUMANode = f.decimal("numa_node")
	above := uint64(0)
	for _, link := range p.Links() {
		if link.Downstream == a {
			break
		}
		chip := t.twoTierChip(link.Downstream)
		if chip == 0 || chip != above {
			p.Switches = append(p.Switches, link.Downstream)
		}
		above = chip
	}
	return p, true
}

// twoTierChip returns the device id of a bridge that is one of twoTierSwitches, or 0.
func (t Tree) twoTierChip(bridge device.Address) uint64 {
	f := t.function(bridge)
	if id := f.number("device"); slices.Contains(twoTierSwitches, id) && f.number("vendor") == broadcom {
		return id
	}
	return 0
}

// Links returns the links from the root port to the device. The chain's functions
// pair off from its end, since the step between a switch's own two ports is not a link.
func (p Position) Links() (links []Link) {
	chain := append(slices.Clone(p.Bridges), p.Address)
	for i := len(chain) % 2; i+1 < len(chain); i += 2 {
		links = append(links, Link{Upstream: chain[i], Downstream: chain[i+1]})
	}
	return links
}

// Affinity is NCCL's class of the path between two devices. Of two that are known, the lesser is nearer.
type Affinity uint8

// The classes of path.
const (
	Unknown Affinity = iota
	PIX              // one PCIe switch at most
	PXB              // several switches, and no host bridge
	PHB              // a CPU's host bridge
	SYS              // the link between NUMA nodes
)

// String gives NCCL's name, or "" for Unknown.
func (a Affinity) String() string { return [...]string{"", "PIX", "PXB", "PHB", "SYS"}[a] }

// AffinityTo classifies the path to another device.
func (p Position) AffinityTo(o Position) Affinity {
	shared := sharedPrefix(p.Switches, o.Switches)
	switch {
	case !p.Known() || !o.Known():
		return Unknown
	case shared > 0 && len(p.Switches) == shared && len(o.Switches) == shared:
		return PIX
	case shared > 0:
		return PXB
	case p.NUMANode == o.NUMANode:
		return PHB
	default:
		return SYS
	}
}

// PortsBetween returns the switches' downstream ports by which the traffic between two
// devices comes up to the switch that they share. There are none if they share no switch.
func (p Position) PortsBetween(o Position) (ports []device.Address) {
	if sharedPrefix(p.Switches, o.Switches) == 0 {
		return nil
	}
	ours, theirs := p.Links(), o.Links()
	shared := sharedPrefix(ours, theirs)
	for _, link := range slices.Concat(ours[shared:], theirs[shared:]) {
		ports = append(ports, link.Upstream)
	}
	return ports
}

func sharedPrefix[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
