package worker

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// fleet follows one vendor's GPUs, to tell when opening them would disturb.
type fleet struct {
	vendor    device.Vendor
	known     bool // the first list has come
	devices   []device.Device
	changedAt time.Time // zero until they first change
}

// follow takes a list of all devices, and returns the GPUs that it changes.
func (f *fleet) follow(all []device.Device) (moved []device.Address) {
	devices := slices.DeleteFunc(slices.Clone(all), func(d device.Device) bool { return f.vendor == "" || d.Vendor != f.vendor })
	if f.known {
		before, after := byAddress(f.devices), byAddress(devices)
		for _, d := range slices.Concat(f.devices, devices) {
			if !d.IsPartition() && !sameTopology(before[d.PCI], after[d.PCI]) {
				moved, f.changedAt = append(moved, d.PCI), time.Now()
			}
		}
	}
	f.known, f.devices = true, devices
	return moved
}

func byAddress(devices []device.Device) map[device.Address][]device.Device {
	groups := map[device.Address][]device.Device{}
	for _, d := range devices {
		groups[d.PCI] = append(groups[d.PCI], d)
	}
	return groups
}

func (f *fleet) asleep() bool {
	return slices.ContainsFunc(f.devices, func(d device.Device) bool { return d.Suspended })
}

// untilStill returns how much longer the GPUs must stay as they are.
func (f *fleet) untilStill(still time.Duration) time.Duration {
	if f.changedAt.IsZero() {
		return 0
	}
	return max(0, still-time.Since(f.changedAt))
}

// whyDeferred explains a start that is put off, or gives nothing.
func (f *fleet) whyDeferred(still time.Duration) string {
	const now = "; `rdcd discover` starts it now"
	switch {
	case f.asleep():
		return "waits, since starting it would wake a suspended GPU" + now
	case f.untilStill(still) > 0:
		return fmt.Sprintf("waits until the GPUs have not changed for %g s", still.Seconds()) + now
	default:
		return ""
	}
}
