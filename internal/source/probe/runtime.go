package probe

import (
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Runtime is what HIP or HSA has told.
type Runtime struct {
	Library  source.Library
	Devices  []device.Device
	Findings []source.Finding
}

// Refused records that the runtime would not start.
func (r *Runtime) Refused(cause string) {
	r.Library.State = source.InitFailed
	r.Library.Detail = cause + "; look for amdgpu in dmesg, and check that this ROCm release supports the driver"
}

// Unidentified records a device that has no address.
func (r *Runtime) Unidentified(text string) {
	r.Findings = append(r.Findings, source.Finding{
		Severity: source.Fault, Code: "device_unidentified", Text: text,
		Fix: "look for amdgpu in dmesg; the GPU may need a reset",
	})
}

// Report takes the kernel's devices, which tell partitions from PCI functions.
func (r *Runtime) Report(kernel []device.Device) source.Report {
	report := Report(r.Library, r.Findings...)
	report.Vendor = device.AMD
	report.Devices = locate(r.Devices, kernel)
	if report.State == source.Ready && len(r.Devices)+len(r.Findings) == 0 {
		report.Detail = "no device"
	}
	return report
}
