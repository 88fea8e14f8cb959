package module

import (
	"cmp"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// target is a device as the module knows it.
type target struct {
	device.Device
	index uint32
	// excluded is set, with the reason, unless index is believed to be this device's.
	excluded *source.Value
	// guessed is set if no library confirmed the order that gave the index.
	guessed  bool
	verified bool
}

func (t *target) assign(index uint32) {
	t.index = index
	t.excluded = nil
}

func (t *target) exclude(reason source.Reason, detail string) {
	t.excluded = new(source.Absent(reason, detail))
}

// node is the AMD devices in address order, each GPU ahead of its partitions.
type node []*target

// newNode gives each device the module's index for it. Sockets is nil without AMD SMI.
func newNode(devices []device.Device, r release, sockets [][]processor) node {
	var n node
	for _, d := range devices {
		if d.Vendor == device.AMD {
			t := &target{Device: d}
			t.exclude(source.Unavailable, "the module does not see this device")
			n = append(n, t)
		}
	}
	slices.SortFunc(n, func(a, b *target) int { return a.Compare(b.Key) })

	switch {
	case r.byAgent:
		n.indexByAgent()
	case sockets != nil:
		n.indexBySocket(r, sockets)
	default:
		n.indexBySocket(r, n.socketsByAddress())
	}
	for _, t := range n {
		t.guessed = sockets == nil
		if whole := n.find(device.GPU(t.PCI)); whole != nil {
			t.Architecture = cmp.Or(t.Architecture, whole.Architecture)
		}
		if r.amd && !t.IsPartition() && len(n.partitions(t.PCI)) > 0 {
			t.exclude(source.Unsupported, "a partitioned GPU is profiled by partition")
		}
	}
	return n
}

func (n node) find(key device.Key) *target {
	if i, ok := slices.BinarySearchFunc(n, key, func(t *target, k device.Key) int { return t.Compare(k) }); ok {
		return n[i]
	}
	return nil
}

func (n node) where(keep func(*target) bool) node {
	return slices.DeleteFunc(slices.Clone(n), func(t *target) bool { return !keep(t) })
}

func (n node) partitions(gpu device.Address) node {
	return n.where(func(t *target) bool { return t.PCI == gpu && t.IsPartition() })
}

// agents counts as HSA does: the KFD nodes that can be read, in their order.
func (n node) agents() node {
	if len(n) == 1 {
		return n
	}
	agents := n.where(func(t *target) bool { return t.KFDNode.Known })
	slices.SortStableFunc(agents, func(a, b *target) int { return cmp.Compare(a.KFDNode.Value, b.KFDNode.Value) })
	return agents
}

func (n node) firstAgent() *target {
	if agents := n.agents(); len(agents) > 0 {
		return agents[0]
	}
	return nil
}

func (n node) indexByAgent() {
	for i, t := range n.agents() {
		t.assign(uint32(i))
	}
}

// socketsByAddress is what AMD SMI reports when it sees every GPU.
func (n node) socketsByAddress() (sockets [][]processor) {
	for _, gpu := range n.where(func(t *target) bool { return !t.IsPartition() }) {
		var socket []processor
		for _, t := range n.partitions(gpu.PCI) {
			socket = append(socket, processor{address: gpu.PCI, addressed: true, partition: t.Partition})
		}
		if socket == nil {
			socket = []processor{{address: gpu.PCI, addressed: true}}
		}
		sockets = append(sockets, socket)
	}
	return sockets[:min(len(sockets), maxHandles)]
}

func (n node) indexBySocket(r release, sockets [][]processor) {
	flat := 0
	for s, socket := range sockets {
		for position, p := range socket {
			t := n.match(p, position, len(socket))
			if t == nil {
				continue
			}
			t.KFDGPUID = cmp.Or(t.KFDGPUID, p.gpuID)
			switch {
			case r.amd && p.unmapped:
				t.exclude(source.Unavailable, "AMD SMI cannot read the KFD id of this or an earlier GPU, so the module would answer for another")
			case len(socket) > 1:
				t.assign(partitionIndex(s, position))
			case r.flat:
				t.assign(uint32(flat))
			case r.maybeFlat && flat != s:
				t.exclude(source.Unsupported, "ROCm "+r.name+" may number a whole GPU that follows a partitioned one in either of two ways")
			default:
				t.assign(uint32(s))
			}
			if whole := n.find(device.GPU(t.PCI)); whole != nil && !r.amd {
				whole.assign(uint32(s))
			}
		}
		flat += len(socket)
	}
}

// match finds the device that is one of a socket's processors.
func (n node) match(p processor, position, siblings int) *target {
	// On a partitioned GPU, the function bits may hold the partition instead.
	slot := p.address
	slot.Function = 0
	for _, t := range n {
		if p.gpuID != 0 && t.KFDGPUID == p.gpuID && (!p.addressed || t.PCI == p.address || t.PCI == slot) {
			return t
		}
	}
	if !p.addressed {
		return nil
	}
	key := device.Key{PCI: p.address, Partition: p.partition}
	if n.find(device.GPU(p.address)) == nil {
		key = device.Key{PCI: slot, Partition: cmp.Or(p.partition, int32(p.address.Function))}
	}
	if key.Partition == 0 {
		key.Partition = int32(position)
	}
	if siblings == 1 && key.Partition == 0 && len(n.partitions(key.PCI)) == 0 {
		key.Partition = device.Whole
	}
	return n.find(key)
}
