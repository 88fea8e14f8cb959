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
	// NodeWide is set if it concerns no single GPU. Device is then the switch that
	// reported it, or zero.
	NodeWide bool
	// Past marks a record from before the daemon started. It is listed, but is
	// neither counted nor a reason for an alarm.
	Past bool
	// Count is how many occurrences it stands for. Zero means one.
	Count uint64
	// Source names the source that saw it. What two sources see counts once.
	Source string
	// HiveWide is set if it may have happened to any GPU of the device's XGMI
	// hive, because the driver keeps one count for them all.
	HiveWide bool
}
