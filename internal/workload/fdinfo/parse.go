package fdinfo

import (
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
)

// clientID names one open DRM file, which several descriptors and processes can share.
type clientID struct {
	gpu device.Address
	id  uint64
}

// engine is the counters of one class of engines. Busy is in nanoseconds, unless
// the driver counts cycles and gives their total.
type engine struct {
	busy, totalCycles, capacity uint64
}

// usage is one reading of a descriptor's fdinfo.
type usage struct {
	client      clientID
	engines     map[string]engine
	memoryBytes uint64
	hasMemory   bool
}

var memoryUnits = map[string]uint64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20}

// parse reads the keys of Linux's drm-usage-stats.rst. It fails for a file that names no client of a PCI device.
func parse(text string) (u usage, ok bool) {
	u.engines = map[string]engine{}
	var hasAddress, hasID bool
	regions := map[string]uint64{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if key == "drm-pdev" {
			address, err := device.ParseAddress(value)
			u.client.gpu = address
			hasAddress = err == nil
			continue
		}
		digits, unit, _ := strings.Cut(value, " ")
		n, err := strconv.ParseUint(digits, 10, 64)
		if err != nil {
			continue
		}
		if key == "drm-client-id" {
			u.client.id = n
			hasID = true
		} else if region, ok := deviceRegion(key); ok && memoryUnits[unit] != 0 {
			regions[region] = n * memoryUnits[unit]
		} else {
			u.setEngine(key, n)
		}
	}
	for _, bytes := range regions {
		u.memoryBytes += bytes
		u.hasMemory = true
	}
	return u, hasAddress && hasID
}

// deviceRegion returns the region of a key that gives what is resident in the GPU's own memory.
func deviceRegion(key string) (string, bool) {
	region, ok := strings.CutPrefix(key, "drm-resident-")
	if !ok {
		region, ok = strings.CutPrefix(key, "drm-memory-") // amdgpu's older name
	}
	return region, ok && (strings.HasPrefix(region, "vram") || strings.HasPrefix(region, "local"))
}

func (u *usage) setEngine(key string, n uint64) {
	for _, prefix := range []string{"drm-engine-capacity-", "drm-engine-", "drm-cycles-", "drm-total-cycles-"} {
		name, ok := strings.CutPrefix(key, prefix)
		if !ok {
			continue
		}
		e := u.engines[name]
		switch prefix {
		case "drm-engine-capacity-":
			e.capacity = n
		case "drm-total-cycles-":
			e.totalCycles = n
		default:
			e.busy = n
		}
		u.engines[name] = e
		return
	}
}

// hasWorked tells a GPU's user from a runtime that has opened every GPU to list them.
func (u *usage) hasWorked() bool {
	for _, e := range u.engines {
		if e.busy > 0 {
			return true
		}
	}
	return false
}
