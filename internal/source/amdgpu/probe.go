package amdgpu

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
)

// board is what a GPU's own folder says about it. None of its files wakes the GPU.
type board struct {
	identity
	inode                   uint64
	computeMode, memoryMode string
	suspended               bool
	// idleDelay is how long the GPU must be left alone to suspend, or 0 if it never does.
	idleDelay time.Duration
}

// identity is the part of a board that lasts as long as the driver is bound.
type identity struct {
	deviceID                              uint16
	name, uuid, serial, partNumber, vbios string
	driver, firmware                      string
	hiveID                                uint64
	// Numbers that are not given are unknown.
	revision, numaNode, oamID, renderMinor, badPageLimit int64
}

var unidentified = identity{revision: unknown, numaNode: unknown, oamID: unknown, renderMinor: unknown, badPageLimit: unknown}

// prober follows one GPU's board.
type prober struct {
	root    string
	tree    *tree
	known   board
	version uint64
	again   bool // a file was busy, or the device id is not known yet
}

func (p *prober) look(ctx context.Context) board {
	dir := &p.tree.top
	var st unix.Stat_t
	if unix.Stat(dir.path, &st) == nil && st.Ino != p.known.inode {
		p.known = board{inode: st.Ino, identity: unidentified}
		p.tree.reset()
	}
	p.tree.begin(ctx)
	if dir.exists(); dir.version != p.version || p.again {
		p.version = dir.version
		p.identify(ctx)
	}
	power := dir.sub("power")
	p.known.suspended = isAsleep(power, p.known.suspended)
	p.known.idleDelay = idleDelay(power)
	if !p.known.suspended { // the modes can come from registers
		keepIfBusy(&p.known.computeMode, dir.read("current_compute_partition", shortText))
		keepIfBusy(&p.known.memoryMode, dir.read("current_memory_partition", shortText))
	}
	return p.known
}

// keepIfBusy stores a file's text, except while a reset hides it.
func keepIfBusy(text *string, f *file) (busy bool) {
	if f.errno != 0 && reasonFor(f.errno) != source.Unsupported {
		return true
	}
	if string(f.data) != *text {
		*text = printable(f.data)
	}
	return false
}

func (p *prober) identify(ctx context.Context) {
	t := newTree(p.tree.top.path, true) // its own, so that no descriptor is kept
	defer t.reset()
	t.begin(ctx)
	dir, id := &t.top, &p.known.identity
	p.again = false
	for name, text := range map[string]*string{
		"product_name": &id.name, "unique_id": &id.uuid, "serial_number": &id.serial,
		"product_number": &id.partNumber, "vbios_version": &id.vbios,
	} {
		p.again = keepIfBusy(text, dir.read(name, shortText)) || p.again
	}
	if strings.Trim(id.uuid, "0") == "" {
		id.uuid = ""
	}
	id.deviceID = deviceID(dir)
	p.again = p.again || id.deviceID == 0 && p.tree.sysfs
	id.revision = numberIn(dir.read("revision", shortText), span{0, 0xff})
	id.numaNode = numberIn(dir.read("numa_node", shortText), span{0, 1 << 16})
	id.oamID = numberIn(dir.read("xgmi_physical_id", shortText), span{0, 0xfffe})
	id.hiveID, _ = strconv.ParseUint(string(dir.sub("xgmi_hive_info").read("xgmi_hive_id", shortText).data), 10, 64)
	id.firmware = readFirmware(dir.sub("fw_version"))
	id.renderMinor = renderMinor(dir.sub("drm").list())
	if id.name == "" && id.deviceID != 0 {
		id.name = nameFromID(p.root, id.deviceID, id.revision)
	}
	id.driver, id.badPageLimit = readDriver(ctx, p.root)
}

// readDriver returns the driver's version, which is the kernel's unless it was
// built apart, and the limit on bad pages if the operator set one.
func readDriver(ctx context.Context, root string) (version string, badPageLimit int64) {
	t := newTree(root, true)
	defer t.reset()
	t.begin(ctx)
	module := t.top.sub("sys/module/amdgpu")
	version = cmp.Or(
		printable(module.read("version", shortText).data),
		printable(t.top.sub("proc/sys/kernel").read("osrelease", shortText).data),
	)
	return version, numberIn(module.read("parameters/bad_page_threshold", shortText), span{1, 1 << 32})
}

// numberIn reads a decimal or 0x number, and gives unknown for anything outside a range.
func numberIn(f *file, valid span) int64 {
	if n, err := strconv.ParseInt(string(f.data), 0, 64); err == nil && valid.holds(n) {
		return n
	}
	return unknown
}

func deviceID(dir *folder) uint16 {
	if id := numberIn(dir.read("device", shortText), span{1, 0xfffe}); id != unknown {
		return uint16(id)
	}
	_, rest, _ := bytes.Cut(dir.read("uevent", shortText).data, []byte("PCI_ID=1002:"))
	id, _ := strconv.ParseUint(string(rest[:min(len(rest), 4)]), 16, 16)
	return uint16(id)
}

func renderMinor(drmNodes []string) int64 {
	for _, name := range drmNodes {
		if minor, ok := numberAfter([]byte(name), "renderD"); ok {
			return minor
		}
	}
	return unknown
}
