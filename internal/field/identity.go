package field

// What a device is. The default set leaves most of these to rdcd_gpu_info.
var (
	GPUCount         = gauge(1, "RDC_FI_GPU_COUNT", unitless, "node_gpus", "Physical GPUs present on the node.", extra)
	Name             = constant(2, "RDC_FI_DEV_NAME", unitless, "name_info", "Product name.", text, extra)
	OAMID            = constant(3, "RDC_FI_OAM_ID", unitless, "oam_id", "Position of the module on its baseboard.", extra)
	DeviceID         = constant(4, "RDC_FI_DEV_ID", unitless, "pci_device_id", "PCI device id.", extra)
	Revision         = constant(5, "RDC_FI_REV_ID", unitless, "pci_revision", "PCI revision.", extra)
	GraphicsVersion  = constant(6, "RDC_FI_TARGET_GRAPHICS_VERSION", unitless, "gfx_version", "Architecture name read as hex: gfx942 is 0x942.", extra, perPartition)
	ComputeUnits     = constant(7, "RDC_FI_NUM_OF_COMPUTE_UNITS", unitless, "compute_units", "Compute units or multiprocessors.", extra, perPartition)
	UUID             = constant(8, "RDC_FI_UUID", unitless, "uuid_info", "The chip's unique id.", text, extra)
	PartitionCount   = constant(9, "RDC_FI_GPU_PARTITION_COUNT", unitless, "partitions", "Partitions of the GPU; 1 if it is whole.")
	KFDID            = constant(10, "RDC_FI_KFD_ID", unitless, "kfd_id", "KFD's id for the device.", extra, perPartition)
	VBIOSVersion     = constant(1_000_000, "RDCD_FI_VBIOS_VERSION", unitless, "vbios_info", "Video BIOS version.", text, extra)
	SerialNumber     = constant(1_000_001, "RDCD_FI_SERIAL_NUMBER", unitless, "serial_info", "Board serial number.", text, extra)
	NUMANode         = constant(1_000_002, "RDCD_FI_NUMA_NODE", unitless, "numa_node", "NUMA node that the GPU is attached to.", extra)
	ComputePartition = constant(1_000_003, "RDCD_FI_COMPUTE_PARTITION", unitless, "compute_partition_info", "Compute partition mode.", text, extra)
	MemoryPartition  = constant(1_000_004, "RDCD_FI_MEMORY_PARTITION", unitless, "memory_partition_info", "Memory partition mode.", text, extra)
)
