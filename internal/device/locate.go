package device

import (
	"slices"
	"strings"
)

// Locate gives true keys to what an AMD runtime enumerated. A runtime lists each
// partition as a GPU, with its number in the PCI function bits or, in older
// releases, nowhere. The kernel's devices, if any are known, settle which
// functions are real. A key of seen may also carry the partition number.
//
// A divided GPU comes back as its partitions alone.
func Locate(seen, kernel []Device) []Device {
	var located []Device
	for _, d := range seen {
		if key, ok := place(d, located, kernel); ok {
			d.Key = key
			located = append(located, d)
		}
	}
	for i, d := range located {
		alone := !slices.ContainsFunc(located, func(o Device) bool { return o.PCI == d.PCI && o.Partition > 0 })
		if alone && !divided(kernel, d.PCI) {
			located[i].Partition = Whole
		}
	}
	slices.SortFunc(located, func(a, b Device) int { return a.Compare(b.Key) })
	return located
}

// place numbers an undivided GPU as partition 0.
func place(d Device, taken, kernel []Device) (Key, bool) {
	key := Key{PCI: d.PCI, Partition: max(d.Partition, 0)}
	for _, k := range kernel {
		if d.KFDNode.Known && k.KFDNode == d.KFDNode && sameSlot(k.PCI, d.PCI) {
			key = Key{PCI: k.PCI, Partition: max(k.Partition, 0)}
			return key, !has(taken, key)
		}
	}
	first := d.PCI
	first.Function = 0
	canDivide := divisible(d.Architecture) || divided(kernel, first)
	if canDivide && !has(kernel, GPU(d.PCI)) {
		key = Key{PCI: first, Partition: max(key.Partition, int32(d.PCI.Function))}
	}
	if !has(taken, key) && (has(kernel, GPU(key.PCI)) || key.PCI.Function != 0) {
		return key, true
	}
	// Older releases of HIP print function 0 for every device.
	if key.Partition == 0 && !divided(kernel, key.PCI) {
		for _, k := range kernel {
			if sibling := (Key{PCI: k.PCI}); sameSlot(k.PCI, key.PCI) && !has(taken, sibling) {
				return sibling, true
			}
		}
	}
	for canDivide && has(taken, key) {
		key.Partition++
	}
	return key, !has(taken, key)
}

// divisible reports whether chips of an architecture may have compute partitions.
func divisible(architecture string) bool {
	return architecture == "" || strings.HasPrefix(architecture, "gfx94") || strings.HasPrefix(architecture, "gfx95")
}

// divided reports whether a list shows the GPU at an address to have partitions.
func divided(devices []Device, a Address) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.PCI == a && (d.IsPartition() || d.Partitioned) })
}

func sameSlot(a, b Address) bool {
	a.Function = b.Function
	return a == b
}

func has(devices []Device, key Key) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.Key == key })
}

// UniqueID returns text as the UUID of an AMD device, or nothing if it is not one.
func UniqueID(text string) string {
	text = strings.ToLower(text)
	if len(text) != 16 || strings.Trim(text, "0123456789abcdef") != "" || strings.Trim(text, "0") == "" {
		return ""
	}
	return text
}
