package amdgpu

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// featureBits lists the blocks in the order of their bits in ras/features.
var featureBits = []string{
	"umc", "sdma", "gfx", "mmhub", "athub", "pcie_bif", "hdp", "xgmi_wafl", "df", "smn",
	"sem", "mp0", "mp1", "fuse", "mca", "vcn", "jpeg", "ih", "mpio", "mmsch",
}

// The keys of the lines in a block's file.
const (
	corrected   = "ce:"
	uncorrected = "ue:"
	deferred    = "de:"
)

var (
	noECC        = source.Absent(source.Unsupported, "the driver counts no such errors on this GPU")
	blockMissing = source.Absent(source.Invalid, "a block that was in the total is no longer counted")
)

// rasIndex knows which file counts each block's errors.
type rasIndex struct {
	version uint64
	blocks  map[string]string
	enabled uint64
}

func (r *reader) rasBlocks() map[string]string {
	dir := r.dir.Sub("ras")
	if names := dir.List(); dir.Version() != r.ras.version {
		r.ras = rasIndex{dir.Version(), map[string]string{}, enabledBlocks(dir.Read("features", sysfs.Text).Data)}
		for _, name := range names {
			if block, ok := strings.CutSuffix(name, "_err_count"); ok {
				r.ras.blocks[block] = name
			} else if block, ok := strings.CutPrefix(name, "aca_"); ok && r.ras.blocks[block] == "" {
				r.ras.blocks[block] = name
			}
		}
	}
	return r.ras.blocks
}

// enabledBlocks reads "feature mask: 0x…". Without it, every block counts as enabled.
func enabledBlocks(text []byte) uint64 {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	_, digits, _ := bytes.Cut(line, []byte("0x"))
	if mask, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 64); err == nil {
		return mask
	}
	return ^uint64(0)
}

func (r *reader) errorCount(block, key string) source.Value {
	name, ok := r.rasBlocks()[block]
	if !ok {
		return noECC
	}
	f := r.dir.Sub("ras").Read(name, sysfs.Text)
	if f.Errno != 0 || f.Truncated {
		absence, _ := r.readFailure(f)
		return absence
	}
	n, ok := numberAfter(f.Data, key)
	_, wellFormed := numberAfter(f.Data, uncorrected)
	switch bit := slices.Index(featureBits, block); {
	case ok && (n > 0 || bit < 0 || r.ras.enabled>>bit&1 == 1):
		return source.Int(n)
	case ok:
		return r.absent(f, source.Unsupported, "error reporting is off for this block")
	case wellFormed && key == deferred:
		return noECC
	case bytes.Contains(f.Data, []byte("inaccessible")):
		return r.absent(f, source.Busy, "inaccessible during recovery")
	default:
		return r.absent(f, source.Invalid, "no count")
	}
}

func blockErrors(block, key string) reading {
	return func(r *reader) source.Value { return r.errorCount(block, key) }
}

// totalErrors adds up all blocks. While one cannot be read there is no total,
// because a smaller one would look like a reset.
func totalErrors(key string) reading {
	return func(r *reader) source.Value {
		total := int64(0)
		counted := 0
		for block := range r.rasBlocks() {
			if v := r.errorCount(block, key); v.Present() {
				total += v.Int()
				counted++
			} else if v.Reason() != source.Unsupported {
				return v
			}
		}
		if counted == 0 {
			return noECC
		}
		if counted < r.summed[key] {
			return blockMissing
		}
		r.summed[key] = counted
		return source.Int(total)
	}
}

// xgmiError uses the RAS count, because reading the file xgmi_error would clear it.
func xgmiError(r *reader) source.Value {
	v := r.errorCount("xgmi_wafl", uncorrected)
	if v.Present() {
		return source.Int(min(v.Int(), 2))
	}
	return v
}

// rasEventNames are in the order of field.RASEvents.
var rasEventNames = []string{"Fatal Error", "Poison Creation", "Poison Consumption"}

var notCounted = source.Absent(source.Unsupported, "the driver's unified RAS code does not count them; see the kernel log's events")

func rasEvents(name string) reading {
	read := parsed("ras", "event_state", anyCount, rasEventCount(name))
	return func(r *reader) source.Value {
		switch v := read(r); {
		case v != source.Int(0):
			return v
		case r.info.board.unifiedRAS:
			return notCounted
		case r.info.guest:
			return hiddenFromGuest
		default:
			return v
		}
	}
}

// hasUnifiedRAS reports the RAS code that Linux 7.3 uses from MI300 on. A guest has
// it only if its host does.
func hasUnifiedRAS(d driver, chip chipModel, dir *sysfs.Dir) bool {
	return bytes.Contains(dir.Sub("ras").Read("version", sysfs.Text).Data, []byte("ras version")) ||
		chip.family == mi300 && !chip.guest && d.isAtLeast(7, 3)
}

func rasEventCount(name string) func([]byte) (int64, bool) {
	key := []byte(name)
	return func(b []byte) (int64, bool) {
		_, rest, _ := bytes.Cut(b, key)
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		return numberAfter(line, "count:")
	}
}
