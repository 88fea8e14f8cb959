package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// outcome is what a check found. With evidence it is a fault.
type outcome struct {
	// known is set if the GPU has what the check needs.
	known    bool
	evidence string
	// level rises when the fault gets worse, which ends an acknowledgement.
	level float64
}

// when returns a fault with the formatted evidence if a condition holds and is known.
func when(holds, known bool, level float64, format string, args ...any) outcome {
	if !holds || !known {
		return outcome{known: known}
	}
	return outcome{known: true, level: level, evidence: fmt.Sprintf(format, args...)}
}

func (r *rule) apply(e *evidence) outcome {
	if r.check != nil {
		return r.check(e)
	}
	seen := e.events[r.name]
	if seen == nil {
		return outcome{}
	}
	span := r.span(e.limits)
	n, last := seen.within(e.now, span)
	if r.tolerated != nil {
		return when(n > r.tolerated(e.limits), n > 0, 0, "%.0f in the last %v; the latest: %s", n, short(span), seen.message)
	}
	return when(true, n > 0, float64(last.UnixMilli()), "%.0f in the last %v; the latest: %s", n, short(span), seen.message)
}

var trailingZeros = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// short is a duration that prints 1m0s as 1m, and 1h0m0s as 1h.
type short time.Duration

func (d short) String() string { return trailingZeros.Replace(time.Duration(d).String()) }

func lost(e *evidence) outcome {
	return when(e.Lost, !e.lossUnconfirmed, 0, "it has fallen off the bus, or lost its driver")
}

func notAnswering(e *evidence) outcome {
	timeout := e.limits.Silence
	if slices.ContainsFunc(livenessFields, func(id field.ID) bool { return !e.value(id).Present() && e.value(id).Reason() == source.Busy }) {
		timeout = e.limits.Reset
	}
	if e.answers() || e.Lost {
		return outcome{known: true}
	}
	// Until it is known either way, an earlier failure stands.
	silent := e.answered && e.isSilent() && e.now.Sub(e.silentSince) >= timeout
	return when(silent, silent, 0, "no sensor has answered for over %v (%s)", short(timeout), e.whyUnknown())
}

// uncorrectable leaves the errors of the links to their own rule.
func uncorrectable(e *evidence) outcome {
	all, known := e.number(field.ECCUncorrectable)
	onLinks, _ := e.number(linkECC)
	return when(all > onLinks, known, all-onLinks, "uncorrectable errors since the driver started: %.0f", all-onLinks)
}

func linkErrors(e *evidence) outcome {
	n, known := e.number(linkECC)
	return when(n > 0, known, n, "uncorrectable XGMI errors since the driver started: %.0f", n)
}

func anyOf(what string, ids ...field.ID) func(*evidence) outcome {
	return func(e *evidence) outcome {
		var sum float64
		for _, id := range ids {
			n, _ := e.number(id)
			sum += n
		}
		return when(sum > 0, e.has(ids...), sum, "%s: %.0f", what, sum)
	}
}

func risen(what string, limit func(Thresholds) float64, id field.ID) func(*evidence) outcome {
	return func(e *evidence) outcome {
		n, known := e.rise(id)
		return when(n > limit(e.limits), known, 0, "%.0f %s in the last %v", n, what, short(e.spanOf(id)))
	}
}

func pagesExhausted(e *evidence) outcome {
	n, known := e.number(field.RetiredPages)
	limit, limited := e.number(field.RetiredPageLimit)
	return when(limited && n >= limit, known, n, "%.0f pages are retired, and the driver gives the GPU up at %.0f", n, limit)
}

func manyPages(e *evidence) outcome {
	n, known := e.number(field.RetiredPages)
	return when(n > e.limits.RetiredPages, known, n, "%.0f pages are retired", n)
}

// narrow counts only under load, since an idle GPU drops lanes to save power.
func narrow(e *evidence) outcome {
	const busy, settled = 50, 5 * time.Second
	width, known := e.number(field.PCIeWidth)
	widest, _ := e.number(field.PCIeMaxWidth)
	load, _ := e.number(field.Utilization)
	holds := e.heldFor("narrow", known && width < widest && load >= busy, settled)
	// On an idle GPU the outcome is unknown, so that an acknowledgement does not expire.
	return when(holds, known && (holds || width >= widest), widest-width, "the link has %.0f of %.0f lanes under load", width, widest)
}

// linksDown counts a link that has never been up only if the driver tells unused
// ports from broken ones. An NVLink with no bridge or switch reads as down too.
func linksDown(e *evidence) outcome {
	var down []string
	for link, id := range field.LinkUp {
		if up, known := e.number(id); up > 0 {
			e.linksSeenUp[id] = true
		} else if known && (e.Traits.LinkPorts > 0 || e.linksSeenUp[id]) {
			down = append(down, fmt.Sprint(link))
		}
	}
	return when(len(down) > 0, e.has(field.LinkUp...), float64(len(down)), "links that are down: %s", strings.Join(down, ", "))
}

func thermalThrottling(e *evidence) outcome {
	if ticks, known := e.rise(field.ThermalResidency, field.HBMResidency, field.RegulatorResidency); known {
		return when(ticks > 0, true, 0, "slowed down by heat for %.0f firmware ticks in the last %v", ticks, short(e.limits.Window))
	}
	now, known := e.number(field.ThrottledThermal)
	return when(e.heldRecently("hot", now > 0), known, 0, "slowed down by heat in the last %v", short(e.limits.Window))
}

func overheating(e *evidence) (o outcome) {
	for _, sensor := range field.LimitedTemperatures {
		value, _ := e.number(sensor.Value)
		critical, known := e.number(sensor.Critical)
		o = when(known && value >= critical, o.known || e.has(sensor.Value), 0, "the %s is at %.0f °C, and %.0f °C is critical", sensor.Name, value/1000, critical/1000)
		if o.evidence != "" {
			break
		}
	}
	return o
}

// powerBrake is a slowdown that the board or the chassis forces on the GPU.
func powerBrake(e *evidence) outcome {
	ticks, known := e.rise(field.ProchotResidency)
	if e.Traits.OtherThrottleIsBrake {
		ticks, known = e.number(field.ThrottledOther)
		return when(e.heldRecently("braked", ticks > 0), known, 0, "slowed down by the hardware in the last %v", short(e.limits.Window))
	}
	return when(ticks > 0, known, 0, "slowed down by an outside signal for %.0f firmware ticks in the last %v", ticks, short(e.limits.Window))
}
