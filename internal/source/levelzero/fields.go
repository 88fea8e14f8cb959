package levelzero

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// reader makes a field of a GPU's parts.
type reader struct {
	parts func(*sysmanGPU) partList
	read  func(*Source, *part) source.Value
	// join gives the GPU's value from one for each part.
	join func(parts []*part, values []float64) float64
	// rate is set if a value needs two readings.
	rate bool
}

var readers = map[field.ID]reader{
	field.Power:  {domains, (*Source).power, sum, true},
	field.Energy: {domains, (*Source).energy, sum, false},

	field.Temperature:       {func(g *sysmanGPU) partList { return g.sensors.pick(sensorGPU) }, (*Source).temperature, highest, false},
	field.MemoryTemperature: {func(g *sysmanGPU) partList { return g.sensors.pick(sensorMemory) }, (*Source).temperature, highest, false},

	field.GPUClock:    {func(g *sysmanGPU) partList { return g.clocks.pick(clockGPU) }, (*Source).clock, meanOfTiles, false},
	field.MemoryClock: {func(g *sysmanGPU) partList { return g.clocks.pick(clockMemory) }, (*Source).clock, meanOfTiles, false},

	field.MemoryTotal:  {modules, memorySize(func(p *part, m memoryState) uint64 { return cmp.Or(p.size, m.Size) }), sum, false},
	field.MemoryUsable: {modules, memorySize(func(_ *part, m memoryState) uint64 { return m.Size }), sum, false},
	field.MemoryUsed:   {modules, memoryUse(func(m memoryState) uint64 { return m.Size - m.Free }), sum, false},
	field.MemoryFree:   {modules, memoryUse(func(m memoryState) uint64 { return m.Free }), sum, false},

	field.Utilization:        {workEngines, (*Source).busy, meanOfTiles, true},
	field.EncoderUtilization: {videoEngines(engineEncode), (*Source).busy, meanOfTiles, true},
	field.DecoderUtilization: {videoEngines(engineDecode), (*Source).busy, meanOfTiles, true},
}

// identities are the fields that the device itself holds.
var identities = map[field.ID]func(*sysmanGPU) source.Value{
	field.Name:         func(g *sysmanGPU) source.Value { return known(g.Name, source.Text(g.Name)) },
	field.UUID:         func(g *sysmanGPU) source.Value { return known(g.UUID, source.Text(g.UUID)) },
	field.SerialNumber: func(g *sysmanGPU) source.Value { return known(g.Serial, source.Text(g.Serial)) },
	field.DeviceID:     func(g *sysmanGPU) source.Value { return known(g.PCIDeviceID, source.Int(int64(g.PCIDeviceID))) },
	field.ComputeUnits: func(g *sysmanGPU) source.Value { return known(g.ComputeUnits, source.Int(int64(g.ComputeUnits))) },
}

var noReading = source.Absent(source.Unsupported, "Sysman has no such reading for this GPU")

func known[T comparable](raw T, value source.Value) source.Value {
	var zero T
	if raw == zero {
		return noReading
	}
	return value
}

func domains(g *sysmanGPU) partList { return g.domains }
func modules(g *sysmanGPU) partList { return g.modules.pick(memoryOnDevice) }

// workEngines are those for graphics and compute, or else the group of all engines.
func workEngines(g *sysmanGPU) partList {
	found := g.engines.pick(engineAllCompute, engineCompute, engineRender, engine3D, engineAllRenderCompute, engineAllRender, engineAll3D)
	if found.parts == nil {
		return g.engines.pick(engineAll)
	}
	return found
}

// videoEngines are the encoders or the decoders. Newer drivers list only codecs,
// which do both, so that the two fields then give the same figure.
func videoEngines(kind uint32) func(*sysmanGPU) partList {
	return func(g *sysmanGPU) partList {
		if own := g.engines.pick(kind); own.parts != nil {
			return own
		}
		return g.engines.pick(engineCodec)
	}
}

// value is absent if any part's is. Every part is read even so, to give each rateMeter its base.
func (r reader) value(s *Source, g *sysmanGPU) source.Value {
	found := r.parts(g)
	if found.result != success {
		return found.result.absent()
	} else if len(found.parts) == 0 {
		return noReading
	}
	var absences []source.Value
	values := make([]float64, len(found.parts))
	for i, p := range found.parts {
		v := r.read(s, p)
		if !v.Present() {
			absences = append(absences, v)
		}
		values[i], _ = v.Number()
	}
	if absences != nil {
		// Pending has the lowest number, and any other reason is more informative.
		return slices.MaxFunc(absences, func(a, b source.Value) int { return cmp.Compare(a.Reason(), b.Reason()) })
	}
	joined := math.Round(r.join(found.parts, values))
	if joined >= math.MaxInt64 {
		return source.Absent(source.Invalid, "too large to be true")
	}
	return source.Int(int64(joined))
}

func sum(_ []*part, values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

func highest(_ []*part, values []float64) float64 { return slices.Max(values) }

// meanOfTiles takes each tile's highest value, such as its busiest engine's, and gives their mean.
func meanOfTiles(parts []*part, values []float64) float64 {
	tiles := map[int]float64{}
	for i, p := range parts {
		tiles[p.tile] = max(tiles[p.tile], values[i])
	}
	return sum(nil, slices.Collect(maps.Values(tiles))) / float64(len(tiles))
}

// within scales a reading that lies in its possible range.
func within(x, least, most, scale float64, unit string) source.Value {
	if x < least || x > most {
		return source.Absent(source.Invalid, fmt.Sprintf("Sysman reads %g %s", x, unit))
	}
	return source.Float(x * scale)
}

func rateOf(function func(handle, *counterReading) result, p *part) source.Value {
	var t counterReading
	if r := call(function, p.handle, &t); r != success {
		p.rateMeter.reset()
		return r.absent()
	}
	return p.rateMeter.measure(t)
}

func (s *Source) power(p *part) source.Value {
	v := rateOf(s.api.Energy, p)
	if watts, ok := v.Number(); ok {
		return within(watts, 0, 10_000, 1e6, "W")
	}
	return v
}

func (s *Source) busy(p *part) source.Value {
	v := rateOf(s.api.Activity, p)
	if share, ok := v.Number(); ok {
		// The count and its clock are not read at one instant, so a full engine can pass 1.
		if share < 1.1 {
			share = min(share, 1)
		}
		return within(share, 0, 1, 100, "times an engine's capacity")
	}
	return v
}

func (s *Source) energy(p *part) source.Value {
	var t counterReading
	if r := call(s.api.Energy, p.handle, &t); r != success {
		return r.absent()
	}
	return source.Float(float64(p.rateMeter.count(t.Count)))
}

// temperature takes 0 for a sensor that has not answered.
func (s *Source) temperature(p *part) source.Value {
	var celsius float64
	if r := call(s.api.Temperature, p.handle, &celsius); r != success {
		return r.absent()
	}
	return within(celsius, 1, 200, 1e3, "°C")
}

func (s *Source) clock(p *part) source.Value {
	state := clockState{Type: typeClockState}
	if r := call(s.api.Clock, p.handle, &state); r != success {
		return r.absent()
	} else if state.Megahertz < 0 {
		return noReading
	}
	return within(state.Megahertz, 0, 100_000, 1e6, "MHz")
}

func (s *Source) memory(p *part, then func(memoryState) source.Value) source.Value {
	state := memoryState{Type: typeMemoryState}
	if r := call(s.api.Memory, p.handle, &state); r != success {
		return r.absent()
	}
	// Level Zero has deprecated this size, so a driver may leave it out.
	state.Size = cmp.Or(state.Size, p.size)
	if state.Size == 0 || p.size != 0 && state.Size > p.size {
		return noReading
	}
	return then(state)
}

func memorySize(bytes func(*part, memoryState) uint64) func(*Source, *part) source.Value {
	return func(s *Source, p *part) source.Value {
		return s.memory(p, func(m memoryState) source.Value { return source.Float(float64(bytes(p, m))) })
	}
}

func memoryUse(bytes func(memoryState) uint64) func(*Source, *part) source.Value {
	return func(s *Source, p *part) source.Value {
		return s.memory(p, func(m memoryState) source.Value {
			switch {
			case m.Free > m.Size:
				return source.Absent(source.Invalid, "more memory is free than there is")
			case m.Free == m.Size && !s.privileged:
				return source.Absent(source.Denied, "without CAP_PERFMON the kernel calls all memory free")
			}
			return source.Float(float64(bytes(m)))
		})
	}
}
