package amdgpu

import (
	"slices"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

var hiddenFromGuest = source.Absent(source.Unsupported, "the host keeps this from its guest")

func pages(get func(badPages) int64) reading {
	return func(r *reader) source.Value {
		f := r.dir.Sub("ras").Read("gpu_vram_bad_pages", sysfs.LongText)
		if f.Errno != 0 || f.Truncated {
			absence, _ := r.readFailure(f)
			return absence
		}
		switch list, ok := parseBadPages(f.Data); {
		case !ok:
			return r.absent(f, source.Invalid, "not a list of pages")
		case list.all == 0 && r.info.guest && !r.info.board.unifiedRAS:
			return hiddenFromGuest
		default:
			return source.Int(get(list))
		}
	}
}

// The values of bad_page_threshold that are no count.
const (
	defaultThreshold = -1
	thresholdBySize  = -2
)

const (
	bytesPerBadPage = 100 << 20
	// reservedPageLimit is what the 16 MiB that newer drivers set aside can stand in for.
	reservedPageLimit = 128
)

// badPageLimit follows amdgpu_ras_validate_threshold, since no file has its result.
// The default changed after Linux 6.12, and earlier in AMD's own packages, so the
// releases around that change have no known limit.
func badPageLimit(d driver, chip chipModel, dir *sysfs.Dir) int64 {
	if d.pageThreshold > 0 {
		return d.pageThreshold
	}
	if chip.guest || !slices.Contains(dir.Sub("ras").List(), "gpu_vram_bad_pages") {
		return unknown
	}
	memory := numberIn(dir.Read("mem_info_vram_total", sysfs.Text), positive)
	isDefault := d.pageThreshold == defaultThreshold
	switch {
	case memory < bytesPerBadPage: // MI300A's memory is the host's
		return unknown
	case d.pageThreshold == thresholdBySize, isDefault && (d.isBefore(6, 11) || d.inTree && d.isBefore(6, 13)):
		return memory / bytesPerBadPage
	case !isDefault || !d.isAtLeast(6, 16) || chip.family != mi200 && chip.family != mi300:
		return unknown
	case numberIn(dir.Sub("ip_discovery/die/0/MP0/0").Read("revision", sysfs.Text), anyCount) == 14:
		return 2 * reservedPageLimit // MP0 13.0.14 sets twice as much aside
	default:
		return reservedPageLimit
	}
}
