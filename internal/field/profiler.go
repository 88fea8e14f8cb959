package field

import "strings"

// Hardware counters. Each value covers one short window that opens when it is
// read, not the time since the previous read.
var (
	Occupancy          = profiled(800, "OCCUPANCY_PERCENT", percent, "occupancy_ratio", "Resident waves, as a share of the most that fit.")
	ActiveCycles       = profiled(801, "ACTIVE_CYCLES", cycles, "active_cycles", "Busy cycles in the window, summed over the hardware.")
	ActiveWaves        = profiled(802, "ACTIVE_WAVES", waves, "started_waves", "Waves started in the window.")
	ElapsedCycles      = profiled(803, "ELAPSED_CYCLES", cycles, "elapsed_cycles", "Cycles in the window, summed over the hardware.")
	TensorActive       = profiled(804, "TENSOR_ACTIVE_PERCENT", percent, "tensor_active_ratio", "Share of time in which the matrix units worked.")
	EngineActive       = profiled(805, "GPU_UTIL_PERCENT", ratio, "engine_active_ratio", "Share of time in which the GPU worked; 0 to 1, despite the name.")
	MemoryReadRate     = profiled(806, "EVAL_MEM_R_BW", kibibytesPerSec, "memory_read_bytes_per_second", "Rate of reads from device memory.")
	MemoryWriteRate    = profiled(807, "EVAL_MEM_W_BW", kibibytesPerSec, "memory_written_bytes_per_second", "Rate of writes to device memory.")
	FP16Rate           = flops(808, "16")
	FP32Rate           = flops(809, "32")
	FP64Rate           = flops(810, "64")
	VectorIssue        = profiled(811, "VALU_PIPE_ISSUE_UTIL", percent, "vector_issue_ratio", "Use of the vector pipeline's issue slots.")
	VectorActive       = profiled(812, "SM_ACTIVE", percent, "vector_active_ratio", "Share of time in which the vector units worked.")
	WavesPerActiveUnit = profiled(813, "OCC_PER_ACTIVE_CU", waves, "waves_per_active_compute_unit", "Mean resident waves of a busy compute unit.")
	WavesPerUnit       = profiled(814, "OCC_ELAPSED", waves, "waves_per_compute_unit", "Mean resident waves of a compute unit, idle time included.")
	FP16Share          = flopsShare(815, "16")
	FP32Share          = flopsShare(816, "32")
	FP64Share          = flopsShare(817, "64")
	SIMDUtilization    = profiled(853, "SIMD_UTILIZATION", ratio, "simd_active_ratio", "Share of time in which the SIMD units worked.")
	ProfilerKFDID      = constant(854, "RDC_FI_PROF_KFD_ID", unitless, "profiler_kfd_id", "KFD's id for the device that the profiler samples.", extra, perPartition)

	// CommandProcessor holds the raw counters of the command processor.
	CommandProcessor = family(Gauge, rows{818, 1, "counter", strings.Fields(`
		cpc_cpc_stat_busy cpc_cpc_stat_idle cpc_cpc_stat_stall cpc_cpc_tciu_busy cpc_cpc_tciu_idle
		cpc_cpc_utcl2iu_busy cpc_cpc_utcl2iu_idle cpc_cpc_utcl2iu_stall cpc_me1_busy_for_packet_decode
		cpc_me1_dc0_spi_busy cpc_utcl1_stall_on_translation cpc_always_count cpc_adc_valid_chunk_not_avail
		cpc_adc_dispatch_alloc_done cpc_adc_valid_chunk_end cpc_sync_fifo_full_level cpc_sync_fifo_full cpc_gd_busy
		cpc_tg_send cpc_walk_next_chunk cpc_stalled_by_se0_spi cpc_stalled_by_se1_spi cpc_stalled_by_se2_spi
		cpc_stalled_by_se3_spi cpc_lte_all cpc_sync_wrreq_fifo_busy cpc_cane_busy cpc_cane_stall
		cpf_cmp_utcl1_stall_on_translation cpf_cpf_stat_busy cpf_cpf_stat_idle cpf_cpf_stat_stall cpf_cpf_tciu_busy
		cpf_cpf_tciu_idle cpf_cpf_tciu_stall
	`)}, "RDC_FI_PROF_*", unitless, "profiler_command_processor_events", "A command processor counter over the window, summed over the hardware.", float, extra, perPartition)
)

func profiled(id ID, name string, unit Unit, metric, help string, opts ...option) ID {
	return gauge(id, "RDC_FI_PROF_"+name, unit, "profiler_"+metric, help, append(opts, float, profiler, perPartition)...)
}

func flops(id ID, width string) ID {
	return profiled(id, "EVAL_FLOPS_"+width, opsPerSecond, "operations_per_second", "Rate of floating-point operations.", row("precision", "fp"+width))
}

func flopsShare(id ID, width string) ID {
	return profiled(id, "EVAL_FLOPS_"+width+"_PERCENT", percent, "peak_operations_ratio", "Floating-point operations, as a share of the peak rate.", row("precision", "fp"+width))
}
