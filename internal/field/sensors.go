package field

import "time"

// Clocks.
var (
	GPUClock    = gauge(100, "RDC_FI_GPU_CLOCK", hertz, "clock_hertz", "Graphics clock.", perPartition)
	MemoryClock = gauge(101, "RDC_FI_MEM_CLOCK", hertz, "memory_clock_hertz", "Memory clock.")
	GPUClockMin = gauge(102, "RDC_FI_GPU_CLOCK_MIN", hertz, "clock_lowest_hertz", "Lowest graphics clock level.", extra, every(30*time.Second))
	GPUClockMax = gauge(103, "RDC_FI_GPU_CLOCK_MAX", hertz, "clock_highest_hertz", "Highest graphics clock level.", every(30*time.Second))
	SOCClock    = gauge(104, "RDC_FI_SOC_CLOCK", hertz, "soc_clock_hertz", "System-on-chip clock.", extra)
	VideoClock  = gauge(105, "RDC_FI_VCLK0", hertz, "video_clock_hertz", "Video engine clock.", extra)
	DecodeClock = gauge(106, "RDC_FI_DCLK0", hertz, "decode_clock_hertz", "Video decoder clock.", extra)
	FabricClock = gauge(1_000_100, "RDCD_FI_FABRIC_CLOCK", hertz, "fabric_clock_hertz", "Data fabric clock.", extra)
	DieClock    = family(Gauge, numbered(1_000_110, "die", 8), "RDCD_FI_DIE_*_CLOCK", hertz, "die_clock_hertz", "Graphics clock of one compute die.", extra)
)

// Temperatures.
var (
	MemoryTemperature   = gauge(200, "RDC_FI_MEMORY_TEMP", millidegrees, "memory_temperature_celsius", "Memory temperature.", windowed)
	Temperature         = gauge(201, "RDC_FI_GPU_TEMP", millidegrees, "temperature_celsius", "GPU temperature: the edge sensor, or else the junction.", windowed)
	JunctionTemperature = gauge(202, "RDC_FI_GPU_JUNCTION_TEMP", millidegrees, "junction_temperature_celsius", "Temperature of the hottest spot on the die.", windowed)
	EdgeTemperature     = gauge(1_000_200, "RDCD_FI_EDGE_TEMP", millidegrees, "edge_temperature_celsius", "Temperature at the edge of the die.")
	CriticalTemperature = family(Constant, rows{1_000_201, 1, "sensor", []string{"edge", "junction", "memory"}}, "RDCD_FI_*_TEMP_CRITICAL", millidegrees, "critical_temperature_celsius", "Temperature from which the GPU slows down.")
	ShutdownTemperature = family(Constant, rows{1_000_204, 1, "sensor", []string{"edge", "junction", "memory"}}, "RDCD_FI_*_TEMP_SHUTDOWN", millidegrees, "shutdown_temperature_celsius", "Temperature at which the GPU shuts down.", extra)
	RegulatorTemp       = family(Gauge, rows{1_000_210, 1, "rail", []string{"gfx", "soc", "memory"}}, "RDCD_FI_VR_*_TEMP", millidegrees, "regulator_temperature_celsius", "Voltage regulator temperature.", extra)
	DieTemperature      = family(Gauge, numbered(1_000_240, "die", 8), "RDCD_FI_DIE_*_TEMP", millidegrees, "die_temperature_celsius", "Temperature of one compute die.", extra)
	BaseDieTemperature  = family(Gauge, numbered(1_000_250, "die", 4), "RDCD_FI_AID_*_TEMP", millidegrees, "base_die_temperature_celsius", "Temperature of one base die (AID).", extra)
	IODieTemperature    = family(Gauge, numbered(1_000_260, "die", 2), "RDCD_FI_MID_*_TEMP", millidegrees, "io_die_temperature_celsius", "Temperature of one I/O die (MID).", extra)
	HBMTemperature      = family(Gauge, numbered(1_000_220, "stack", 12), "RDCD_FI_HBM_*_TEMP", millidegrees, "hbm_temperature_celsius", "Temperature of one HBM stack.", extra)
)

// LimitedTemperatures pairs each temperature with its critical limit.
var LimitedTemperatures = []struct {
	Name            string
	Value, Critical ID
}{
	{"edge", EdgeTemperature, CriticalTemperature[0]},
	{"junction", JunctionTemperature, CriticalTemperature[1]},
	{"memory", MemoryTemperature, CriticalTemperature[2]},
	{"GPU", Temperature, GPUCriticalTemperature},
}

// Power, energy, voltage and cooling.
var (
	Power           = gauge(300, "RDC_FI_POWER_USAGE", microwatts, "power_watts", "Power drawn; on an APU it includes the CPU.", windowed)
	Energy          = counter(301, "RDC_FI_GPU_ENERGY", microjoules, "energy_joules_total", "Energy used.")
	PowerCap        = gauge(1_000_300, "RDCD_FI_POWER_CAP", microwatts, "power_cap_watts", "Power limit in force.", every(10*time.Second))
	PowerCapDefault = constant(1_000_301, "RDCD_FI_POWER_CAP_DEFAULT", microwatts, "power_cap_default_watts", "Power limit that the GPU starts with.")
	PowerCapMin     = constant(1_000_302, "RDCD_FI_POWER_CAP_MIN", microwatts, "power_cap_lowest_watts", "Lowest power limit that can be set.", extra)
	PowerCapMax     = constant(1_000_303, "RDCD_FI_POWER_CAP_MAX", microwatts, "power_cap_highest_watts", "Highest power limit that can be set.")
	GFXVoltage      = gauge(1_000_310, "RDCD_FI_GFX_VOLTAGE", millivolts, "voltage_volts", "Voltage of one supply rail.", row("rail", "gfx"))
	SOCVoltage      = gauge(1_000_311, "RDCD_FI_SOC_VOLTAGE", millivolts, "voltage_volts", "Voltage of one supply rail.", row("rail", "soc"), extra)
	MemoryVoltage   = gauge(1_000_312, "RDCD_FI_MEMORY_VOLTAGE", millivolts, "voltage_volts", "Voltage of one supply rail.", row("rail", "memory"), extra)
	FanSpeed        = gauge(1_000_320, "RDCD_FI_FAN_SPEED", rpm, "fan_speed_rpm", "Fan speed.")
	FanDuty         = gauge(1_000_321, "RDCD_FI_FAN_DUTY", percent, "fan_duty_ratio", "Fan drive, as a share of its maximum.", extra)
)
