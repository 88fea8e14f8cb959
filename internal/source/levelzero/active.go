package levelzero

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	testBytes     = 64 << 10
	testAlignment = 64
)

// testAllocation allocates and frees host, device and shared memory for a GPU.
func (l *loader) testAllocation(g gpu) source.Finding {
	if l.api.CreateContext == nil || l.api.DestroyContext == nil {
		return source.Finding{
			Severity: source.Warning, Code: "allocation_untried",
			Text: fmt.Sprintf("%v: the Level Zero loader cannot make a context to allocate in", g.Key), Fix: installAdvice,
		}
	}
	if err := l.allocate(g); err != nil {
		return source.Finding{
			Severity: source.Fault, Code: "allocation_failed",
			Text: fmt.Sprintf("%v: %s", g.Key, strings.ReplaceAll(err.Error(), "\n", "; ")),
			Fix:  "see whether a job has filled the GPU's memory, and look in the kernel's log for a fault of i915 or xe",
		}
	}
	return source.Finding{
		Severity: source.Note, Code: "allocation_passed",
		Text: fmt.Sprintf("%v: Level Zero allocated and freed %d KiB each of host, device and shared memory", g.Key, testBytes>>10),
	}
}

// allocate tries every kind of memory, and names each that fails.
func (l *loader) allocate(g gpu) error {
	var context handle
	if err := l.api.CreateContext(g.driver, &descriptor{Type: typeContext}, &context).of("zeContextCreate"); err != nil {
		return err
	}
	onHost, onDevice := &allocation{Type: typeHostMemory}, &allocation{Type: typeDeviceMemory}
	var memory uintptr
	free := func(call string, r result) error {
		if r != success {
			return r.of(call)
		}
		return l.api.Free(context, memory).of("zeMemFree after " + call)
	}
	return errors.Join(
		free("zeMemAllocHost", l.api.AllocHost(context, onHost, testBytes, testAlignment, &memory)),
		free("zeMemAllocDevice", l.api.AllocDevice(context, onDevice, testBytes, testAlignment, g.handle, &memory)),
		free("zeMemAllocShared", l.api.AllocShared(context, onDevice, onHost, testBytes, testAlignment, g.handle, &memory)),
		l.api.DestroyContext(context).of("zeContextDestroy"),
	)
}
