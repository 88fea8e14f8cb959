package source

import (
	"errors"

	"github.com/rdcd/rdcd/internal/device"
)

// The calls that limit the power of whole GPUs. They may block in the driver.
const (
	// IsAsleep reports whether a GPU sleeps, or is being left to fall asleep.
	IsAsleep Call[device.Address, bool] = "is_asleep"
	// GetPowerCap wakes a sleeping GPU or fails with ErrBusy, as the driver chooses.
	GetPowerCap Call[device.Address, PowerCap] = "get_power_cap"
	// SetPowerCap wakes a sleeping GPU.
	SetPowerCap Call[NewPowerCap, None] = "set_power_cap"
)

// Errors of those calls, beside errors.ErrUnsupported and fs.ErrPermission.
var (
	ErrOutOfRange = errors.New("outside the GPU's range")
	ErrBusy       = errors.New("the GPU is suspended or resetting")
)

// PowerCap is a GPU's power limit, with the values that it may take, in µW.
type PowerCap struct {
	Current, Default, Min, Max int64
}

// NewPowerCap is the request of SetPowerCap.
type NewPowerCap struct {
	GPU        device.Address
	Microwatts int64
}
