package field

// How busy the engines are.
var (
	Utilization         = gauge(500, "RDC_FI_GPU_UTIL", percent, "utilization_ratio", "Share of time in which the graphics or compute engine was busy.", perPartition, windowed)
	EncoderUtilization  = gauge(503, "RDC_FI_GPU_MM_ENC_UTIL", percent, "encoder_utilization_ratio", "Share of time in which the video encoder was busy.", extra)
	DecoderUtilization  = gauge(504, "RDC_FI_GPU_MM_DEC_UTIL", percent, "decoder_utilization_ratio", "Share of time in which the video decoders were busy.", extra, perPartition)
	MemoryActivity      = gauge(505, "RDC_FI_GPU_MEMORY_ACTIVITY", percent, "memory_activity_ratio", "Share of time in which the memory controller was busy.", windowed)
	MemoryMaxBandwidth  = constant(506, "RDC_FI_GPU_MEMORY_MAX_BANDWIDTH", gigabytesPerSec, "memory_peak_bandwidth_bytes_per_second", "Peak memory bandwidth.", extra)
	MemoryBandwidth     = gauge(507, "RDC_FI_GPU_MEMORY_CUR_BANDWIDTH", gigabytesPerSec, "memory_estimated_bandwidth_bytes_per_second", "Memory activity times peak bandwidth: an estimate.", extra)
	BusyPercent         = gauge(508, "RDC_FI_GPU_BUSY_PERCENT", percent, "busy_ratio", "The driver's own figure for how busy the GPU is.", extra)
	GFXActivityAcc      = counter(509, "RDC_FI_GFX_ACTIVITY_ACC", unitless, "activity_accumulated_total", "Graphics activity in percent, summed over firmware ticks.", extra)
	MemoryActivityAcc   = counter(510, "RDC_FI_MEM_ACTIVITY_ACC", unitless, "memory_activity_accumulated_total", "Memory activity in percent, summed over firmware ticks.", extra)
	AccumulationCounter = counter(511, "RDC_FI_ACCUMULATION_COUNTER", ticks, "firmware_ticks_total", "Firmware ticks: the divisor for residencies and accumulated activity.")
	GFXBusyInstant      = gauge(519, "RDC_FI_GPU_GFX_BUSY_INST", percent, "gfx_instant_busy_ratio", "Momentary activity, as the mean of the compute dies.", extra, perPartition)
	VCNBusyInstant      = gauge(520, "RDC_FI_GPU_VCN_BUSY_INST", percent, "video_instant_busy_ratio", "Momentary activity, as the mean of the video engines.", extra, perPartition)
	JPEGBusyInstant     = gauge(521, "RDC_FI_GPU_JPEG_BUSY_INST", percent, "jpeg_instant_busy_ratio", "Momentary activity, as the mean of the JPEG engines.", extra, perPartition)
	DieBusy             = family(Gauge, numbered(1_000_510, "die", 8), "RDCD_FI_DIE_*_BUSY", percent, "die_busy_ratio", "Momentary activity of one compute die.", extra)
)

// How full the memories are.
var (
	MemoryUsed         = gauge(501, "RDC_FI_GPU_MEMORY_USAGE", bytes, "memory_used_bytes", "Device memory in use.", perPartition)
	MemoryTotal        = constant(502, "RDC_FI_GPU_MEMORY_TOTAL", bytes, "memory_size_bytes", "Device memory. Partitions may share one range.", perPartition)
	MemoryFree         = gauge(512, "RDC_FI_GPU_MEMORY_FREE", bytes, "memory_free_bytes", "Device memory not in use.", extra, perPartition)
	VisibleMemoryTotal = constant(513, "RDC_FI_GPU_VIS_VRAM_TOTAL", bytes, "visible_memory_size_bytes", "Device memory that the CPU can address.", extra)
	VisibleMemoryUsed  = gauge(514, "RDC_FI_GPU_VIS_VRAM_USED", bytes, "visible_memory_used_bytes", "CPU-addressable device memory in use.", extra)
	VisibleMemoryFree  = gauge(515, "RDC_FI_GPU_VIS_VRAM_FREE", bytes, "visible_memory_free_bytes", "CPU-addressable device memory not in use.", extra)
	GTTTotal           = constant(516, "RDC_FI_GPU_GTT_TOTAL", bytes, "gtt_size_bytes", "System memory that the GPU may map.")
	GTTUsed            = gauge(517, "RDC_FI_GPU_GTT_USED", bytes, "gtt_used_bytes", "System memory mapped by the GPU.")
	GTTFree            = gauge(518, "RDC_FI_GPU_GTT_FREE", bytes, "gtt_free_bytes", "System memory that the GPU may still map.", extra)
	MemoryUsable       = constant(1_000_500, "RDCD_FI_MEMORY_USABLE", bytes, "memory_usable_bytes", "Memory that compute work can use; on an APU, more than the carve-out.", perPartition)
)
