package sim

import (
	"context"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// One GPU of the training job develops a fault: it overheats and slows down, its
// memory throws errors, and at last one of them cannot be corrected.
const (
	faultyGPU  = 3
	faultStart = 15.0 // seconds after the boot
	failure    = 45.0
)

// faultAge returns the seconds since the GPU developed it, or 0.
func (g gpu) faultAge() float64 {
	if g.index != faultyGPU {
		return 0
	}
	return max(0, g.uptime-faultStart)
}

// overheating rises from 0 to 1 in the first seconds of the fault.
func (g gpu) overheating() float64 { return min(1, g.faultAge()/10) }

func addFault(formulas map[field.ID]formula) {
	shift := func(id field.ID, by float64) {
		healthy := formulas[id]
		formulas[id] = whole(func(g gpu) float64 { return float64(healthy(g).Int()) + by*g.overheating() })
	}
	shift(field.Temperature, 19_000)
	shift(field.JunctionTemperature, 19_000)
	shift(field.MemoryTemperature, 14_000)
	shift(field.GPUClock, -520e6)
	formulas[field.ThermalResidency] = whole(func(g gpu) float64 { return 400 * g.faultAge() })
	formulas[field.ECCCorrectable] = whole(func(g gpu) float64 { return 6 * g.faultAge() })
	formulas[field.ECCUncorrectable] = whole(func(g gpu) float64 {
		if g.faultAge() >= failure-faultStart {
			return 1
		}
		return 0
	})
}

// SendEventsTo sets where the faulty GPU's event goes.
func (s *Source) SendEventsTo(send func(source.Event)) { s.send = send }

// Run reports the failure when it comes.
func (s *Source) Run(ctx context.Context, _ func()) {
	wait := time.Until(s.boot.Add(failure * time.Second))
	if wait < 0 || len(s.description.Devices) == 0 {
		return
	}
	select {
	case <-time.After(wait):
		s.send(source.Event{Device: identity(faultyGPU).Key, Kind: source.RASPoison, Message: "simulated: an uncorrectable error in HBM poisoned a page"})
	case <-ctx.Done():
	}
}
