package field

import "time"

// ECCBlocks names the hardware blocks that count errors, as the driver does and
// in the order of the ECC families.
var ECCBlocks = []string{
	"sdma", "gfx", "mmhub", "athub", "pcie_bif", "hdp", "xgmi_wafl", "df", "smn", "sem",
	"mp0", "mp1", "fuse", "umc", "mca", "vcn", "jpeg", "ih", "mpio",
}

// Each read of an error count queries the hardware.
var slowly = every(10 * time.Second)

// Error counts and retired memory.
var (
	ECCCorrectable        = counter(600, "RDC_FI_ECC_CORRECT_TOTAL", unitless, "ecc_correctable_errors_total", "Corrected errors in all blocks.", slowly)
	ECCUncorrectable      = counter(601, "RDC_FI_ECC_UNCORRECT_TOTAL", unitless, "ecc_uncorrectable_errors_total", "Uncorrected errors in all blocks.", slowly)
	ECCDeferred           = counter(659, "RDC_FI_ECC_DEFERRED_TOTAL", unitless, "ecc_deferred_errors_total", "Deferred errors in all blocks.", slowly)
	ECCBlockCorrectable   = family(Counter, rows{602, 2, "block", ECCBlocks}, "RDC_FI_ECC_*_CE", unitless, "ecc_block_correctable_errors_total", "Corrected errors in one block.", slowly)
	ECCBlockUncorrectable = family(Counter, rows{603, 2, "block", ECCBlocks}, "RDC_FI_ECC_*_UE", unitless, "ecc_block_uncorrectable_errors_total", "Uncorrected errors in one block.", slowly)
	ECCBlockDeferred      = family(Counter, rows{640, 1, "block", ECCBlocks}, "RDC_FI_ECC_*_DE", unitless, "ecc_block_deferred_errors_total", "Deferred errors in one block.", slowly, extra)
	XGMIError             = gauge(3000, "RDC_HEALTH_XGMI_ERROR", unitless, "link_error_status", "Uncorrected XGMI errors: 0 none, 1 one, 2 several.", slowly, extra)
	RetiredPages          = gauge(3002, "RDC_HEALTH_RETIRED_PAGE_NUM", pages, "retired_pages", "Memory pages taken out of use, or about to be.", slowly)
	RetiredPagesAlias     = alias(550, "RDC_FI_GPU_PAGE_RETRIED", RetiredPages)
	PendingPages          = gauge(3003, "RDC_HEALTH_PENDING_PAGE_NUM", pages, "pending_pages", "Bad memory pages that wait to be retired.", slowly)
	UnretirablePages      = gauge(1_000_650, "RDCD_FI_UNRETIRABLE_PAGES", pages, "unretirable_pages", "Bad memory pages that could not be taken out of use.", slowly)
	RASEvents             = family(Counter, rows{1_000_660, 1, "event", []string{"fatal", "poison_creation", "poison_consumption"}}, "RDCD_FI_RAS_*_EVENTS", unitless, "ras_events_total", "Fatal errors, and poisoned data made or used.", slowly)
	RetiredPageLimit      = constant(3004, "RDC_HEALTH_RETIRED_PAGE_LIMIT", pages, "retired_pages_limit", "Retired pages at which the driver gives the GPU up.", extra)
	EEPROMValid           = gauge(3005, "RDC_HEALTH_EEPROM_CONFIG_VALID", unitless, "eeprom_valid", "1 if the checksum of the error EEPROM is right.", slowly, named)
	AFID                  = gauge(680, "RDC_FI_AFID", unitless, "afid_info", "AMD's field ids of the recorded errors.", text, slowly, named)
)

// Messages of KFD's event stream.
var (
	EventVMFault         = event(2000, "RDC_EVNT_NOTIF_VMFAULT", "A process touched unmapped GPU memory.")
	EventThermalThrottle = event(2001, "RDC_EVNT_NOTIF_THERMAL_THROTTLE", "The GPU slowed down to cool.")
	EventPreReset        = event(2002, "RDC_EVNT_NOTIF_PRE_RESET", "A GPU reset begins.")
	EventPostReset       = event(2003, "RDC_EVNT_NOTIF_POST_RESET", "A GPU reset has ended.")
	EventMigrateStart    = event(2004, "RDC_EVNT_NOTIF_MIGRATE_START", "A page migration begins.")
	EventMigrateEnd      = event(2005, "RDC_EVNT_NOTIF_MIGRATE_END", "A page migration has ended.")
	EventPageFaultStart  = event(2006, "RDC_EVNT_NOTIF_PAGE_FAULT_START", "A recoverable page fault begins.")
	EventPageFaultEnd    = event(2007, "RDC_EVNT_NOTIF_PAGE_FAULT_END", "A recoverable page fault has ended.")
	EventQueueEviction   = event(2008, "RDC_EVNT_NOTIF_QUEUE_EVICTION", "A process's queues were stopped.")
	EventQueueRestore    = event(2009, "RDC_EVNT_NOTIF_QUEUE_RESTORE", "A process's queues run again.")
	EventUnmap           = event(2010, "RDC_EVNT_NOTIF_UNMAP_FROM_GPU", "Memory was unmapped from the GPU.")
	EventProcessStart    = event(2011, "RDC_EVNT_NOTIF_PROCESS_START", "A process began to use the GPU.")
	EventProcessEnd      = event(2012, "RDC_EVNT_NOTIF_PROCESS_END", "A process stopped using the GPU.")
)
