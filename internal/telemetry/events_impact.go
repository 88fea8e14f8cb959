package telemetry

import (
	"cmp"

	"github.com/rdcd/rdcd/internal/source"
)

// kindMeanings has the impact and remedy of the kinds that always mean the same.
var kindMeanings = map[source.EventKind]struct {
	impact source.Impact
	remedy source.Remedy
}{
	source.Reset:           {source.ImpactDisturbed, source.RemedyNone},
	source.ResetFailed:     {source.ImpactFatal, source.RemedyPowerCycle},
	source.RingTimeout:     {source.ImpactProgram, source.RemedyNone},
	source.PageFault:       {source.ImpactProgram, source.RemedyNone},
	source.RASFatal:        {source.ImpactFatal, source.RemedyReset},
	source.RASPoison:       {source.ImpactPoison, source.RemedyNone},
	source.AERCorrectable:  {source.ImpactNone, source.RemedyNone},
	source.AERNonFatal:     {source.ImpactDisturbed, source.RemedyNone},
	source.AERFatal:        {source.ImpactFatal, source.RemedyReset},
	source.ThermalThrottle: {source.ImpactThermal, source.RemedyNone},
	source.Recovery:        {source.ImpactNone, source.RemedyNone},
}

// withImpact fills in the impact and remedy that an event's source left out.
func withImpact(event source.Event) source.Event {
	meaning := kindMeanings[event.Kind]
	event.Impact = cmp.Or(event.Impact, meaning.impact, source.ImpactUnknown)
	event.Remedy = cmp.Or(event.Remedy, meaning.remedy, source.RemedyNone)
	return event
}
