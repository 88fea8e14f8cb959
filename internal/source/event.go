package source

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// EventKind is the kind of an event, as a metric label spells it.
type EventKind string

// The kinds of event.
const (
	// Xid is an error report of NVIDIA's driver. Its code says which.
	Xid EventKind = "xid"
	// Reset is the start of a reset of the whole GPU.
	Reset EventKind = "reset"
	// ResetFailed is a reset that did not bring the GPU back.
	ResetFailed EventKind = "reset_failed"
	// RingTimeout is work that an engine did not finish in time.
	RingTimeout EventKind = "ring_timeout"
	// PageFault is an access to an unmapped address, as a rule a program's own fault.
	PageFault EventKind = "page_fault"
	// RASFatal is an uncorrectable hardware error that takes the GPU down.
	RASFatal EventKind = "ras_fatal"
	// RASPoison is corrupt data that was marked as such, or then used.
	RASPoison EventKind = "ras_poison"
	// AERCorrectable is a PCIe error that the link recovered from.
	AERCorrectable EventKind = "aer_correctable"
	// AERNonFatal is a PCIe error that lost a transaction.
	AERNonFatal EventKind = "aer_nonfatal"
	// AERFatal is a PCIe error that made the link unreliable.
	AERFatal EventKind = "aer_fatal"
	// ThermalThrottle is the firmware's warning that it slows a hot GPU.
	ThermalThrottle EventKind = "thermal_throttle"

	// The events of the kinds below always carry their Impact and Remedy.

	// SXid is an error report about an NVSwitch. Its code says which.
	SXid EventKind = "sxid"
	// Recovery is a reset of the whole GPU that succeeded, or a driver that started on it.
	Recovery EventKind = "recovery"
	// Hang is a queue or firmware that does not answer the driver.
	Hang EventKind = "hang"
	// EngineReset is a reset of one engine or queue.
	EngineReset EventKind = "engine_reset"
	// DeviceLost is a GPU that left the bus, or that its driver gave up.
	DeviceLost EventKind = "device_lost"
	// StartFailed is a driver that could not start or resume a GPU.
	StartFailed EventKind = "start_failed"
	// RASUncorrectable is an uncorrectable error that was counted for one block of the GPU.
	RASUncorrectable EventKind = "ras_uncorrectable"
	// BadPageLimit is a count of retired pages that is near or past the driver's limit.
	BadPageLimit EventKind = "bad_page_limit"
	// Overheat is a temperature at which the driver shuts the GPU or the node down.
	Overheat EventKind = "overheat"
	// DriverError is any other error that the driver logs about a GPU.
	DriverError EventKind = "driver_error"
	// NICError is an error that a NIC's driver logs. It is NodeWide, with the NIC's address.
	NICError EventKind = "nic_error"
	// NICRecovery is that driver's report that the NIC works again.
	NICRecovery EventKind = "nic_recovery"
)

// Event is something that happened to a device. Unlike a sample, it is not
// replaced by the next one.
type Event struct {
	Device  device.Key
	Time    time.Time
	Kind    EventKind
	Code    uint64
	Message string
	// Impact and Remedy are set where Kind alone does not tell them.
	Impact Impact
	Remedy Remedy
	// Recovered is set if the event shows that a reset of the whole GPU has succeeded.
	Recovered bool
	// SetsRecoveryAction is set if it tells of a change of field.RecoveryAction.
	SetsRecoveryAction bool
	// NodeWide is set if it concerns no single GPU. Device is then the switch or NIC that
	// reported it, or zero.
	NodeWide bool
	// Past marks a record from before the daemon started. It is listed with the
	// time at which it happened, but is not counted.
	Past bool
	// Record is the number of its record in the kernel log, from 1 at each boot. It is 0
	// for an event from elsewhere.
	Record uint64
	// Count is how many occurrences it stands for. Zero means one.
	Count uint64
	// Source names the source that saw it. What two sources see counts once.
	Source string
	// HiveWide is set if it may have happened to any GPU of the device's XGMI
	// hive, because the driver keeps one count or prints one line for them all.
	HiveWide bool
}
