package levelzero

import (
	"fmt"

	"github.com/rdcd/rdcd/internal/source"
)

// result is a ze_result_t.
type result uint32

const (
	success               result = 0
	deviceLost            result = 0x70000001
	outOfHostMemory       result = 0x70000002
	outOfDeviceMemory     result = 0x70000003
	needsReset            result = 0x70000006
	lowPower              result = 0x70000007
	noPermission          result = 0x70010000
	notAvailable          result = 0x70010001
	dependencyUnavailable result = 0x70020000
	uninitialized         result = 0x78000001
	unsupportedVersion    result = 0x78000002
	unsupportedFeature    result = 0x78000003
	invalidSize           result = 0x78000008
)

var meanings = map[result]struct {
	words  string
	reason source.Reason
}{
	deviceLost:            {"device lost", source.Lost},
	outOfHostMemory:       {"out of host memory", source.Failed},
	outOfDeviceMemory:     {"out of device memory", source.Failed},
	needsReset:            {"the device needs a reset", source.Busy},
	lowPower:              {"the device is in a low power state", source.Suspended},
	noPermission:          {"insufficient permissions", source.Denied},
	notAvailable:          {"not available", source.Unsupported},
	dependencyUnavailable: {"a dependency is unavailable", source.Unsupported},
	// The loader also answers this for a call that the driver lacks.
	uninitialized:      {"no driver answers", source.Unsupported},
	unsupportedVersion: {"unsupported version", source.Unsupported},
	unsupportedFeature: {"unsupported feature", source.Unsupported},
	invalidSize:        {"invalid size", source.Failed},
}

func (r result) String() string {
	if m, known := meanings[r]; known {
		return fmt.Sprintf("%s (%#x)", m.words, uint32(r))
	}
	return fmt.Sprintf("result %#x", uint32(r))
}

func (r result) reason() source.Reason {
	if m, known := meanings[r]; known {
		return m.reason
	}
	return source.Failed
}

func (r result) absent() source.Value { return source.Absent(r.reason(), "Sysman: "+r.String()) }

// of returns nil for success, or else an error that names the call.
func (r result) of(call string) error {
	if r == success {
		return nil
	}
	return &callError{call, r}
}

type callError struct {
	call   string
	result result
}

func (e *callError) Error() string { return e.call + ": " + e.result.String() }
