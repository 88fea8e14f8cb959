package amdgpu

import (
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// The groups of bits in indep_throttle_status.
const (
	powerBits   = 0xffff
	currentBits = 0xffff << 16
	thermalBits = 0xffff << 32
	otherBits   = 0x7f << 56
	hotspotBit  = 1 << 36
)

// In °C: how far below its limit a hotspot may slow the GPU, and the limit if hwmon has none.
const hotspotMargin, usualHotspotLimit = 5, 110

var hotspotLimit = hwmon("junction", "crit", celsius.scaled(kilo))

// throttled is 1 if one of some status bits is set. Tables that have
// residencies instead give 1 if one of those rose since the previous sample.
func throttled(mask int64, residencies ...gpumetrics.Member) reading {
	shares := make([]reading, len(residencies))
	for i, m := range residencies {
		shares[i] = share(m)
	}
	return func(r *reader) source.Value {
		t := r.metrics()
		if status, ok := t.Array(gpumetrics.IndepThrottleStatus).At(0); ok {
			return source.Int(min(r.withoutFalseAlarm(status)&mask, 1))
		}
		result := t.absence
		for _, read := range shares { // all of them, so that each keeps its earlier sample
			v := read(r)
			switch part, known := v.Number(); {
			case part > 0:
				result = source.Int(1)
			case known && result == t.absence:
				result = source.Int(0)
			case !known && v != t.absence && result != source.Int(1):
				result = v
			}
		}
		return result
	}
}

// withoutFalseAlarm drops the hotspot bit that RDNA3 and later cards raise at any temperature.
func (r *reader) withoutFalseAlarm(status int64) int64 {
	if chip := r.info.family; status&hotspotBit == 0 || chip != rdna3 && chip != otherChip {
		return status
	}
	limit := int64(usualHotspotLimit)
	if v := hotspotLimit(r); v.Present() {
		limit = v.Int() / kilo
	}
	if hotspot, ok := r.table.Array(gpumetrics.TempHotspot).At(0); ok && hotspot >= limit-hotspotMargin {
		return status
	}
	return status &^ hotspotBit
}
