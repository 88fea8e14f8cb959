package amdgpu

import (
	"slices"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// fieldSpec says how to get a field.
type fieldSpec struct {
	read  reading
	queue queue
	// passive is set if the reading does not touch the hardware, and so goes on while it sleeps.
	passive      bool
	perPartition bool
}

type readings = map[field.ID]reading

var fieldSpecs, offered = buildFieldSpecs()

func buildFieldSpecs() (all field.Table[fieldSpec], ids []field.ID) {
	add := func(spec fieldSpec, groups ...readings) {
		for _, group := range groups {
			for id, read := range group {
				f, _ := field.ByID(id)
				spec.read = read
				spec.perPartition = f.PerPartition
				all.Set(id, spec)
				ids = append(ids, id)
			}
		}
	}
	add(fieldSpec{passive: true}, identityReadings(), memoryReadings())
	add(fieldSpec{}, clockReadings(), thermalReadings(), powerReadings(), loadReadings(), linkReadings(), throttleReadings())
	add(fieldSpec{queue: rasQueue}, rasReadings())
	add(fieldSpec{queue: rasQueue, passive: true}, readings{field.ProcessCount: processCount})
	add(fieldSpec{queue: pcieQueue}, readings{field.PCIeRx: packets(packetsReceived), field.PCIeTx: packets(packetsSent)})
	slices.Sort(ids)
	return all, ids
}

// addRows adds the fields of a family.
func addRows(to readings, ids []field.ID, row func(i int) reading) {
	for i, id := range ids {
		to[id] = row(i)
	}
}

func identityReadings() readings {
	return readings{
		field.GPUCount:         func(r *reader) source.Value { return source.Int(int64(r.gpuCount)) },
		field.Name:             boardText(func(p *part) string { return p.Name }),
		field.UUID:             boardText(func(p *part) string { return p.UUID }),
		field.VBIOSVersion:     boardText(func(p *part) string { return p.VBIOS }),
		field.SerialNumber:     boardText(func(p *part) string { return p.Serial }),
		field.ComputePartition: boardText(func(p *part) string { return p.ComputePartition }),
		field.MemoryPartition:  boardText(func(p *part) string { return p.MemoryPartition }),
		field.OAMID:            boardNumber(func(b *board) int64 { return b.oamID }),
		field.Revision:         boardNumber(func(b *board) int64 { return b.revision }),
		field.NUMANode:         boardNumber(func(b *board) int64 { return b.numaNode }),
		field.RetiredPageLimit: boardNumber(func(b *board) int64 { return b.badPageLimit }),
		field.DeviceID:         kfdNumber(func(r *reader) int64 { return int64(r.part.PCIDeviceID) }),
		field.ComputeUnits:     kfdNumber(func(r *reader) int64 { return int64(r.part.ComputeUnits) }),
		field.KFDID:            kfdNumber(func(r *reader) int64 { return int64(r.part.KFDGPUID) }),
		field.PartitionCount:   kfdNumber(func(r *reader) int64 { return int64(r.info.partitions) }),
		field.GraphicsVersion:  kfdNumber(graphicsVersion),
	}
}

func memoryReadings() readings {
	all := readings{}
	pool := func(name string, total, used field.ID) {
		all[total] = wholeGPU(number("mem_info_"+name+"_total", positive))
		// A pool that the chip lacks reads as 0 of 0.
		all[used] = combine(all[total], number("mem_info_"+name+"_used", anyCount), func(_, used int64) int64 { return used })
	}
	pool("vram", field.MemoryTotal, field.MemoryUsed)
	pool("vis_vram", field.VisibleMemoryTotal, field.VisibleMemoryUsed)
	pool("gtt", field.GTTTotal, field.GTTUsed)
	bank := kfdNumber(func(r *reader) int64 { return int64(r.part.MemoryBytes) })
	all[field.MemoryTotal] = byScope(first(all[field.MemoryTotal], bank), bank)
	vramUsed := all[field.MemoryUsed]
	all[field.MemoryUsed] = wholeGPU(func(r *reader) source.Value {
		v := vramUsed(r)
		if r.part.PCIDeviceID == mi300A && v.Reason() == source.Unsupported {
			return processMemory(r) // it has no VRAM of its own
		}
		return v
	})
	free := func(total, used field.ID) reading {
		return combine(all[used], all[total], func(used, total int64) int64 { return max(total-used, 0) })
	}
	all[field.MemoryFree] = free(field.MemoryTotal, field.MemoryUsed)
	all[field.VisibleMemoryFree] = free(field.VisibleMemoryTotal, field.VisibleMemoryUsed)
	all[field.GTTFree] = free(field.GTTTotal, field.GTTUsed)
	all[field.MemoryUsable] = bank
	return all
}

func clockReadings() readings {
	minor := func(file string, members ...gm.Member) reading {
		var chain []reading
		for _, m := range members {
			chain = append(chain, tableClock(m, megahertz))
		}
		return first(append(chain, clockLevel(file, currentLevel, gatedMHz))...)
	}
	all := readings{
		field.GPUClock:    byScope(graphicsClock, when((*tableState).hasDies, mean(gm.GfxClock, gatedMHz, mega))),
		field.MemoryClock: memoryClock,
		field.GPUClockMin: clockLevel("pp_dpm_sclk", lowestLevel, megahertz),
		field.GPUClockMax: clockLevel("pp_dpm_sclk", highestLevel, megahertz),
		field.SOCClock:    minor("pp_dpm_socclk", gm.SoCClock, gm.AverageSoCClock),
		field.VideoClock:  minor("pp_dpm_vclk", gm.VClock, gm.APUVClock, gm.AverageVClock0, gm.AverageVClock),
		field.DecodeClock: minor("pp_dpm_dclk", gm.DClock, gm.APUDClock, gm.AverageDClock0, gm.AverageDClock),
		field.FabricClock: minor("pp_dpm_fclk", gm.FClock, gm.AverageFClock),
	}
	addRows(all, field.DieClock, func(i int) reading {
		return when((*tableState).hasDies, times(mega, element(gm.GfxClock, i, gatedMHz)))
	})
	return all
}

func thermalReadings() readings {
	all := readings{
		field.Temperature:         first(edgeTemperature, junctionTemperature),
		field.EdgeTemperature:     edgeTemperature,
		field.JunctionTemperature: junctionTemperature,
		field.MemoryTemperature:   temperature(gm.TempMem, "mem"),
		// 0 rpm is true only of a card that has a fan, which hwmon knows and the table does not.
		field.FanSpeed: first(hwmon("fan1", "input", valueRange{0, 50_000}), member(gm.FanSpeed, valueRange{1, 50_000})),
		field.FanDuty:  convert(hwmon("pwm1", "", valueRange{0, 255}), func(n int64) int64 { return (100*n + 127) / 255 }),
	}
	labels := []string{"edge", "junction", "mem"}
	rails := []gm.Member{gm.TempVRGfx, gm.TempVRSoC, gm.TempVRMem}
	addRows(all, field.CriticalTemperature, func(i int) reading { return hwmon(labels[i], "crit", celsius.scaled(kilo)) })
	addRows(all, field.ShutdownTemperature, func(i int) reading { return hwmon(labels[i], "emergency", celsius.scaled(kilo)) })
	addRows(all, field.RegulatorTemp, func(i int) reading { return tableTemperature(rails[i], 0) })
	addRows(all, field.HBMTemperature, func(i int) reading { return tableTemperature(gm.TempHBM, i) })
	addRows(all, field.DieTemperature, func(i int) reading { return tableTemperature(gm.TempXCD, i) })
	addRows(all, field.BaseDieTemperature, func(i int) reading { return tableTemperature(gm.TempAID, i) })
	addRows(all, field.IODieTemperature, func(i int) reading { return tableTemperature(gm.TempMID, i) })
	return all
}

func powerReadings() readings {
	limit := watts.scaled(mega)
	return readings{
		field.Power:           power,
		field.Energy:          energy,
		field.PowerCap:        hwmon("power1", "cap", limit),
		field.PowerCapDefault: hwmon("power1", "cap_default", limit),
		field.PowerCapMax:     hwmon("power1", "cap_max", limit),
		// A lowest cap of 0 is true, but only where there is a highest.
		field.PowerCapMin: combine(hwmon("power1", "cap_max", limit), hwmon("power1", "cap_min", valueRange{0, limit.highest}),
			func(_, lowest int64) int64 { return lowest }),
		field.GFXVoltage:    first(member(gm.VoltageGfx, millivolts), hwmon("vddgfx", "input", millivolts), member(gm.AverageGfxVoltage, millivolts)),
		field.SOCVoltage:    first(member(gm.VoltageSoC, millivolts), hwmon("vddnb", "input", millivolts), member(gm.AverageSoCVoltage, millivolts)),
		field.MemoryVoltage: member(gm.VoltageMem, millivolts),
	}
}

func loadReadings() readings {
	dies := mean(gm.GfxBusy, percent, 1)
	peak := member(gm.MemMaxBandwidth, valueRange{1, mega})
	all := readings{
		field.Utilization: byScope(utilization, dies),
		field.BusyPercent: busyPercent,
		field.DecoderUtilization: first(videoActivity,
			wholeGPU(first(number("vcn_busy_percent", percent), unlessAPU(member(gm.MMActivity, percent))))),
		field.MemoryActivity:      memoryActivity,
		field.MemoryMaxBandwidth:  peak,
		field.MemoryBandwidth:     combine(peak, memoryActivity, func(peak, activity int64) int64 { return peak * activity / 100 }),
		field.GFXActivityAcc:      count(gm.GfxActivityAcc, 100*tickRate),
		field.MemoryActivityAcc:   count(gm.MemActivityAcc, 100*tickRate),
		field.AccumulationCounter: count(gm.Ticks, tickRate),
		field.GFXBusyInstant:      dies,
		field.VCNBusyInstant:      videoActivity,
		field.JPEGBusyInstant:     first(mean(gm.JPEGBusy, percent, 1), mean(gm.JPEGActivity, percent, 1)),
	}
	addRows(all, field.DieBusy, dieBusy)
	return all
}

func linkReadings() readings {
	all := readings{
		field.PCIeSpeed:          pcieSpeed,
		field.PCIeWidth:          pcieWidth,
		field.PCIeMaxSpeed:       pcieMaxSpeed,
		field.PCIeMaxWidth:       pcieMaxWidth,
		field.PCIeReplays:        pcieReplays,
		field.PCIeReplayRollover: count(gm.PCIeReplayRollovers, 0),
		field.PCIeRecoveries:     count(gm.PCIeRecoveries, 0),
		field.PCIeRemoteRecovery: count(gm.PCIeOtherEndRecoveries, 0),
		field.PCIeNAKsSent:       count(gm.PCIeNAKsSent, 0),
		field.PCIeNAKsReceived:   count(gm.PCIeNAKsReceived, 0),
		field.PCIeBandwidth:      single(gm.PCIeBandwidth),
		field.PCIeBandwidthAcc:   single(gm.PCIeBandwidthAcc),
		field.XGMIWidth:          member(gm.XGMIWidth, positive),
		field.XGMISpeed:          member(gm.XGMISpeed, positive),
		field.XGMIAllRead:        allTraffic(gm.XGMIRead),
		field.XGMIAllWritten:     allTraffic(gm.XGMIWrite),
	}
	addRows(all, field.XGMIRead, func(i int) reading { return linkTraffic(gm.XGMIRead, i) })
	addRows(all, field.XGMIWritten, func(i int) reading { return linkTraffic(gm.XGMIWrite, i) })
	addRows(all, field.XGMIUp, linkUp)
	return all
}

func throttleReadings() readings {
	all := readings{
		field.ThrottledPower:   throttled(powerBits, gm.PPTResidency),
		field.ThrottledCurrent: throttled(currentBits),
		field.ThrottledThermal: throttled(thermalBits, gm.ProchotResidency, gm.SocketThermalResidency, gm.VRThermalResidency, gm.HBMThermalResidency),
		field.ThrottledOther:   throttled(otherBits),

		field.ViolationCounter:      count(gm.Ticks, tickRate),
		field.ThermalResidencyAlias: count(gm.SocketThermalResidency, tickRate),
		// Revision 1.7 has only the total, under a name of its own.
		field.LimitedByAny:      first(mean(gm.BelowLimitTotal, anyCount, 1), mean(gm.BelowLimit, anyCount, 1)),
		field.LimitedByAnyShare: first(share(gm.BelowLimitTotal), share(gm.BelowLimit)),
	}
	for m, ids := range map[gm.Member][2]field.ID{
		gm.PPTResidency:           {field.PowerResidency, field.PowerShare},
		gm.ProchotResidency:       {field.ProchotResidency, field.ProchotShare},
		gm.SocketThermalResidency: {field.ThermalResidency, field.ThermalShare},
		gm.VRThermalResidency:     {field.RegulatorResidency, field.RegulatorShare},
		gm.HBMThermalResidency:    {field.HBMResidency, field.HBMShare},
	} {
		all[ids[0]] = count(m, tickRate)
		all[ids[1]] = share(m)
	}
	for m, ids := range map[gm.Member][2]field.ID{
		gm.BelowLimitPower:   {field.LimitedByPower, field.LimitedByPowerShare},
		gm.BelowLimitThermal: {field.LimitedByHeat, field.LimitedByHeatShare},
		gm.LowUtilization:    {field.LimitedByLowLoad, field.LimitedByLowLoadShare},
	} {
		all[ids[0]] = mean(m, anyCount, 1)
		all[ids[1]] = share(m)
	}
	return all
}

func rasReadings() readings {
	retired := pages(func(p badPages) int64 { return p.all })
	all := readings{
		field.ECCCorrectable:    totalErrors(corrected),
		field.ECCUncorrectable:  totalErrors(uncorrected),
		field.ECCDeferred:       totalErrors(deferred),
		field.XGMIError:         xgmiError,
		field.RetiredPages:      retired,
		field.RetiredPagesAlias: retired,
		field.PendingPages:      pages(func(p badPages) int64 { return p.pending }),
		field.UnretirablePages:  pages(func(p badPages) int64 { return p.unretirable }),
	}
	for i, block := range field.ECCBlocks {
		all[field.ECCBlockCorrectable[i]] = blockErrors(block, corrected)
		all[field.ECCBlockUncorrectable[i]] = blockErrors(block, uncorrected)
		all[field.ECCBlockDeferred[i]] = blockErrors(block, deferred)
	}
	addRows(all, field.RASEvents, func(i int) reading { return rasEvents(rasEventNames[i]) })
	return all
}
