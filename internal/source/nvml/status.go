package nvml

import "github.com/rdcd/rdcd/internal/source"

// status is an nvmlReturn_t.
type status uint32

const (
	success               status = 0
	invalidArgument       status = 2
	notSupported          status = 3
	noPermission          status = 4
	notFound              status = 6
	insufficientSize      status = 7
	driverNotLoaded       status = 9
	noFunction            status = 13
	gpuLost               status = 15
	resetRequired         status = 16
	versionMismatch       status = 18
	structVersionMismatch status = 25
	deprecated            status = 26
	notReady              status = 27

	// sentinel is ours: the call succeeded, and gave NVML's "not available".
	sentinel status = 1 << 31
)

var reasons = map[status]source.Reason{
	// A link, sensor or clock that a GPU lacks is an invalid argument.
	invalidArgument: source.Unsupported,
	notSupported:    source.Unsupported,
	noFunction:      source.Unsupported,
	deprecated:      source.Unsupported,
	notFound:        source.Unsupported,
	noPermission:    source.Denied,
	gpuLost:         source.Lost,
	resetRequired:   source.Busy,
	notReady:        source.Busy,
}

var initFixes = map[status]string{
	driverNotLoaded: "load the nvidia kernel module",
	noPermission:    "give the daemon access to /dev/nvidiactl and /dev/nvidia0 onwards",
	versionMismatch: "the library and the kernel module are of different versions; reload the module or reboot",
}

// absent explains a failed call, in the library's own words.
func (s *Source) absent(st status) source.Value {
	if st == sentinel {
		return source.Absent(source.Unsupported, "NVML has no value for it")
	}
	why, seen := s.absences[st]
	if !seen {
		reason, known := reasons[st]
		if !known {
			reason = source.Failed
		}
		why = source.Absent(reason, "NVML: "+s.api.ErrorString(st))
		if st < 1000 {
			s.absences[st] = why
		}
	}
	return why
}
