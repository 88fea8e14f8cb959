package amdgpu

import (
	"bytes"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// board is what a GPU's own directory says about it. None of its files wakes the GPU.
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
	unifiedRAS                            bool
	// Numbers that are not given are unknown.
	revision, numaNode, oamID, renderMinor, badPageLimit int64
}

var unidentified = identity{revision: unknown, numaNode: unknown, oamID: unknown, renderMinor: unknown, badPageLimit: unknown}

// idleDelayInterval is short beside idleBeforeQuiet, the only use of the delay.
const idleDelayInterval = 30 * time.Second

// prober polls one GPU's board, and reads its identity again when its directory changes.
type prober struct {
	root    string
	tree    *sysfs.Tree
	known   board
	version uint64
	retry   bool // a file was busy, or the device id is not known yet
	// generation is KFD's topology generation, which the scanner stores before a poll.
	// modesAt is the one at which the partition modes were last read.
	generation  atomic.Pointer[string]
	modesAt     *string
	idleDelayAt time.Time
}

func (p *prober) poll() board {
	dir := p.tree.Root()
	var st unix.Stat_t
	if unix.Stat(dir.Path(), &st) == nil && st.Ino != p.known.inode {
		p.known = board{inode: st.Ino, identity: unidentified}
		p.modesAt = nil
		p.idleDelayAt = time.Time{}
		p.tree.Close()
	}
	p.tree.Begin()
	if dir.Version() != p.version || p.retry {
		p.version = dir.Version()
		p.identify()
	}
	power := dir.Sub("power")
	p.known.suspended = isAsleep(power, p.known.suspended)
	if now := p.tree.Now(); now.Sub(p.idleDelayAt) >= idleDelayInterval {
		p.known.idleDelay = idleDelay(power)
		p.idleDelayAt = now
	}
	if !p.known.suspended {
		p.readModes(dir)
	}
	return p.known
}

// readModes reads the partition modes only when KFD's topology has changed, as it does
// with them. Each read reaches a register, and on a dead GPU it raises a kernel warning,
// which panics a host with panic_on_warn.
func (p *prober) readModes(dir *sysfs.Dir) {
	generation := p.generation.Load()
	if p.modesAt != nil && *p.modesAt == *generation {
		return
	}
	computeBusy := storeUnlessBusy(&p.known.computeMode, dir.Read("current_compute_partition", sysfs.Text))
	memoryBusy := storeUnlessBusy(&p.known.memoryMode, dir.Read("current_memory_partition", sysfs.Text))
	// A driver that is still starting has not made the files yet.
	if !computeBusy && !memoryBusy && p.known.computeMode != "" {
		p.modesAt = generation
	}
}

// storeUnlessBusy stores a file's text, except while a reset hides it.
func storeUnlessBusy(text *string, f *sysfs.File) (busy bool) {
	if f.Errno != 0 && reasonFor(f.Errno) != source.Unsupported {
		return true
	}
	if string(f.Data) != *text {
		*text = printable(f.Data)
	}
	return false
}

func (p *prober) identify() {
	t := sysfs.NewTree(p.tree.Root().Path()) // temporary, so that no descriptor stays open
	defer t.Close()
	t.Begin()
	dir := t.Root()
	id := &p.known.identity
	p.retry = false
	for name, text := range map[string]*string{
		"product_name": &id.name, "unique_id": &id.uuid, "serial_number": &id.serial,
		"product_number": &id.partNumber, "vbios_version": &id.vbios,
	} {
		busy := storeUnlessBusy(text, dir.Read(name, sysfs.Text))
		p.retry = p.retry || busy
	}
	if strings.Trim(id.uuid, "0") == "" {
		id.uuid = ""
	}
	id.deviceID = deviceID(dir)
	p.retry = p.retry || id.deviceID == 0
	id.revision = numberIn(dir.Read("revision", sysfs.Text), valueRange{0, 0xff})
	id.numaNode = numberIn(dir.Read("numa_node", sysfs.Text), valueRange{0, 1 << 16})
	id.oamID = numberIn(dir.Read("xgmi_physical_id", sysfs.Text), valueRange{0, 0xfffe})
	id.hiveID, _ = strconv.ParseUint(string(dir.Sub("xgmi_hive_info").Read("xgmi_hive_id", sysfs.Text).Data), 10, 64)
	id.firmware = readFirmware(dir.Sub("fw_version"))
	id.renderMinor = renderMinor(dir.Sub("drm").List())
	if id.name == "" && id.deviceID != 0 {
		id.name = nameFromID(p.root, id.deviceID, id.revision)
	}
	d := readDriver(p.root)
	id.driver = d.version
	id.badPageLimit = badPageLimit(d, chipOf(id.deviceID), dir)
	id.unifiedRAS = hasUnifiedRAS(d, chipOf(id.deviceID), dir)
}

// numberIn reads a decimal or 0x number, and gives unknown for anything outside a range.
func numberIn(f *sysfs.File, valid valueRange) int64 {
	if n, err := strconv.ParseInt(string(f.Data), 0, 64); err == nil && valid.contains(n) {
		return n
	}
	return unknown
}

func deviceID(dir *sysfs.Dir) uint16 {
	if id := numberIn(dir.Read("device", sysfs.Text), valueRange{1, 0xfffe}); id != unknown {
		return uint16(id)
	}
	_, rest, _ := bytes.Cut(dir.Read("uevent", sysfs.Text).Data, []byte("PCI_ID=1002:"))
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
