package health

import (
	"math"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

const lostEvidence = "it has fallen off the bus, or lost its driver"

func lost(e *evidence) outcome {
	if e.Lost && !e.lossUnconfirmed {
		return faulty(0, lostEvidence)
	}
	return outcome{known: !e.lossUnconfirmed}
}

func notAnswering(e *evidence) outcome {
	if e.Hung && !e.Lost {
		return faulty(0, "calls about it hang the vendor's library, which answers for the other GPUs")
	}
	if e.answers() || e.Lost {
		return outcome{known: true}
	}
	timeout := e.thresholds.Silence
	if slices.ContainsFunc(livenessFields, func(id field.ID) bool { return e.isAbsent(id, source.Busy) }) {
		timeout = e.thresholds.Reset
	}
	if e.answered && e.isSilent() && e.now.Sub(e.silentSince) >= timeout {
		return faulty(0, "no sensor has answered for over %v (%s)", shortDuration(timeout), e.whyUnknown())
	}
	return outcome{} // until it is known either way, an earlier failure stands
}

// diagFailed gets worse with each run that fails, which ends an acknowledgement.
func diagFailed(e *evidence) outcome {
	if f := e.testFailure; f != nil {
		return faulty(float64(f.Time.UnixMilli()), "%s", f.Evidence)
	}
	return outcome{known: true}
}

// askedRemedy returns what the driver says the GPU needs.
func (e *evidence) askedRemedy() (remedy source.Remedy, known bool) {
	action, known := e.number(field.RecoveryAction)
	switch action {
	case field.RecoveryReset, field.RecoveryDrainAndReset:
		return source.RemedyReset, known
	case field.RecoveryReboot:
		return source.RemedyReboot, known
	default:
		return source.RemedyNone, known
	}
}

func recoveryRequired(e *evidence) outcome {
	switch remedy, known := e.askedRemedy(); remedy {
	case source.RemedyReset:
		return faulty(1, "the driver asks for a reset of the GPU")
	case source.RemedyReboot:
		o := faulty(2, "the driver asks for a reboot of the node")
		o.action = drainAndReboot
		return o
	default:
		return outcome{known: known}
	}
}

func recoveryAdvised(e *evidence) outcome {
	action, _ := e.number(field.RecoveryAction)
	switch remedy, known := e.askedRemedy(); {
	case action == field.RecoveryNone || remedy != source.RemedyNone:
		return outcome{known: known}
	case action == field.RecoveryDrainPeers:
		return faulty(0, "the driver asks that traffic between GPUs be stopped")
	default:
		return faulty(0, "the driver asks for recovery action %.0f, which rdcd does not know", action)
	}
}

// uncorrectable leaves the errors of the links to their own rule.
func uncorrectable(e *evidence) outcome {
	all, known := e.number(field.ECCUncorrectable)
	onLinks, _ := e.number(linkECC)
	if known && all > onLinks {
		return faulty(all-onLinks, "uncorrectable errors since the driver started: %.0f", all-onLinks)
	}
	return outcome{known: known}
}

func anyOf(what string, ids ...field.ID) func(*evidence) outcome {
	return func(e *evidence) outcome {
		var sum float64
		for _, id := range ids {
			n, _ := e.number(id)
			sum += n
		}
		if sum > 0 {
			return faulty(sum, "%s: %.0f", what, sum)
		}
		return outcome{known: e.has(ids...)}
	}
}

func flagged(what string, id field.ID) func(*evidence) outcome {
	return func(e *evidence) outcome {
		flag, known := e.number(id)
		if flag > 0 {
			return faulty(0, "%s", what)
		}
		return outcome{known: known}
	}
}

func risen(what string, limit func(Thresholds) float64, id field.ID) func(*evidence) outcome {
	return func(e *evidence) outcome {
		n, known := e.rise(id)
		if n > limit(e.thresholds) {
			return faulty(0, "%.0f %s in %v", n, what, theLast(e.spanOf(id)))
		}
		return outcome{known: known}
	}
}

func pagesExhausted(e *evidence) outcome {
	n, known := e.number(field.RetiredPages)
	limit, _ := e.number(field.RetiredPageLimit)
	if limit > 0 && n >= limit {
		return faulty(n, "%.0f pages are retired, and the driver's limit is %.0f", n, limit)
	}
	return outcome{known: known}
}

// manyPages warns where the driver does, unless the operator has set a count.
func manyPages(e *evidence) outcome {
	const nearLimit = 0.9
	n, known := e.number(field.RetiredPages)
	limit, _ := e.number(field.RetiredPageLimit)
	switch {
	case limit > 0 && n >= nearLimit*limit:
		return faulty(n, "%.0f pages are retired, and the driver's limit is %.0f", n, limit)
	case (limit == 0 || e.thresholds.retiredPagesGiven) && n > e.thresholds.RetiredPages:
		return faulty(n, "%.0f pages are retired", n)
	default:
		return outcome{known: known}
	}
}

// pagesRising needs two separate rises, since one fault can retire many pages at once.
// If the operator has set a count, one rise above it is enough.
func pagesRising(e *evidence) outcome {
	n, known := e.rise(field.RetiredPages)
	if n <= e.thresholds.NewPages {
		return outcome{known: known}
	}
	if !e.thresholds.newPagesGiven && e.rises[field.RetiredPages].steps(e.now, e.thresholds.Hold) < 2 {
		return outcome{known: true}
	}
	return faulty(0, "%.0f pages retired in %v", n, theLast(e.thresholds.Hold))
}

// narrow counts only under load, since an idle GPU drops lanes to save power.
func narrow(e *evidence) outcome {
	const busy, settled = 50, 5 * time.Second
	width, known := e.number(field.PCIeWidth)
	widest, _ := e.number(field.PCIeMaxWidth)
	load, _ := e.number(field.Utilization)
	if e.heldFor("narrow", known && width < widest && load >= busy, settled) {
		return faulty(widest-width, "the link has %.0f of %.0f lanes under load", width, widest)
	}
	// On an idle GPU the outcome is unknown, so that an acknowledgement does not expire.
	return outcome{known: known && width >= widest}
}

func overheating(e *evidence) (o outcome) {
	for _, sensor := range field.LimitedTemperatures {
		value, _ := e.number(sensor.Value)
		critical, _ := e.number(sensor.Critical)
		if critical > 0 && value >= critical {
			return faulty(0, "the %s is at %.0f °C, and %.0f °C is critical", sensor.Name, value/1000, critical/1000)
		}
		o.known = o.known || e.has(sensor.Value)
	}
	return o
}

var (
	thermalThrottling = throttled("throttled by heat", field.ThrottledThermal, field.ThermalResidency, field.HBMResidency, field.RegulatorResidency)
	powerBrake        = throttled("throttled by the board or the chassis", field.ThrottledBrake, field.ProchotResidency)
)

func powerCapped(e *evidence) outcome {
	ticks, known := e.rise(field.PowerResidency)
	return e.throttledFor("held at its power cap", ticks > 0, known, ticks*e.tickSeconds)
}

// throttled goes by the firmware's counts of ticks if there are any, or else by samples of a flag.
func throttled(what string, flag field.ID, residencies ...field.ID) func(*evidence) outcome {
	return func(e *evidence) outcome {
		var ticks float64
		for _, id := range residencies {
			n, _ := e.rise(id)
			ticks = max(ticks, n) // the reasons overlap
		}
		if ticks > 0 || e.has(residencies...) {
			return e.throttledFor(what, ticks > 0, true, ticks*e.tickSeconds)
		}
		seconds, _ := e.rise(flag)
		return e.throttledFor(what, seconds > 0, e.has(flag), seconds)
	}
}

// throttledFor words the outcome. seconds is 0 if the time is not known.
func (e *evidence) throttledFor(what string, holds, known bool, seconds float64) outcome {
	window := e.thresholds.Window
	switch {
	case !holds:
		return outcome{known: known}
	case seconds == 0:
		return faulty(0, "%s at times in %v", what, theLast(window))
	case seconds < 1:
		return faulty(0, "%s for under a second of %v", what, theLast(window))
	default:
		return faulty(0, "%s for %.0f s of %v", what, math.Min(seconds, window.Seconds()), theLast(window))
	}
}
