package amdgpu

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// gpuInfo joins a GPU's board and its KFD nodes. It never changes once published.
type gpuInfo struct {
	board  board
	family family
	guest  bool
	// parts holds the whole GPU, and then its partitions if it has any.
	parts []part
	// partitions is 1 for an undivided GPU, and 0 if the count is not known.
	partitions int
	// kfdAbsence is the value of the fields that need KFD, when KFD does not give them.
	kfdAbsence source.Value
}

// part is a GPU or one of its partitions.
type part struct {
	device.Device
	dies int
}

// partitionsInMode lacks CPX, which has as many partitions as the chip has dies.
var partitionsInMode = map[string]int{"SPX": 1, "DPX": 2, "TPX": 3, "QPX": 4}

func newGPUInfo(address device.Address, b board, nodes []node, t topology) *gpuInfo {
	whole := part{Device: device.Device{
		Key: device.GPU(address), Vendor: device.AMD, Traits: Traits(), Name: b.name, UUID: b.uuid, Serial: b.serial,
		PartNumber: b.partNumber, VBIOS: b.vbios, Driver: b.driver, HiveID: hexID(b.hiveID), PCIDeviceID: b.deviceID,
		Partitioned:      slices.Contains([]string{"DPX", "TPX", "QPX", "CPX"}, b.computeMode),
		ComputePartition: b.computeMode, MemoryPartition: b.memoryMode, Suspended: b.suspended, Firmware: b.firmware,
	}}
	if len(nodes) > 0 {
		whole.setChip(nodes[0])
	}
	if whole.PCIDeviceID == 0 {
		whole.Problem = "its PCI device id cannot be read"
	}
	info := &gpuInfo{board: b, kfdAbsence: t.kfdAbsence(), partitions: countPartitions(b.computeMode, nodes, t)}
	model := chipOf(whole.PCIDeviceID)
	info.family = model.family
	info.guest = model.guest
	whole.Traits.ComputeDies = model.dies
	whole.Traits.Decoders = model.decoders
	if info.partitions == 1 {
		if b.renderMinor != unknown {
			whole.RenderMinor = device.Some(uint32(b.renderMinor))
		}
		if len(nodes) > 0 {
			whole.setNode(nodes[0])
		}
		info.parts = []part{whole}
		return info
	}
	info.parts = []part{whole}
	for _, n := range nodes {
		p := whole
		p.Partition = n.partition
		p.UUID = cmp.Or(hexID(n.uniqueID), whole.UUID)
		p.Firmware = ""
		p.setNode(n)
		info.parts = append(info.parts, p)
		if len(nodes) == info.partitions {
			info.parts[0].ComputeUnits += n.computeUnits
		}
	}
	return info
}

// countPartitions counts the KFD nodes if all are readable, and otherwise goes by
// the partition mode. It gives 0 if the count is unknown.
func countPartitions(mode string, nodes []node, t topology) int {
	highest := 0
	if len(nodes) > 0 {
		highest = int(nodes[len(nodes)-1].partition)
	}
	switch inMode := partitionsInMode[mode]; {
	case len(nodes) > 0 && t.unreadable == 0:
		return highest + 1
	case inMode > highest:
		return inMode
	case highest == 0 && mode != "CPX":
		return 1
	case highest == maxPartitions-1:
		return maxPartitions
	default:
		return 0
	}
}

const maxPartitions = 8

func (p *part) setChip(n node) {
	p.Architecture = n.architecture()
	p.HiveID = cmp.Or(hexID(n.hiveID), p.HiveID)
	if n.partition == 0 {
		p.UUID = cmp.Or(p.UUID, hexID(n.uniqueID))
	}
	if p.PCIDeviceID == 0 && n.deviceID != 0 {
		p.PCIDeviceID = n.deviceID
		p.Name = cmp.Or(p.Name, chipName(n.deviceID))
	}
}

func (p *part) setNode(n node) {
	p.KFDNode = device.Some(n.number)
	p.KFDGPUID = n.gpuID
	p.ComputeUnits = n.computeUnits
	p.MemoryBytes = n.memory
	p.dies = int(n.dies)
	if n.renderMinor != 0 {
		p.RenderMinor = device.Some(n.renderMinor)
	}
}

func hexID(id uint64) string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("%016x", id)
}

func (info *gpuInfo) part(key device.Key) *part {
	for i := range info.parts {
		if info.parts[i].Key == key {
			return &info.parts[i]
		}
	}
	return nil
}

// sameLayout reports whether the GPU's files and counters are still the same ones.
func (info *gpuInfo) sameLayout(o *gpuInfo) bool {
	return info.board.inode == o.board.inode && info.board.computeMode == o.board.computeMode &&
		slices.EqualFunc(info.parts, o.parts, func(a, b part) bool { return a.Key == b.Key })
}

var notProvided = source.Absent(source.Unsupported, "the driver does not give it for this board")

func boardText(get func(*part) string) reading {
	return func(r *reader) source.Value {
		if text := get(r.part); text != "" {
			return source.Text(text)
		}
		return notProvided
	}
}

func boardNumber(get func(*board) int64) reading {
	return func(r *reader) source.Value {
		if n := get(&r.info.board); n != unknown {
			return source.Int(n)
		}
		return notProvided
	}
}

// kfdNumber serves a figure for which 0 means that KFD did not give it.
func kfdNumber(get func(*reader) int64) reading {
	return func(r *reader) source.Value {
		switch n := get(r); {
		case n > 0:
			return source.Int(n)
		case len(r.info.parts) > r.info.partitions && r.info.partitions > 1 && !r.part.IsPartition():
			return source.Absent(source.Unsupported, "each partition has its own")
		default:
			return r.info.kfdAbsence
		}
	}
}

// graphicsVersion reads the architecture's name as hex, as AMD's RDC does.
func graphicsVersion(r *reader) int64 {
	if r.part.Architecture == "" {
		return 0
	}
	n, _ := strconv.ParseInt(strings.TrimPrefix(r.part.Architecture, "gfx"), 16, 64)
	return n
}
