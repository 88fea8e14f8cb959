package job

import (
	"cmp"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

const (
	// A GPU spins if it is this busy, with no memory traffic, at no more than this part
	// of its power cap. An H100 spins at 18 % of it, and copies memory at 56 %.
	spinningUtilization = 0.9
	spinningPower       = 0.3
	// loweredCap is the part of the default power cap below which a cap counts as lowered.
	loweredCap = 0.98
)

// Activity is what the findings are judged on: how a device's time was spent. All times are in seconds.
type Activity struct {
	// IdleAtStart came before its first work, and IdleAtEnd since its last.
	IdleAtStart float64 `json:"idle_at_start,omitempty"`
	IdleAtEnd   float64 `json:"idle_at_end,omitempty"`
	// Working is the time in samples that were not idle, and Busy that time weighted by utilisation.
	Working float64 `json:"working,omitempty"`
	Busy    float64 `json:"busy,omitempty"`
	// Waiting is the idle time between work.
	Waiting     float64 `json:"waiting,omitempty"`
	LongestWait float64 `json:"longest_wait,omitempty"`
	// Spinning is the time that it has spun since its last real work.
	Spinning    float64 `json:"spinning,omitempty"`
	LongestSpin float64 `json:"longest_spin,omitempty"`
	SpinWatts   float64 `json:"spin_watts,omitempty"`
	// WorkingClock has the clock, in hertz, while it worked.
	WorkingClock Stat `json:"working_clock,omitzero"`
	// These are the parts of Working in which it was slowed, by cause.
	Hot    float64 `json:"hot,omitempty"`
	Braked float64 `json:"braked,omitempty"`
	Capped float64 `json:"capped,omitempty"`
	// Lost is set if the GPU left the node.
	Lost bool `json:"lost,omitempty"`
}

func (a *Activity) add(s *sampler, key device.Key, seconds float64) {
	busy, known := s.get(key, field.Utilization)
	switch {
	case !known:
		return
	case busy.number < idleBelow && a.Working == 0:
		a.IdleAtStart += seconds
		return
	case busy.number < idleBelow:
		a.IdleAtEnd += seconds
		return
	}
	a.Waiting += a.IdleAtEnd
	a.LongestWait = max(a.LongestWait, a.IdleAtEnd)
	a.IdleAtEnd = 0
	a.Working += seconds
	a.Busy += busy.number * seconds
	if clock, _ := s.get(key, field.GPUClock); clock.fresh {
		a.WorkingClock.add(clock.number)
	}
	a.addSpin(s, key, busy.number, seconds)
	a.addSlowdowns(s, key, seconds)
}

func (a *Activity) addSpin(s *sampler, key device.Key, busy, seconds float64) {
	traffic, hasTraffic := s.get(key, field.MemoryActivity)
	power, hasPower := s.get(key, field.Power)
	fullPower := cmp.Or(s.highest(key, field.PowerCapDefault), s.highest(key, field.PowerCap))
	switch {
	case !hasTraffic || !hasPower:
	case traffic.number > 0 || power.number > spinningPower*fullPower:
		a.Spinning = 0
	case busy >= spinningUtilization:
		a.Spinning += seconds
		a.LongestSpin = max(a.LongestSpin, a.Spinning)
		a.SpinWatts = power.number
	}
}

func (a *Activity) addSlowdowns(s *sampler, key device.Key, seconds float64) {
	a.Hot += seconds * s.throttledShare(key, field.ThrottledThermal, field.ThermalShare, field.RegulatorShare, field.HBMShare)
	a.Braked += seconds * s.throttledShare(key, field.ThrottledBrake, field.ProchotShare)
	if limit := s.highest(key, field.PowerCap); limit > 0 && limit < loweredCap*s.highest(key, field.PowerCapDefault) {
		a.Capped += seconds * s.throttledShare(key, field.ThrottledPower, field.PowerShare)
	}
}

// throttledShare gives the highest of the shares of time where a GPU has them, and else its flag.
func (s *sampler) throttledShare(key device.Key, flag field.ID, shares ...field.ID) float64 {
	if _, known := s.get(key, shares[0]); known {
		return s.highest(key, shares...)
	}
	return s.highest(key, flag)
}

// highest returns the highest of some fields, or 0 if none is known.
func (s *sampler) highest(key device.Key, ids ...field.ID) (highest float64) {
	for _, id := range ids {
		v, _ := s.get(key, id)
		highest = max(highest, v.number)
	}
	return highest
}

// meanUtilization returns the mean from its first work to its last, and how long that was.
// One long pause, as between two phases of a job, is left out.
func (a *Activity) meanUtilization() (utilization, seconds float64) {
	seconds = a.Working + a.Waiting
	if a.LongestWait >= minEvidence {
		seconds -= a.LongestWait
	}
	if seconds == 0 {
		return 0, 0
	}
	return a.Busy / seconds, seconds
}
