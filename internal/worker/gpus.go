package worker

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// gpuTracker follows one vendor's GPUs, to tell when opening them would disturb
// them: while one sleeps, or while they are being repartitioned.
type gpuTracker struct {
	vendor    device.Vendor
	known     bool // the first list has come
	devices   []device.Device
	changedAt time.Time // zero until they first change
}

// update takes a list of all devices, and returns the vendor's GPUs that changed.
func (g *gpuTracker) update(all []device.Device) (changed []device.Address) {
	devices := slices.DeleteFunc(slices.Clone(all), func(d device.Device) bool { return g.vendor == "" || d.Vendor != g.vendor })
	if g.known {
		before, after := byAddress(g.devices), byAddress(devices)
		for _, d := range slices.Concat(g.devices, devices) {
			if !d.IsPartition() && !sameTopology(before[d.PCI], after[d.PCI]) {
				changed = append(changed, d.PCI)
				g.changedAt = time.Now()
			}
		}
	}
	g.known = true
	g.devices = devices
	return changed
}

func byAddress(devices []device.Device) map[device.Address][]device.Device {
	groups := map[device.Address][]device.Device{}
	for _, d := range devices {
		groups[d.PCI] = append(groups[d.PCI], d)
	}
	return groups
}

// sameTopology reports whether a GPU runtime that enumerated a is still right about b.
func sameTopology(a, b []device.Device) bool {
	return slices.EqualFunc(a, b, func(x, y device.Device) bool {
		return x.Key == y.Key && x.Architecture == y.Architecture &&
			x.KFDNode == y.KFDNode && x.KFDGPUID == y.KFDGPUID &&
			x.ComputePartition == y.ComputePartition && x.MemoryPartition == y.MemoryPartition
	})
}

func (g *gpuTracker) anyAsleep() bool {
	return slices.ContainsFunc(g.devices, func(d device.Device) bool { return d.Suspended })
}

// untilStable returns how much longer the GPUs must stay as they are.
func (g *gpuTracker) untilStable(stable time.Duration) time.Duration {
	if g.changedAt.IsZero() {
		return 0
	}
	return max(0, stable-time.Since(g.changedAt))
}

// whyDeferred explains why a start is put off, or returns "".
func (g *gpuTracker) whyDeferred(stable time.Duration) string {
	const hint = "; `rdcd discover` starts it now"
	switch {
	case g.anyAsleep():
		return "waits, since starting it would wake a suspended GPU" + hint
	case g.untilStable(stable) > 0:
		return fmt.Sprintf("waits until the GPUs have not changed for %g s", stable.Seconds()) + hint
	default:
		return ""
	}
}
