package amdgputest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// Unset is an element that the driver left at its initial all-ones value.
const Unset = ^uint64(0)

// Members holds the raw elements of a table. Where each partition has a copy of
// a member, elements past the first copy go on into the next.
type Members map[gpumetrics.Member][]uint64

// Table encodes a gpu_metrics file. What it is not given is absent. It panics
// if a member does not fit the revision.
func Table(format, content uint8, members Members) string {
	revision := gpumetrics.Revision{Format: format, Content: content}
	if revision == gpumetrics.SelfDescribing {
		return selfDescribing(members)
	}
	data := withHeader(revision, bytes.Repeat([]byte{0xff}, revision.Size()))
	var table gpumetrics.Table
	if defect, ok := table.Decode(data); !ok {
		panic(defect)
	}
	for m, values := range members {
		s := table.Slot(m)
		count := int(s.Count)
		width := int(s.Width)
		if len(values) > count && s.Stride == 0 {
			panic(fmt.Sprintf("revision %s has %d of %s", revision, count, m))
		}
		for i, n := range values {
			offset := int(s.Offset) + i/count*int(s.Stride) + i%count*width
			copy(data[offset:offset+width], binary.LittleEndian.AppendUint64(nil, n))
		}
	}
	return string(data)
}

// selfDescribing makes every entry an array of u64.
func selfDescribing(members Members) string {
	const typeU64 = 6
	data := binary.LittleEndian.AppendUint32(make([]byte, 4), uint32(len(members)))
	for _, m := range slices.Sorted(maps.Keys(members)) {
		data = binary.LittleEndian.AppendUint64(data, uint64(len(members[m]))|uint64(m)<<10|typeU64<<20)
		for _, n := range members[m] {
			data = binary.LittleEndian.AppendUint64(data, n)
		}
	}
	return string(withHeader(gpumetrics.SelfDescribing, data))
}

func withHeader(r gpumetrics.Revision, data []byte) []byte {
	binary.LittleEndian.PutUint16(data, uint16(len(data)))
	data[2] = r.Format
	data[3] = r.Content
	return data
}
