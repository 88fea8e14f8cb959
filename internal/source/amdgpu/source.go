// Package amdgpu reads AMD GPUs through the kernel driver's files: sysfs,
// hwmon, the gpu_metrics table and the KFD topology. It opens no device node,
// and needs neither ROCm nor root.
//
// Run scans for GPUs every two seconds (scan.go), and joins each one's own files
// (probe.go) with its KFD nodes (kfd_nodes.go) into a gpuInfo. Read looks a field
// up in fields.go, which gives a function built from the readings in sensors.go,
// table.go, hwmon.go and ras.go. That function runs on a reader, which holds the
// open files and earlier samples of one queue of one GPU.
package amdgpu

import (
	"cmp"
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// Name is the name of this source.
const Name = "amdgpu"

// Source serves the amdgpu driver's readings. It finds GPUs only while Run runs.
type Source struct {
	root        string
	log         *zap.Logger
	found       atomic.Pointer[inventory]
	notify      func(source.Event)
	processScan processScan
	occupancy   occupancy
}

// inventory is the result of one scan. It never changes once published.
type inventory struct {
	state   source.State
	detail  string
	devices []device.Device
	gpus    map[device.Address]*gpu
}

// New returns a source for the host whose sys directory lies in hostRoot.
func New(hostRoot string, log *zap.Logger) *Source {
	s := &Source{root: cmp.Or(hostRoot, "/"), log: log}
	s.found.Store(&inventory{state: source.Starting})
	return s
}

// Describe reports what the last scan found.
func (s *Source) Describe() source.Description {
	found := s.found.Load()
	return source.Description{
		Name: Name, State: found.state, Detail: found.detail,
		Vendor: device.AMD, Fields: offered, MinIntervals: minIntervals, Queues: queues, Events: eventKinds, Devices: found.devices,
	}
}

// queues gives each GPU one queue for its sensors and one for each kind of slow file.
var queues = func() source.Queues {
	q := source.Queues{PerGPU: true, Numbers: map[field.ID]uint8{}}
	for _, id := range offered {
		if number := fieldSpecs.At(id).queue; number != sensorQueue {
			q.Numbers[id] = uint8(number)
		}
	}
	return q
}()

var eventKinds = EventKinds()

// EventKinds lists the kinds of event that an AMD GPU can have.
func EventKinds() []source.EventKind {
	return []source.EventKind{
		source.Reset, source.ResetFailed, source.RingTimeout, source.PageFault, source.RASFatal, source.RASPoison,
		source.AERCorrectable, source.AERNonFatal, source.AERFatal, source.ThermalThrottle,
		source.Recovery, source.Hang, source.EngineReset, source.DeviceLost, source.StartFailed, source.RASUncorrectable,
		source.BadPageLimit, source.Overheat, source.DriverError,
	}
}

// Traits are those of every AMD GPU.
func Traits() device.Traits { return device.Traits{LinkPorts: len(field.XGMIUp)} }

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	source.ListProcesses.Handle(calls, func(ctx context.Context, _ source.None) ([]source.Process, error) { return s.Processes(ctx) })
	source.GetTopology.Handle(calls, func(context.Context, source.None) (source.Topology, error) { return s.Topology(), nil })
	source.IsAsleep.Handle(calls, func(_ context.Context, a device.Address) (bool, error) { return s.Asleep(a), nil })
	source.GetPowerCap.Handle(calls, func(_ context.Context, a device.Address) (source.PowerCap, error) { return s.PowerCap(a) })
	source.SetPowerCap.Handle(calls, func(_ context.Context, c source.NewPowerCap) (source.None, error) {
		return source.None{}, s.SetPowerCap(c.GPU, c.Microwatts)
	})
	return source.Capabilities{Source: s, Calls: calls, SendEventsTo: s.SendEventsTo, Run: s.Run}
}

// Watch has nothing to prepare: a file is opened when it is first needed.
func (*Source) Watch(context.Context, []source.Pair) error { return nil }

// Unwatch forgets earlier samples, so that a later watch gets no share that
// spans the time between the two.
func (s *Source) Unwatch(_ context.Context, pairs []source.Pair) error {
	gpus := s.found.Load().gpus
	for _, p := range pairs {
		if g := gpus[p.Device.PCI]; g != nil {
			g.readers[fieldSpecs.At(p.Field).queue].forget(p)
		}
	}
	return nil
}

// Read appends one sample for each pair. Adjacent pairs of one queue share each
// file's reading.
func (s *Source) Read(_ context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	found := s.found.Load()
	for len(pairs) > 0 {
		queueID := queues.Of(pairs[0])
		before := len(dst)
		if g := found.gpus[queueID.GPU]; g != nil {
			dst = g.readers[queueID.Number].read(len(found.gpus), pairs, dst)
		} else {
			dst = append(dst, source.Sample{Pair: pairs[0], Value: found.missing()})
		}
		pairs = pairs[len(dst)-before:]
	}
	return dst, nil
}

var unbound = source.Absent(source.Lost, "not bound to the amdgpu driver")

// missing explains a GPU that the inventory lacks.
func (i *inventory) missing() source.Value {
	if i.state == source.Starting {
		return source.Value{}
	}
	return unbound
}
