package amdgpu

import (
	"math"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// A reading gets one value of the reader's current device.
type reading func(*reader) source.Value

// The plausible range of each quantity. Most sensors give 0 when they have no reading.
var (
	anyCount   = valueRange{0, math.MaxInt64 / (gpumetrics.MaxPartitions * maxEngines)} // so that sums cannot overflow
	positive   = valueRange{1, anyCount.highest}
	percent    = valueRange{0, 100}
	celsius    = valueRange{1, 250}
	watts      = valueRange{1, 20_000}
	millivolts = valueRange{1, 20_000}
	megahertz  = valueRange{1, 20_000}
	gatedMHz   = valueRange{0, 20_000} // a sleeping block's clock is truly 0
	linkWidth  = valueRange{1, 32}
	linkSpeed  = valueRange{2500, 256_000}
)

const (
	kilo = 1_000
	mega = 1_000_000
)

// first gives the first reading that is present. Failing that it gives the
// first error, which is more useful than a missing file. A GPU in reset
// ends the search, since only a worse source could still answer.
func first(readings ...reading) reading {
	return func(r *reader) source.Value {
		var absence source.Value
		for i, read := range readings {
			v := read(r)
			if v.Present() || v.Reason() == source.Busy {
				return v
			}
			if i == 0 || absence == notInTable || absence.Reason() == source.Unsupported && v.Reason() != source.Unsupported {
				absence = v
			}
		}
		return absence
	}
}

func convert(read reading, f func(int64) int64) reading {
	return func(r *reader) source.Value {
		v := read(r)
		if v.Present() {
			return source.Int(f(v.Int()))
		}
		return v
	}
}

func times(factor int64, read reading) reading {
	return convert(read, func(n int64) int64 { return n * factor })
}

// combine joins two readings, if both are present.
func combine(a, b reading, f func(a, b int64) int64) reading {
	return func(r *reader) source.Value {
		x := a(r)
		if !x.Present() {
			return x
		}
		y := b(r)
		if !y.Present() {
			return y
		}
		return source.Int(f(x.Int(), y.Int()))
	}
}

// byScope uses one reading for a GPU and another for its partitions.
func byScope(whole, partition reading) reading {
	return func(r *reader) source.Value {
		if r.part.IsPartition() {
			return partition(r)
		}
		return whole(r)
	}
}

func wholeGPU(read reading) reading {
	return byScope(read, func(*reader) source.Value { return wholeOnly })
}

// number reads a file in the GPU's directory that holds one number.
func number(name string, valid valueRange) reading {
	return func(r *reader) source.Value { return r.number(r.dir.Read(name, sysfs.Text), valid) }
}

// parsed picks a number out of a file in the GPU's directory or, if named, a subdirectory.
func parsed(subdir, name string, valid valueRange, parse func([]byte) (int64, bool)) reading {
	return func(r *reader) source.Value {
		dir := r.dir
		if subdir != "" {
			dir = dir.Sub(subdir)
		}
		f := dir.Read(name, sysfs.Text)
		if absence, faulty := r.readFailure(f); faulty {
			return absence
		}
		if n, ok := parse(f.Data); ok && valid.contains(n) {
			return source.Int(n)
		}
		return r.absent(f, source.Unsupported, "has no such value")
	}
}

func currentLevel(l levels) int64 { return l.current }
func lowestLevel(l levels) int64  { return l.lowest }
func highestLevel(l levels) int64 { return l.highest }

func level(name string, parse func([]byte) (int64, bool), pick func(levels) int64, valid valueRange) reading {
	return parsed("", name, valid, func(b []byte) (int64, bool) { return pick(parseLevels(b, parse)), true })
}

func clockLevel(name string, pick func(levels) int64, valid valueRange) reading {
	return times(mega, level(name, parseMegahertz, pick, valid))
}

func tableClock(m gpumetrics.Member, valid valueRange) reading { return times(mega, member(m, valid)) }

func tableTemperature(m gpumetrics.Member, i int) reading { return times(kilo, element(m, i, celsius)) }

func temperature(m gpumetrics.Member, label string) reading {
	return first(tableTemperature(m, 0), hwmon(label, "input", celsius.scaled(kilo)))
}

// A discrete GPU's table comes first, since one read of it serves every field.
// An APU's comes last, since its units depend on the firmware.
var (
	edgeTemperature = first(
		temperature(gpumetrics.TempEdge, "edge"),
		times(10, member(gpumetrics.TempGfx, celsius.scaled(100))),
	)
	junctionTemperature = temperature(gpumetrics.TempHotspot, "junction")

	tableWatts = unlessAPU(first(member(gpumetrics.AveragePower, watts), member(gpumetrics.CurrentPower, watts)))
	power      = first(
		times(mega, tableWatts),
		hwmon("power1", "average", watts.scaled(mega)),
		hwmon("power1", "input", watts.scaled(mega)),
		onAPU(apuPower),
	)

	busyPercent    = number("gpu_busy_percent", percent)
	utilization    = first(unlessAPU(member(gpumetrics.GfxActivity, percent)), busyPercent, onAPU(apuActivity))
	memoryActivity = first(member(gpumetrics.UMCActivity, percent), number("mem_busy_percent", percent))
	videoActivity  = first(mean(gpumetrics.VCNBusy, percent, 1), mean(gpumetrics.VCNActivity, percent, 1))

	graphicsClock = first(
		when((*tableState).hasDies, tableClock(gpumetrics.GfxClock, gatedMHz)),
		hwmon("sclk", "input", gatedMHz.scaled(mega)),
		times(mega, tableGraphicsClock),
		clockLevel("pp_dpm_sclk", currentLevel, gatedMHz),
	)
	memoryClock = first(
		unlessAPU(tableClock(gpumetrics.UClock, megahertz)),
		hwmon("mclk", "input", megahertz.scaled(mega)),
		clockLevel("pp_dpm_mclk", currentLevel, megahertz),
		times(mega, fallbackMemoryClock),
	)

	averageGfxClock = member(gpumetrics.AverageGfxClock, gatedMHz)
	currentGfxClock = member(gpumetrics.GfxClock, gatedMHz)
	averageUClock   = member(gpumetrics.AverageUClock, megahertz)
	currentUClock   = member(gpumetrics.UClock, megahertz)
)

// stuckGfxClock is what the RX 7600 class gives as its current clock, always.
const stuckGfxClock = 1200

// tableGraphicsClock uses the average on chips whose current clock is not reliable.
func tableGraphicsClock(r *reader) source.Value {
	current := currentGfxClock(r)
	chip := r.info.family
	if !current.Present() || chip == rdna3 || chip == otherChip && current.Int() == stuckGfxClock {
		return averageGfxClock(r)
	}
	return current
}

// fallbackMemoryClock reads the table when no text file has the memory clock.
func fallbackMemoryClock(r *reader) source.Value {
	switch r.info.family {
	case rdna3: // the average is some other quantity
		return notInTable
	case vanGogh: // the averages can be 0, and unlike on Cezanne the current clock is right
		if current := currentUClock(r); current.Present() {
			return current
		}
	default:
	}
	return averageUClock(r)
}

// apuPower works out whether the table is in watts or milliwatts. The socket
// includes the SoC, so a socket figure below the SoC's milliwatts is in watts.
func apuPower(r *reader) source.Value {
	socket, ok := r.table.Array(gpumetrics.AveragePower).At(0)
	soc, _ := r.table.Array(gpumetrics.AverageSoCPower).At(0)
	switch {
	case !ok || socket == 0:
		return notInTable
	case socket < 256 && (socket < soc || r.info.family == renoir):
		return source.Int(socket * mega)
	default:
		return source.Int(socket * kilo)
	}
}

// apuActivity works out whether the table is in percent or in 0.01 %. Where the
// value and the chip do not settle that, it is absent.
func apuActivity(r *reader) source.Value {
	n, ok := r.table.Array(gpumetrics.GfxActivity).At(0)
	revision := r.table.Revision()
	chip := r.info.family
	switch {
	case !ok || n > 100*100:
		return notInTable
	case n == 0 || n > 100 || chip == renoir || revision.Format == 2 && revision.Content < 2 && chip != vanGogh:
		return source.Int(n / 100)
	case chip == strixHalo:
		return source.Int(n)
	default:
		return source.Absent(source.Unsupported, "gpu_busy_percent is missing, and the table's unit depends on the firmware")
	}
}
