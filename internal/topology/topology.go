// Package topology joins what a source knows of the paths between GPUs, and the
// readings of their ports, to the engine's list of devices. Its Fabric does the
// same for the RDMA ports and the PCI tree.
package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// portTimeout is how long a GPU may take to report its ports.
const portTimeout = 2 * time.Second

// ErrNone is why a node has no topology.
var ErrNone = fmt.Errorf("%w: only amdgpu and NVML give a topology, and no GPU is read through them", errors.ErrUnsupported)

// Read joins the topologies that the engine's components give, or fails with ErrNone.
func Read(ctx context.Context, engine *telemetry.Engine) (source.Topology, error) {
	all := source.Topology{}
	var failure error
	for _, c := range slices.Backward(source.GetTopology.Providers(engine.Components())) {
		part, err := source.GetTopology.Do(ctx, c, source.None{})
		if !errors.Is(err, source.ErrNotRunning) {
			failure = errors.Join(failure, err)
		}
		maps.Copy(all, part)
	}
	if len(all) == 0 {
		return nil, cmp.Or(failure, ErrNone)
	}
	return all, nil
}

// Port is the condition of a GPU-to-GPU port.
type Port uint8

// The conditions of a port.
const (
	Down Port = iota
	Up
	Disabled
)

// Ports returns the ports of whole GPUs, by port number. A GPU that has none is
// left out, and one whose ports cannot be read now has an empty list.
func Ports(ctx context.Context, engine *telemetry.Engine, gpus []device.Slot) (map[device.Key][]Port, error) {
	if len(gpus) == 0 {
		return nil, nil
	}
	keys := make([]device.Key, len(gpus))
	for i, gpu := range gpus {
		keys[i] = gpu.Key
	}
	ctx, cancel := context.WithTimeout(ctx, portTimeout)
	defer cancel()
	readings, err := engine.Get(ctx, keys, field.LinkUp)
	values := map[device.Key][]source.Value{}
	for _, r := range readings {
		values[r.Device.Key] = append(values[r.Device.Key], r.Value)
	}
	all := map[device.Key][]Port{}
	for _, gpu := range gpus {
		if ports, has := portsOf(gpu.Traits.LinkPorts, values[gpu.Key]); has {
			all[gpu.Key] = ports
		}
	}
	return all, err
}

// portsOf takes the number of ports, or 0 if the driver does not give it.
func portsOf(count int, values []source.Value) (ports []Port, has bool) {
	if count > 0 {
		values = values[:min(len(values), count)]
	}
	for _, v := range values {
		switch {
		case v == source.Int(0):
			ports = append(ports, Down)
		case v.Present():
			ports = append(ports, Up)
		case v.Reason() == source.Unsupported:
			ports = append(ports, Disabled)
		default:
			// A list has no way to leave one port out.
			return nil, true
		}
	}
	for count == 0 && len(ports) > 0 && ports[len(ports)-1] == Disabled {
		ports = ports[:len(ports)-1]
	}
	return ports, slices.ContainsFunc(values, source.Value.Present)
}
