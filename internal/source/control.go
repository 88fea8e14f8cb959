package source

import (
	"errors"

	"github.com/rdcd/rdcd/internal/device"
)

// PowerCap is a GPU's power limit, with the values that it may take, in µW.
type PowerCap struct {
	Current, Default, Min, Max int64
}

// Errors of a PowerCapper, beside errors.ErrUnsupported and fs.ErrPermission.
var (
	ErrOutOfRange = errors.New("outside the GPU's range")
	ErrBusy       = errors.New("the GPU is suspended or resetting")
)

// PowerCapper is a source that can limit the power of whole GPUs. Its calls may
// come beside those of the lanes, and may block in the driver.
type PowerCapper interface {
	// Asleep reports whether the GPU sleeps, or is being left to fall asleep.
	Asleep(gpu device.Address) bool
	// PowerCap wakes a sleeping GPU or fails with ErrBusy, as the driver chooses.
	PowerCap(gpu device.Address) (PowerCap, error)
	// SetPowerCap wakes a sleeping GPU.
	SetPowerCap(gpu device.Address, microwatts int64) error
}
