// Package sim is the simulated node behind --demo: eight MI300X whose load is a
// function of time alone, so that counters carry on when a worker restarts.
package sim

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
)

// Config chooses one of the node's two sources.
type Config struct {
	Name string
	// Profiler selects the hardware counters instead of the sensors.
	Profiler bool
	// Boot is the moment from which the node's counters run.
	Boot time.Time
}

const (
	computeUnits = 304
	memoryBytes  = 192 << 30
)

var buses = [...]uint8{0x0c, 0x22, 0x38, 0x5c, 0x9f, 0xaf, 0xbf, 0xdf}

// Source serves simulated values.
type Source struct {
	boot        time.Time
	formulas    map[field.ID]formula
	description source.Description
	send        func(source.Event)
}

// Open returns a source of the simulated node.
func Open(c Config, _ []device.Device) source.Component {
	s := &Source{boot: c.Boot, formulas: sensors()}
	s.description = source.Description{Name: c.Name, State: source.Ready, Vendor: device.AMD, Events: amdgpu.EventKinds(), Detail: "simulated: no value comes from hardware"}
	if c.Profiler {
		s.formulas = counters()
	} else {
		for i := range buses {
			s.description.Devices = append(s.description.Devices, identity(i))
		}
	}
	s.description.Fields = slices.Sorted(maps.Keys(s.formulas))
	return s
}

// GPUs returns the simulated GPUs.
func GPUs() (keys []device.Key) {
	for i := range buses {
		keys = append(keys, identity(i).Key)
	}
	return keys
}

func identity(index int) device.Device {
	traits := amdgpu.Traits()
	traits.ComputeDies = 8
	traits.Decoders = 4
	return device.Device{
		Key:    device.GPU(device.Address{Bus: buses[index]}),
		Vendor: device.AMD, Traits: traits, Name: "AMD Instinct MI300X (simulated)", Architecture: "gfx942", PCIDeviceID: 0x74a1,
		UUID: fmt.Sprintf("%016x", 0xde30<<32+index), Serial: fmt.Sprintf("SIMULATED-%d", index),
		PartNumber: "102-G30211-0C", VBIOS: "simulated", Driver: "simulated",
		ComputeUnits: computeUnits, MemoryBytes: memoryBytes, ComputePartition: "SPX", MemoryPartition: "NPS1",
	}
}

// Describe lists the simulated devices and fields.
func (s *Source) Describe() source.Description { return s.description }

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	if len(s.description.Devices) > 0 {
		source.GetTopology.Handle(calls, topology)
		source.ListProcesses.Handle(calls, listProcesses)
	}
	return source.Capabilities{Source: s, Calls: calls, SendEventsTo: s.SendEventsTo, Run: s.Run}
}

// Watch has nothing to prepare.
func (*Source) Watch(context.Context, []source.Pair) error { return nil }

// Unwatch has nothing to release.
func (*Source) Unwatch(context.Context, []source.Pair) error { return nil }

// Read computes each pair's value for this moment.
func (s *Source) Read(_ context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	uptime := max(0, time.Since(s.boot).Seconds())
	for _, pair := range pairs {
		value := source.Absent(source.Unsupported, "")
		index := slices.Index(buses[:], pair.Device.PCI.Bus)
		if compute, ok := s.formulas[pair.Field]; ok && index >= 0 {
			value = compute(at(index, uptime))
		}
		dst = append(dst, source.Sample{Pair: pair, Value: value})
	}
	return dst, nil
}

// formula gives a field's value, in the catalogue's unit.
type formula func(gpu) source.Value

func whole(f func(gpu) float64) formula {
	return func(g gpu) source.Value { return source.Int(int64(math.Round(f(g)))) }
}

func fixed(n int64) formula { return func(gpu) source.Value { return source.Int(n) } }

// scaled rises with the load, from idle to full.
func scaled(idle, full float64) formula {
	return whole(func(g gpu) float64 { return idle + (full-idle)*g.load })
}

// summed is the integral over time of a rate that rises with the load.
func summed(idle, full float64) formula {
	return whole(func(g gpu) float64 { return idle*g.uptime + (full-idle)*g.work })
}
