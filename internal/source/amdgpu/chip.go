package amdgpu

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// family groups the chips that fill one revision of the table in the same way.
type family uint8

const (
	otherChip family = iota
	mi100
	mi200
	mi300 // and later
	rdna2
	rdna3 // and later
	renoir
	vanGogh
	strixHalo
)

// chipModel describes a range of PCI device ids. What is not known is left empty.
type chipModel struct {
	first, last uint16
	family      family
	name        string
	// dies and decoders are given for the chips that can be partitioned.
	dies, decoders uint32
	// guest is set for a virtual function.
	guest bool
}

const mi300A = 0x74a0

// chips is searched in order, so single ids come before the range that holds them.
var chips = []chipModel{
	{0x1435, 0x1435, vanGogh, "", 0, 0, false},
	{0x1586, 0x1586, strixHalo, "", 0, 0, false},
	{0x15e7, 0x15e7, renoir, "", 0, 0, false},
	{0x1636, 0x1638, renoir, "", 0, 0, false},
	{0x163f, 0x163f, vanGogh, "", 0, 0, false},
	{0x164c, 0x164c, renoir, "", 0, 0, false},
	{0x7388, 0x7390, mi100, "AMD Instinct MI100", 0, 0, false},
	{0x73ae, 0x73ae, rdna2, "", 0, 0, true},
	{0x73a0, 0x73ff, rdna2, "", 0, 0, false},
	{0x7408, 0x7408, mi200, "AMD Instinct MI250X", 0, 0, false},
	{0x740c, 0x740c, mi200, "AMD Instinct MI250X / MI250", 0, 0, false},
	{0x740f, 0x740f, mi200, "AMD Instinct MI210", 0, 0, false},
	{0x7410, 0x7410, mi200, "AMD Instinct MI200 VF", 0, 0, true},
	{0x7420, 0x743f, rdna2, "", 0, 0, false},
	{0x7461, 0x7461, rdna3, "", 0, 0, true},
	{0x7440, 0x749f, rdna3, "", 0, 0, false},
	{0x74a0, 0x74a0, mi300, "AMD Instinct MI300A", 6, 3, false},
	{0x74a1, 0x74a1, mi300, "AMD Instinct MI300X", 8, 4, false},
	{0x74a2, 0x74a2, mi300, "AMD Instinct MI308X", 0, 0, false},
	{0x74a5, 0x74a5, mi300, "AMD Instinct MI325X", 8, 4, false},
	{0x74a8, 0x74a8, mi300, "AMD Instinct MI308X HF", 0, 0, false},
	{0x74a9, 0x74a9, mi300, "AMD Instinct MI300X HF", 8, 4, false},
	{0x74b5, 0x74b5, mi300, "AMD Instinct MI300X VF", 8, 4, true},
	{0x74b6, 0x74b6, mi300, "AMD Instinct MI308X VF", 0, 0, true},
	{0x74b9, 0x74b9, mi300, "AMD Instinct MI325X VF", 8, 4, true},
	{0x74bc, 0x74bc, mi300, "AMD Instinct MI308X HF VF", 0, 0, true},
	{0x74bd, 0x74bd, mi300, "AMD Instinct MI300X HF VF", 8, 4, true},
	{0x74b0, 0x74bf, mi300, "", 0, 0, true},
	{0x74a0, 0x74af, mi300, "", 0, 0, false},
	{0x7550, 0x759f, rdna3, "", 0, 0, false},
	{0x75a0, 0x75a0, mi300, "AMD Instinct MI350X", 8, 4, false},
	{0x75a3, 0x75a3, mi300, "AMD Instinct MI355X", 8, 4, false},
	{0x75a8, 0x75a8, mi300, "AMD Instinct MI350P", 0, 0, false},
	{0x75b0, 0x75b0, mi300, "AMD Instinct MI350X VF", 8, 4, true},
	{0x75b3, 0x75b3, mi300, "AMD Instinct MI355X VF", 8, 4, true},
	{0x75b8, 0x75b8, mi300, "AMD Instinct MI350P VF", 0, 0, true},
	{0x75b0, 0x75bf, mi300, "", 0, 0, true},
	{0x75a0, 0x75af, mi300, "", 0, 0, false},
}

func chipOf(id uint16) chipModel {
	for _, c := range chips {
		if c.first <= id && id <= c.last {
			return c
		}
	}
	return chipModel{family: otherChip}
}

// nameFromID names a board that has no product_name.
func nameFromID(root string, id uint16, revision int64) string {
	return cmp.Or(chipOf(id).name, libdrmName(root, id, revision), chipName(id))
}

func chipName(id uint16) string {
	return cmp.Or(chipOf(id).name, fmt.Sprintf("AMD GPU 0x%04x", id))
}

// libdrmName looks in the host's list of marketing names, whose lines are
// "DEVICE, REVISION, name".
func libdrmName(root string, id uint16, revision int64) string {
	list, err := os.Open(filepath.Join(root, "usr/share/libdrm/amdgpu.ids"))
	if err != nil {
		return ""
	}
	defer list.Close()
	key := fmt.Sprintf("%04X,\t%02X,", id, revision)
	for lines := bufio.NewScanner(list); lines.Scan(); {
		if name, ok := strings.CutPrefix(lines.Text(), key); ok {
			return printable([]byte(name))
		}
	}
	return ""
}
