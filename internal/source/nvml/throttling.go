package nvml

// The bits of the clock event reasons.
const (
	powerCap         = 0x4
	hardwareSlowdown = 0x8
	softwareThermal  = 0x20
	hardwareThermal  = 0x40
	powerBrake       = 0x80
)

// hotMargin is how near to its slowdown threshold, in °C, a GPU is when heat slows it.
// It leaves room for the cooling that the slowdown itself brings.
const hotMargin = 8

func (s *Source) clockEventReasons(dev *nvmlDevice) (uint64, status) {
	return dev.cache.reasons.once(s.api.Reasons != nil, func(bits *uint64) status { return s.api.Reasons(dev.handle, bits) })
}

func throttled(matches func(bits uint64) bool) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		bits, st := s.clockEventReasons(dev)
		return oneIf(matches(bits)), st
	}
}

// throttledByHeat checks the software reason against the temperature, because some
// H100s raise it for moments while they are cool and keep their clocks.
func throttledByHeat(s *Source, dev *nvmlDevice) (int64, status) {
	bits, st := s.clockEventReasons(dev)
	switch {
	case st != success:
		return 0, st
	case bits&hardwareThermal != 0:
		return 1, success
	case bits&softwareThermal != 0:
		return oneIf(!s.knownToBeCool(dev)), success
	default:
		return 0, success
	}
}

func (s *Source) knownToBeCool(dev *nvmlDevice) bool {
	if s.api.Margin == nil {
		return false
	}
	margin := marginTemperature{Version: marginVersion}
	st := s.api.Margin(dev.handle, &margin)
	return st == success && margin.Degrees > hotMargin
}
