package nvml

import "github.com/rdcd/rdcd/internal/field"

// The driver's own verdicts on a GPU and its switch fabric.

// fabricMaskShifts has where each two-bit answer of the health mask starts.
var fabricMaskShifts = map[string]uint32{"degraded_bandwidth": 0, "route_recovery": 2, "route_unhealthy": 4, "access_timeout_recovery": 6}

// The values of a two-bit answer, of the four bits on the configuration, and of the summary.
const (
	answerUnsupported    = 0
	answerYes            = 1
	configurationShift   = 8
	configurationCorrect = 1
	summaryUnhealthy     = 2
	summaryLimited       = 3
)

func verdictReaders() map[field.ID]reader {
	all := map[field.ID]reader{
		field.RecoveryAction:        scaled(1, byID(recoveryAction, 0)),
		field.SRAMThresholdExceeded: scaled(1, sramThresholdExceeded),
		field.FabricState:           scaled(1, ofFabric(func(f fabricInfo) (int64, bool) { return int64(f.State), true })),
		field.FabricStatus: scaled(1, ofFabric(func(f fabricInfo) (int64, bool) {
			// A GH200 with no switch says "completed" and "not supported".
			return int64(f.Status), f.State == field.FabricCompleted && f.Status != notSupported
		})),
	}
	for row, name := range field.FabricFaults {
		all[field.FabricFault[row]] = scaled(1, ofFabric(func(f fabricInfo) (int64, bool) {
			faulty, supported := f.fault(name)
			return oneIf(faulty), supported && f.State == field.FabricCompleted
		}))
	}
	return all
}

// fault decodes one of field.FabricFaults.
func (f fabricInfo) fault(name string) (faulty, supported bool) {
	switch name {
	case "unhealthy":
		return f.Summary == summaryUnhealthy, f.Summary != answerUnsupported
	case "limited_capacity":
		return f.Summary == summaryLimited, f.Summary != answerUnsupported
	case "misconfigured":
		configuration := f.HealthMask >> configurationShift & 0xf
		return configuration > configurationCorrect, configuration != answerUnsupported
	default:
		answer := f.HealthMask >> fabricMaskShifts[name] & 0x3
		return answer == answerYes, answer != answerUnsupported
	}
}

func ofFabric(pick func(fabricInfo) (n int64, valid bool)) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		info, st := dev.cache.fabric.once(true, func(info *fabricInfo) status { return s.readFabric(dev.handle, info) })
		if st != success {
			return 0, st
		}
		n, valid := pick(info)
		if !valid || info.State == answerUnsupported {
			return 0, sentinel
		}
		return n, success
	}
}

// readFabric asks for the newest version of the struct that the driver knows.
func (s *Source) readFabric(h handle, info *fabricInfo) status {
	if s.api.Fabric != nil {
		*info = fabricInfo{Version: fabricVersion3}
		if st := s.api.Fabric(h, info); st != structVersionMismatch {
			return st
		}
		*info = fabricInfo{Version: fabricVersion2}
		return s.api.Fabric(h, info)
	}
	if s.api.FabricV1 == nil {
		return noFunction
	}
	var old fabricInfoV1
	st := s.api.FabricV1(h, &old)
	*info = fabricInfo{Status: old.Status, State: old.State}
	return st
}

func sramThresholdExceeded(s *Source, dev *nvmlDevice) (int64, status) {
	if s.api.SRAM == nil {
		return 0, noFunction
	}
	sram := sramStatus{Version: sramVersion}
	st := s.api.SRAM(dev.handle, &sram)
	return oneIf(sram.ThresholdExceeded != 0), st
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
