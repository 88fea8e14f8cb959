package probe

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
)

// locate gives true keys to what an AMD runtime enumerated. A runtime lists each
// partition as a GPU, with its number in the PCI function bits or, in older
// releases, nowhere. The kernel's devices, if any are known, settle which
// functions are real. A key of seen may also carry the partition number.
//
// A partitioned GPU comes back as its partitions alone.
func locate(seen, kernel []device.Device) []device.Device {
	var located []device.Device
	for _, d := range seen {
		if key, ok := keyOf(d, located, kernel); ok {
			d.Key = key
			located = append(located, d)
		}
	}
	for i, d := range located {
		alone := !slices.ContainsFunc(located, func(o device.Device) bool { return o.PCI == d.PCI && o.Partition > 0 })
		if alone && !device.IsPartitioned(kernel, d.PCI) {
			located[i].Partition = device.Whole
		}
	}
	slices.SortFunc(located, func(a, b device.Device) int { return a.Compare(b.Key) })
	return located
}

// keyOf finds the key of one device. It numbers an unpartitioned GPU as partition 0.
func keyOf(d device.Device, taken, kernel []device.Device) (device.Key, bool) {
	key := device.Key{PCI: d.PCI, Partition: max(d.Partition, 0)}
	for _, k := range kernel {
		if d.KFDNode.Known && k.KFDNode == d.KFDNode && sameSlot(k.PCI, d.PCI) {
			key = device.Key{PCI: k.PCI, Partition: max(k.Partition, 0)}
			return key, !device.Contains(taken, key)
		}
	}
	first := d.PCI
	first.Function = 0
	partitionable := canPartition(d.Architecture) || device.IsPartitioned(kernel, first)
	if partitionable && !device.Contains(kernel, device.GPU(d.PCI)) {
		key = device.Key{PCI: first, Partition: max(key.Partition, int32(d.PCI.Function))}
	}
	if !device.Contains(taken, key) && (device.Contains(kernel, device.GPU(key.PCI)) || key.PCI.Function != 0) {
		return key, true
	}
	// Older releases of HIP print function 0 for every device.
	if key.Partition == 0 && !device.IsPartitioned(kernel, key.PCI) {
		for _, k := range kernel {
			if sibling := (device.Key{PCI: k.PCI}); sameSlot(k.PCI, key.PCI) && !device.Contains(taken, sibling) {
				return sibling, true
			}
		}
	}
	for partitionable && device.Contains(taken, key) {
		key.Partition++
	}
	return key, !device.Contains(taken, key)
}

// canPartition reports whether chips of an architecture may have compute partitions.
func canPartition(architecture string) bool {
	return architecture == "" || strings.HasPrefix(architecture, "gfx94") || strings.HasPrefix(architecture, "gfx95")
}

func sameSlot(a, b device.Address) bool {
	a.Function = b.Function
	return a == b
}

// UniqueID returns text as the UUID of an AMD device, or nothing if it is not one.
func UniqueID(text string) string {
	text = strings.ToLower(text)
	if len(text) != 16 || strings.Trim(text, "0123456789abcdef") != "" || strings.Trim(text, "0") == "" {
		return ""
	}
	return text
}
