package field

// Whether the GPU is slowed down now.
var (
	ThrottledPower   = throttled(1_000_600, "RDCD_FI_THROTTLED_POWER", "power")
	ThrottledCurrent = throttled(1_000_601, "RDCD_FI_THROTTLED_CURRENT", "current")
	ThrottledThermal = throttled(1_000_602, "RDCD_FI_THROTTLED_THERMAL", "thermal")
	ThrottledOther   = throttled(1_000_603, "RDCD_FI_THROTTLED_OTHER", "other")
	// ThrottledBrake is the signal by which the board or the chassis forces a slowdown.
	ThrottledBrake = throttled(1_000_604, "RDCD_FI_THROTTLED_BRAKE", "power_brake")
)

// How long it has been slowed down, in firmware ticks, and as a share of the
// time since the previous sample.
var (
	PowerResidency        = residency(3006, "RDC_HEALTH_POWER_THROTTLE_TIME", "power")
	ThermalResidency      = residency(3007, "RDC_HEALTH_THERMAL_THROTTLE_TIME", "socket_thermal")
	ViolationCounter      = alias(3008, "RDC_HEALTH_VIOLATION_COUNTER", AccumulationCounter)
	ProchotResidency      = residency(3009, "RDC_HEALTH_PROCHOT_RESIDENCY_ACC", "prochot")
	ProchotShare          = share(3010, "RDC_HEALTH_PROCHOT_RESIDENCY_PCT", "prochot")
	PowerShare            = share(3011, "RDC_HEALTH_PPT_RESIDENCY_PCT", "power")
	ThermalResidencyAlias = alias(3012, "RDC_HEALTH_SOCKET_THRM_ACC", ThermalResidency)
	ThermalShare          = share(3013, "RDC_HEALTH_SOCKET_THRM_PCT", "socket_thermal")
	RegulatorResidency    = residency(3014, "RDC_HEALTH_VR_THRM_ACC", "regulator_thermal")
	RegulatorShare        = share(3015, "RDC_HEALTH_VR_THRM_PCT", "regulator_thermal")
	HBMResidency          = residency(3016, "RDC_HEALTH_HBM_THRM_ACC", "memory_thermal")
	HBMShare              = share(3017, "RDC_HEALTH_HBM_THRM_PCT", "memory_thermal")
)

// How long the compute dies ran below the clock that the host asked for.
var (
	LimitedByPower        = limited(3018, "RDC_HEALTH_GFX_CLK_LMT_PWR_ACC", "power")
	LimitedByPowerShare   = limitedShare(3019, "RDC_HEALTH_GFX_CLK_LMT_PWR_PCT", "power")
	LimitedByHeat         = limited(3020, "RDC_HEALTH_GFX_CLK_LMT_THM_ACC", "thermal")
	LimitedByHeatShare    = limitedShare(3021, "RDC_HEALTH_GFX_CLK_LMT_THM_PCT", "thermal")
	LimitedByLowLoad      = limited(3022, "RDC_HEALTH_LOW_UTIL_ACC", "low_utilization")
	LimitedByLowLoadShare = limitedShare(3023, "RDC_HEALTH_LOW_UTIL_PCT", "low_utilization")
	LimitedByAny          = limited(3024, "RDC_HEALTH_GFX_CLK_LMT_TOTAL_ACC", "any")
	LimitedByAnyShare     = limitedShare(3025, "RDC_HEALTH_GFX_CLK_LMT_TOTAL_PCT", "any")
)

func throttled(id ID, name, reason string) ID {
	return gauge(id, name, unitless, "throttled", "1 while the GPU is slowed down for a reason.", row("reason", reason))
}

func residency(id ID, name, reason string) ID {
	return counter(id, name, ticks, "throttled_ticks_total", "Firmware ticks in which the GPU was slowed down for a reason.", row("reason", reason))
}

func share(id ID, name, reason string) ID {
	return gauge(id, name, percent, "throttled_ratio", "Share of the last interval in which the GPU was slowed down for a reason.", row("reason", reason), float, extra)
}

func limited(id ID, name, reason string) ID {
	return counter(id, name, ticks, "clock_limited_ticks_total", "Firmware ticks below the requested clock, as the mean of the compute dies.", row("reason", reason), extra, perPartition)
}

func limitedShare(id ID, name, reason string) ID {
	return gauge(id, name, percent, "clock_limited_ratio", "Share of the last interval below the requested clock, as the mean of the compute dies.", row("reason", reason), float, extra, perPartition)
}
