// Package gpumetrics decodes the amdgpu driver's binary gpu_metrics table, in
// every revision from 1.0 to 3.0. It gives raw numbers: what they mean on each
// chip is the caller's knowledge.
package gpumetrics

import (
	"encoding/binary"
	"fmt"
)

const headerSize = 4

// Revision is the version of a table's layout.
type Revision struct {
	Format, Content uint8
}

// SelfDescribing is the revision whose entries carry their own id, type and length.
var SelfDescribing = Revision{1, 9}

// String gives the revision as "1.3".
func (r Revision) String() string { return fmt.Sprintf("%d.%d", r.Format, r.Content) }

// Size returns the length of a table with a fixed layout, or 0 for any other revision.
func (r Revision) Size() int {
	if l := layouts[r]; l != nil {
		return l.size
	}
	return 0
}

// DecodeError says why a table cannot be decoded. It can be compared with ==.
type DecodeError struct {
	Revision Revision
	// Declared is the size in the header, and Length that of the data.
	Declared, Length int
}

// Error names the revision and what is wrong with the table.
func (d DecodeError) Error() string {
	switch want := d.Revision.Size(); {
	case d.Length < headerSize:
		return fmt.Sprintf("%d bytes are too few for a header", d.Length)
	case want == 0 && d.Revision != SelfDescribing:
		return fmt.Sprintf("revision %s is unknown to this version of rdcd", d.Revision)
	case d.Declared > d.Length:
		return fmt.Sprintf("revision %s declares %d bytes, but has %d", d.Revision, d.Declared, d.Length)
	default:
		return fmt.Sprintf("revision %s cannot be %d bytes long", d.Revision, d.Declared)
	}
}

var emptySlot Slot

// Table is a view of one reading. The zero Table has no members.
type Table struct {
	data     []byte
	revision Revision
	slots    [memberCount]Slot
}

// Decode makes the table a view of data, without copying or allocating. If it
// fails, the table has no members.
func (t *Table) Decode(data []byte) (decodeErr DecodeError, ok bool) {
	*t = Table{}
	decodeErr.Length = len(data)
	if len(data) < headerSize {
		return decodeErr, false
	}
	size := int(binary.LittleEndian.Uint16(data))
	revision := Revision{data[2], data[3]}
	decodeErr.Revision = revision
	decodeErr.Declared = size
	switch fixed := layouts[revision]; {
	case size > len(data):
		return decodeErr, false
	case revision == SelfDescribing && size >= firstEntry:
		t.walk(data[:size])
	case fixed != nil && size == fixed.size:
		t.slots = fixed.slots
	default:
		return decodeErr, false
	}
	t.data = data[:size]
	t.revision = revision
	return DecodeError{}, true
}

const (
	firstEntry     = 8 // after the header and the entry count
	descriptorSize = 8
	lastEntryType  = 7 // types are u8, s8, u16, s16, u32, s32, u64, s64
)

// walk finds the packed entries of a self-describing table. The length of an
// entry of unknown type is unknown too, so nothing after it can be found.
func (t *Table) walk(data []byte) {
	offset := firstEntry
	for range int32(binary.LittleEndian.Uint32(data[headerSize:])) {
		if offset+descriptorSize > len(data) {
			return
		}
		descriptor := binary.LittleEndian.Uint64(data[offset:])
		count := int(descriptor & 0x3ff)
		id := descriptor >> 10 & 0x3ff
		kind := descriptor >> 20 & 0xf
		width := 1 << (kind / 2)
		start := offset + descriptorSize
		offset = start + width*count
		if kind > lastEntryType || offset > len(data) {
			return
		}
		if id <= uint64(TempXCD) {
			t.slots[id] = Slot{Offset: uint16(start), Count: uint16(count), Width: uint8(width), Signed: kind%2 == 1}
		}
	}
}

// Revision returns the revision of a decoded table.
func (t *Table) Revision() Revision { return t.revision }

// Slot says where a member lies.
func (t *Table) Slot(m Member) Slot { return t.slots[m] }

// Array returns a member's elements: one for a scalar, none if the table lacks
// it, and those of partition 0 if each partition has its own.
func (t *Table) Array(m Member) Array { return t.PartitionArray(m, 0) }

// PartitionArray returns one partition's copy of a member that has a Stride.
func (t *Table) PartitionArray(m Member, partition int) Array {
	s := &t.slots[m]
	if uint(partition) >= MaxPartitions || partition > 0 && s.Stride == 0 {
		return Array{t, &emptySlot, 0}
	}
	return Array{t, s, int(s.Offset) + partition*int(s.Stride)}
}

// Array is a run of numbers in a table, until the next Decode. It is small
// enough to stay in registers.
type Array struct {
	table *Table
	slot  *Slot
	start int
}

// Len returns the number of elements.
func (a Array) Len() int { return int(a.slot.Count) }

// Bits returns the width of an element, at which a counter wraps.
func (a Array) Bits() int { return 8 * int(a.slot.Width) }

// Raw returns the bits of element i, which must exist.
func (a Array) Raw(i int) uint64 {
	switch b := a.table.data[a.start+i*int(a.slot.Width):]; a.slot.Width {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	default:
		return binary.LittleEndian.Uint64(b)
	}
}

// At returns element i, unless it does not exist, is too large to be true, or
// still has the all-ones value that the driver starts from.
func (a Array) At(i int) (int64, bool) {
	if i < 0 || i >= a.Len() {
		return 0, false
	}
	raw := a.Raw(i)
	spare := 64 - a.Bits()
	extended := int64(raw<<spare) >> spare
	switch {
	case extended == -1:
		return 0, false
	case a.slot.Signed:
		return extended, true
	default:
		return int64(raw), int64(raw) >= 0
	}
}
