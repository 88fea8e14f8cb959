package nvml

import (
	"maps"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// reader reads one field of one device.
type reader func(*Source, *nvmlDevice) source.Value

const (
	thousand = 1000
	million  = 1000_000
)

// The arguments that choose a clock, threshold or counter.
const (
	graphicsClock     = 0
	memoryClock       = 2
	videoClock        = 3
	shutdownThreshold = 0
	slowdownThreshold = 1
	sent              = 0
	received          = 1
	corrected         = 0
	uncorrected       = 1
)

// NVML_FI_DEV_*: the ids of nvmlDeviceGetFieldValues.
const (
	retiredSingleBit   = 29
	retiredDoubleBit   = 30
	powerViolation     = 74
	thermalViolation   = 75
	memoryTemperature  = 82
	replayRollovers    = 95
	linkSent           = 138
	linkReceived       = 139
	linkReplays        = 161
	linkRecoveries     = 162
	linkCRC            = 163
	pcieRecoveries     = 169
	naksReceived       = 174
	naksSent           = 177
	instantPower       = 186
	linkRecoveryEvents = 215 // from Blackwell on, in place of linkRecoveries
	recoveryAction     = 230
)

func readers() map[field.ID]reader {
	all := map[field.ID]reader{
		field.Name:             identity(func(dev *nvmlDevice) string { return dev.Name }),
		field.UUID:             identity(func(dev *nvmlDevice) string { return dev.UUID }),
		field.SerialNumber:     identity(func(dev *nvmlDevice) string { return dev.Serial }),
		field.VBIOSVersion:     identity(func(dev *nvmlDevice) string { return dev.VBIOS }),
		field.ComputePartition: identity(func(dev *nvmlDevice) string { return dev.ComputePartition }),
		field.DeviceID:         known(func(dev *nvmlDevice) int64 { return int64(dev.PCIDeviceID) }),
		field.ComputeUnits:     known(func(dev *nvmlDevice) int64 { return int64(dev.ComputeUnits) }),
		field.PartitionCount:   known(func(dev *nvmlDevice) int64 { return int64(max(dev.instances, 1)) }),
		field.OAMID:            scaled(1, one(func(a *api) getNumber { return a.Module })),

		field.GPUClock:    scaled(million, of(func(a *api) getNumberOf { return a.Clock }, graphicsClock)),
		field.MemoryClock: scaled(million, of(func(a *api) getNumberOf { return a.Clock }, memoryClock)),
		field.VideoClock:  scaled(million, of(func(a *api) getNumberOf { return a.Clock }, videoClock)),
		field.GPUClockMax: scaled(million, of(func(a *api) getNumberOf { return a.MaxClock }, graphicsClock)),

		field.Temperature:            scaled(thousand, of(func(a *api) getNumberOf { return a.Temperature }, 0)),
		field.MemoryTemperature:      scaled(thousand, nonZero(byID(memoryTemperature, 0))),
		field.GPUCriticalTemperature: scaled(thousand, nonZero(of(func(a *api) getNumberOf { return a.Threshold }, slowdownThreshold))),
		field.GPUShutdownTemperature: scaled(thousand, nonZero(of(func(a *api) getNumberOf { return a.Threshold }, shutdownThreshold))),
		field.FanDuty:                scaled(1, one(func(a *api) getNumber { return a.Fan })),

		field.Power:           scaled(thousand, either(byID(instantPower, 0), one(func(a *api) getNumber { return a.Power }))),
		field.Energy:          scaled(thousand, energy),
		field.PowerCap:        scaled(thousand, one(func(a *api) getNumber { return a.Limit })),
		field.PowerCapDefault: scaled(thousand, one(func(a *api) getNumber { return a.DefaultLimit })),
		field.PowerCapMin:     scaled(thousand, ofTwo(func(a *api) getTwo { return a.LimitRange }, 0)),
		field.PowerCapMax:     scaled(thousand, ofTwo(func(a *api) getTwo { return a.LimitRange }, 1)),

		field.Utilization:        scaled(1, busy(func(u utilization) uint32 { return u.GPU })),
		field.MemoryActivity:     scaled(1, busy(func(u utilization) uint32 { return u.Memory })),
		field.EncoderUtilization: scaled(1, ofTwo(func(a *api) getTwo { return a.Encoder }, 0)),
		field.DecoderUtilization: scaled(1, ofTwo(func(a *api) getTwo { return a.Decoder }, 0)),
		field.ProcessCount:       scaled(1, processCount),

		field.MemoryTotal:    scaled(1, ofMemory(func(m memory) uint64 { return m.Total })),
		field.MemoryUsed:     scaled(1, ofMemory(func(m memory) uint64 { return m.Used })),
		field.MemoryFree:     scaled(1, ofMemory(func(m memory) uint64 { return m.Free })),
		field.MemoryReserved: scaled(1, ofMemory(func(m memory) uint64 { return m.Reserved })),
		field.MemoryUsable:   scaled(1, ofMemory(func(m memory) uint64 { return m.Total - m.Reserved })),

		field.PCIeSpeed:          scaled(1, ofPCIe(transfers(one(func(a *api) getNumber { return a.Generation })))),
		field.PCIeMaxSpeed:       scaled(1, ofPCIe(transfers(one(func(a *api) getNumber { return a.MaxGen })))),
		field.PCIeWidth:          scaled(1, ofPCIe(nonZero(one(func(a *api) getNumber { return a.Width })))),
		field.PCIeMaxWidth:       scaled(1, ofPCIe(nonZero(one(func(a *api) getNumber { return a.MaxWidth })))),
		field.PCIeReplays:        scaled(1, one(func(a *api) getNumber { return a.Replays })),
		field.PCIeReplayRollover: scaled(1, byID(replayRollovers, 0)),
		field.PCIeRecoveries:     scaled(1, byID(pcieRecoveries, 0)),
		field.PCIeNAKsReceived:   scaled(1, byID(naksReceived, 0)),
		field.PCIeNAKsSent:       scaled(1, byID(naksSent, 0)),
		field.PCIeSent:           scaled(1, of(func(a *api) getNumberOf { return a.Throughput }, sent)),
		field.PCIeReceived:       scaled(1, of(func(a *api) getNumberOf { return a.Throughput }, received)),

		field.XGMIAllRead:    scaled(1, overLinks(linkReceived)),
		field.XGMIAllWritten: scaled(1, overLinks(linkSent)),
		field.LinkErrors[0]:  scaled(1, overLinks(linkReplays)),
		field.LinkErrors[1]:  scaled(1, either(overLinks(linkRecoveries), overLinks(linkRecoveryEvents))),
		field.LinkErrors[2]:  scaled(1, overLinks(linkCRC)),

		field.ECCCorrectable:   scaled(1, eccErrors(corrected)),
		field.ECCUncorrectable: scaled(1, eccErrors(uncorrected)),
		field.RetiredPages:     scaled(1, retiredPages),
		field.RemappedRows[0]:  scaled(1, remapped(0)),
		field.RemappedRows[1]:  scaled(1, remapped(1)),
		field.RemapPending:     scaled(1, remapped(2)),
		field.RemapFailed:      scaled(1, remapped(3)),

		field.ThrottledPower:   scaled(1, throttled(func(bits uint64) bool { return bits&(powerCap|powerBrake) != 0 })),
		field.ThrottledThermal: scaled(1, throttledByHeat),
		field.ThrottledOther:   scaled(1, throttled(func(bits uint64) bool { return bits&(hardwareSlowdown|hardwareThermal|powerBrake) == hardwareSlowdown })),
		field.ThrottledBrake:   scaled(1, throttled(func(bits uint64) bool { return bits&powerBrake != 0 })),
		field.ThrottledTime[0]: scaled(1, byID(powerViolation, 0)),
		field.ThrottledTime[1]: scaled(1, byID(thermalViolation, 0)),
	}
	maps.Copy(all, verdictReaders())
	all[field.RetiredPagesAlias] = all[field.RetiredPages]
	for link := range uint32(len(field.LinkUp)) {
		all[field.LinkUp[link]] = scaled(1, linkState(link))
		all[field.LinkRead[link]] = scaled(1, onLink(link, linkReceived))
		all[field.LinkWritten[link]] = scaled(1, onLink(link, linkSent))
	}
	for id := range activities {
		all[id] = func(s *Source, dev *nvmlDevice) source.Value { return s.readActivity(dev, id) }
	}
	return all
}

// minIntervals lists the fields whose calls reach the GPU's firmware, and cost from a
// fifth of a millisecond to several.
func minIntervals() map[field.ID]time.Duration {
	intervals := map[field.ID]time.Duration{field.Energy: 5 * time.Second}
	for _, ids := range [][]field.ID{
		{field.PCIeReplays, field.PCIeReplayRollover, field.PCIeRecoveries, field.PCIeNAKsReceived, field.PCIeNAKsSent},
		{field.XGMIAllRead, field.XGMIAllWritten}, field.LinkUp, field.LinkRead, field.LinkWritten,
	} {
		for _, id := range ids {
			intervals[id] = 10 * time.Second
		}
	}
	return intervals
}
