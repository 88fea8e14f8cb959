package sim

import (
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	idleMicrowatts = 135e6
	fullMicrowatts = 745e6
)

// temperature differs a little between GPUs, as their places in the airflow do.
func temperature(idle, full float64) formula {
	return whole(func(g gpu) float64 { return 1000 * (idle + (full-idle)*g.load + float64(g.index%4)) })
}

func sensors() map[field.ID]formula {
	used := func(g gpu) float64 { return g.memory * memoryBytes }
	formulas := map[field.ID]formula{
		field.GPUCount:        fixed(int64(len(buses))),
		field.Name:            func(g gpu) source.Value { return source.Text(identity(g.index).Name) },
		field.UUID:            func(g gpu) source.Value { return source.Text(identity(g.index).UUID) },
		field.OAMID:           whole(func(g gpu) float64 { return float64(g.index) }),
		field.NUMANode:        whole(func(g gpu) float64 { return float64(g.index / 4) }),
		field.DeviceID:        fixed(0x74a1),
		field.GraphicsVersion: fixed(0x942),
		field.ComputeUnits:    fixed(computeUnits),
		field.PartitionCount:  fixed(1),

		field.GPUClock:    scaled(132e6, 2100e6),
		field.GPUClockMin: fixed(132e6),
		field.GPUClockMax: fixed(2100e6),
		field.MemoryClock: fixed(1300e6),

		field.Temperature:         temperature(38, 82),
		field.JunctionTemperature: temperature(38, 82),
		field.MemoryTemperature:   temperature(33, 66),

		field.Power:           scaled(idleMicrowatts, fullMicrowatts),
		field.Energy:          summed(idleMicrowatts, fullMicrowatts),
		field.PowerCap:        fixed(750e6),
		field.PowerCapDefault: fixed(750e6),
		field.PowerCapMax:     fixed(750e6),

		field.Utilization:         scaled(0, 100),
		field.BusyPercent:         scaled(0, 100),
		field.GFXBusyInstant:      scaled(0, 100),
		field.MemoryActivity:      scaled(0, 55),
		field.MemoryMaxBandwidth:  fixed(5300),
		field.AccumulationCounter: summed(1000, 1000),
		field.PowerResidency:      summed(0, 20),
		field.ThermalResidency:    fixed(0),
		field.MemoryTotal:         fixed(memoryBytes),
		field.MemoryUsable:        fixed(memoryBytes),
		field.MemoryUsed:          whole(used),
		field.MemoryFree:          whole(func(g gpu) float64 { return memoryBytes - used(g) }),

		field.PCIeSpeed:    fixed(32000),
		field.PCIeMaxSpeed: fixed(32000),
		field.PCIeWidth:    fixed(16),
		field.PCIeMaxWidth: fixed(16),
	}
	for _, id := range []field.ID{
		field.PCIeReplays, field.PCIeReplayRollover, field.PCIeNAKsSent, field.PCIeNAKsReceived, field.PCIeRecoveries,
		field.ECCCorrectable, field.ECCUncorrectable, field.ECCDeferred, field.RetiredPages, field.PendingPages,
	} {
		formulas[id] = fixed(0)
	}
	for _, id := range field.DieBusy {
		formulas[id] = scaled(0, 100)
	}
	for _, id := range field.HBMTemperature[:8] {
		formulas[id] = temperature(32, 65)
	}
	// Seven of the eight ports lead to the other GPUs.
	for link := 1; link < len(buses); link++ {
		formulas[field.XGMIUp[link]] = fixed(1)
		formulas[field.XGMIRead[link]] = summed(10, 9e6)
		formulas[field.XGMIWritten[link]] = summed(10, 9e6)
	}
	addFault(formulas)
	return formulas
}

func counters() map[field.ID]formula {
	const cyclesPerWindow = 8 * 21e6
	formulas := map[field.ID]formula{
		field.ElapsedCycles: func(gpu) source.Value { return source.Float(cyclesPerWindow) },
	}
	for id, full := range map[field.ID]float64{
		field.Occupancy: 62, field.ActiveCycles: cyclesPerWindow, field.ActiveWaves: 48e3,
		field.TensorActive: 51, field.EngineActive: 1, field.SIMDUtilization: 0.93,
		field.MemoryReadRate: 1.9e9, field.MemoryWriteRate: 0.9e9,
		field.FP16Rate: 610e12, field.FP32Rate: 9e12, field.FP64Rate: 0,
		field.FP16Share: 46.7, field.FP32Share: 5.5, field.FP64Share: 0,
		field.VectorIssue: 34, field.VectorActive: 41, field.WavesPerActiveUnit: 20, field.WavesPerUnit: 19,
	} {
		formulas[id] = func(g gpu) source.Value { return source.Float(full * g.load) }
	}
	return formulas
}
