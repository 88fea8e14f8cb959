package field

// Unit is the unit in which a field is sampled and served over gRPC: the RDC
// one, for a RDC field.
type Unit struct {
	Symbol string
	// One of this unit is mul/div base units. Dividing by 1e6 rounds
	// correctly where multiplying by 1e-6 does not.
	mul, div float64
}

// Base converts a value to the base unit that Prometheus expects.
func (u Unit) Base(v float64) float64 {
	if u.div == 0 {
		return v
	}
	return v * u.mul / u.div
}

var (
	unitless         = Unit{}
	bytes            = Unit{Symbol: "B"}
	bytesPerSecond   = Unit{Symbol: "B/s"}
	kibibytes        = Unit{"KB", 1024, 1}
	kibibytesPerSec  = Unit{"KiB/s", 1024, 1}
	gigabytesPerSec  = Unit{"GB/s", 1e9, 1}
	gigabitsPerSec   = Unit{"Gb/s", 1e9, 8}
	megatransfers    = Unit{"MT/s", 1e6, 1}
	packetsPerSecond = Unit{Symbol: "packets/s"}
	opsPerSecond     = Unit{Symbol: "op/s"}
	hertz            = Unit{Symbol: "Hz"}
	millidegrees     = Unit{"m°C", 1, 1e3}
	microwatts       = Unit{"µW", 1, 1e6}
	microjoules      = Unit{"µJ", 1, 1e6}
	millivolts       = Unit{"mV", 1, 1e3}
	percent          = Unit{"%", 1, 100}
	ratio            = Unit{Symbol: "ratio"}
	rpm              = Unit{Symbol: "rpm"}
	lanes            = Unit{Symbol: "lanes"}
	pages            = Unit{Symbol: "pages"}
	ticks            = Unit{Symbol: "ticks"}
	nanoseconds      = Unit{"ns", 1, 1e9}
	cycles           = Unit{Symbol: "cycles"}
	waves            = Unit{Symbol: "waves"}
)
