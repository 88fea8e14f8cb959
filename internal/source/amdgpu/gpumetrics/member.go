package gpumetrics

// Member is one value or array of a table. Members about an APU's CPU cores
// and neural processor are not decoded.
type Member uint8

// The members. Those up to TempXCD are numbered as revision 1.9 numbers them.
const (
	TempHotspot Member = iota
	TempMem
	TempVRSoC
	CurrentPower
	GfxActivity
	UMCActivity
	MemMaxBandwidth
	Energy
	SystemClock
	Ticks
	ProchotResidency
	PPTResidency
	SocketThermalResidency
	VRThermalResidency
	HBMThermalResidency
	GfxClockLock
	PCIeWidth
	PCIeSpeed
	XGMIWidth
	XGMISpeed
	GfxActivityAcc
	MemActivityAcc
	PCIeBandwidthAcc
	PCIeBandwidth
	PCIeRecoveries
	PCIeReplays
	PCIeReplayRollovers
	PCIeNAKsSent
	PCIeNAKsReceived
	XGMIRead
	XGMIWrite
	XGMIStatus
	FirmwareTime
	GfxClock
	SoCClock
	VClock
	DClock
	UClock
	Partitions
	PCIeOtherEndRecoveries
	GfxBusy
	JPEGBusy
	VCNBusy
	GfxBusyAcc
	BelowLimitPower
	BelowLimitThermal
	LowUtilization
	BelowLimitTotal
	TempHBM
	TempMID
	TempAID
	TempXCD

	TempEdge
	TempVRGfx
	TempVRMem
	TempGfx
	TempSoC
	MMActivity
	VCNActivity
	JPEGActivity
	AverageVCNActivity
	AveragePower
	AverageSoCPower
	AverageGfxClock
	AverageSoCClock
	AverageUClock
	AverageFClock
	AverageVClock0
	AverageDClock0
	AverageVClock
	AverageDClock
	FClock
	APUVClock
	APUDClock
	ThrottleStatus
	IndepThrottleStatus
	FanSpeed
	VoltageSoC
	VoltageGfx
	VoltageMem
	AverageSoCVoltage
	AverageGfxVoltage
	BelowLimit

	memberCount
)

var memberNames = [memberCount]string{
	TempHotspot:            "temperature_hotspot",
	TempMem:                "temperature_mem",
	TempVRSoC:              "temperature_vrsoc",
	CurrentPower:           "curr_socket_power",
	GfxActivity:            "average_gfx_activity",
	UMCActivity:            "average_umc_activity",
	MemMaxBandwidth:        "mem_max_bandwidth",
	Energy:                 "energy_accumulator",
	SystemClock:            "system_clock_counter",
	Ticks:                  "accumulation_counter",
	ProchotResidency:       "prochot_residency_acc",
	PPTResidency:           "ppt_residency_acc",
	SocketThermalResidency: "socket_thm_residency_acc",
	VRThermalResidency:     "vr_thm_residency_acc",
	HBMThermalResidency:    "hbm_thm_residency_acc",
	GfxClockLock:           "gfxclk_lock_status",
	PCIeWidth:              "pcie_link_width",
	PCIeSpeed:              "pcie_link_speed",
	XGMIWidth:              "xgmi_link_width",
	XGMISpeed:              "xgmi_link_speed",
	GfxActivityAcc:         "gfx_activity_acc",
	MemActivityAcc:         "mem_activity_acc",
	PCIeBandwidthAcc:       "pcie_bandwidth_acc",
	PCIeBandwidth:          "pcie_bandwidth_inst",
	PCIeRecoveries:         "pcie_l0_to_recov_count_acc",
	PCIeReplays:            "pcie_replay_count_acc",
	PCIeReplayRollovers:    "pcie_replay_rover_count_acc",
	PCIeNAKsSent:           "pcie_nak_sent_count_acc",
	PCIeNAKsReceived:       "pcie_nak_rcvd_count_acc",
	XGMIRead:               "xgmi_read_data_acc",
	XGMIWrite:              "xgmi_write_data_acc",
	XGMIStatus:             "xgmi_link_status",
	FirmwareTime:           "firmware_timestamp",
	GfxClock:               "current_gfxclk",
	SoCClock:               "current_socclk",
	VClock:                 "current_vclk0",
	DClock:                 "current_dclk0",
	UClock:                 "current_uclk",
	Partitions:             "num_partition",
	PCIeOtherEndRecoveries: "pcie_lc_perf_other_end_recovery",
	GfxBusy:                "gfx_busy_inst",
	JPEGBusy:               "jpeg_busy",
	VCNBusy:                "vcn_busy",
	GfxBusyAcc:             "gfx_busy_acc",
	BelowLimitPower:        "gfx_below_host_limit_ppt_acc",
	BelowLimitThermal:      "gfx_below_host_limit_thm_acc",
	LowUtilization:         "gfx_low_utilization_acc",
	BelowLimitTotal:        "gfx_below_host_limit_total_acc",
	TempHBM:                "temperature_hbm",
	TempMID:                "temperature_mid",
	TempAID:                "temperature_aid",
	TempXCD:                "temperature_xcd",
	TempEdge:               "temperature_edge",
	TempVRGfx:              "temperature_vrgfx",
	TempVRMem:              "temperature_vrmem",
	TempGfx:                "temperature_gfx",
	TempSoC:                "temperature_soc",
	MMActivity:             "average_mm_activity",
	VCNActivity:            "vcn_activity",
	JPEGActivity:           "jpeg_activity",
	AverageVCNActivity:     "average_vcn_activity",
	AveragePower:           "average_socket_power",
	AverageSoCPower:        "average_soc_power",
	AverageGfxClock:        "average_gfxclk_frequency",
	AverageSoCClock:        "average_socclk_frequency",
	AverageUClock:          "average_uclk_frequency",
	AverageFClock:          "average_fclk_frequency",
	AverageVClock0:         "average_vclk0_frequency",
	AverageDClock0:         "average_dclk0_frequency",
	AverageVClock:          "average_vclk_frequency",
	AverageDClock:          "average_dclk_frequency",
	FClock:                 "current_fclk",
	APUVClock:              "current_vclk",
	APUDClock:              "current_dclk",
	ThrottleStatus:         "throttle_status",
	IndepThrottleStatus:    "indep_throttle_status",
	FanSpeed:               "current_fan_speed",
	VoltageSoC:             "voltage_soc",
	VoltageGfx:             "voltage_gfx",
	VoltageMem:             "voltage_mem",
	AverageSoCVoltage:      "average_soc_voltage",
	AverageGfxVoltage:      "average_gfx_voltage",
	BelowLimit:             "gfx_below_host_limit_acc",
}

// String gives the member's name in the kernel's structs.
func (m Member) String() string { return memberNames[m] }
