package hip

import (
	"fmt"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	testBytes    = 1 << 20
	attachGlobal = 1 // hipMemAttachGlobal
)

type memoryAPI struct {
	SetDevice     func(device int32) status                                `sym:"hipSetDevice"`
	Malloc        func(address *uintptr, size uint64) status               `sym:"hipMalloc"`
	HostMalloc    func(address *uintptr, size uint64, flags uint32) status `sym:"hipHostMalloc"`
	MallocManaged func(address *uintptr, size uint64, flags uint32) status `sym:"hipMallocManaged"`
	Free          func(address uintptr) status                             `sym:"hipFree"`
	HostFree      func(address uintptr) status                             `sym:"hipHostFree"`
}

// testAllocation allocates and frees each kind of memory on one device.
func (s *loaded) testAllocation(index int32, address device.Address) source.Finding {
	where := fmt.Sprintf("HIP device %d (%s)", index, address)
	m, err := dl.Bind[memoryAPI](s.library)
	if err != nil {
		return source.Finding{Severity: source.Warning, Code: "allocation_untried", Text: where + " was not tried: " + err.Error(), Fix: "install ROCm 5 or later"}
	}
	if failures := s.allocate(m, index); failures != nil {
		return source.Finding{
			Severity: source.Fault, Code: "allocation_failed", Text: where + ": " + strings.Join(failures, "; "),
			Fix: "check that no job holds all of its memory, and look for amdgpu in dmesg",
		}
	}
	return source.Finding{Severity: source.Note, Code: "allocation_passed", Text: where + " allocated and freed host, device and shared memory"}
}

func (s *loaded) allocate(m *memoryAPI, index int32) (failures []string) {
	if err := s.check("hipSetDevice", m.SetDevice(index)); err != nil {
		return []string{err.Error()}
	}
	for _, kind := range []struct {
		name string
		get  func(*uintptr) status
		free func(uintptr) status
	}{
		{"host", func(p *uintptr) status { return m.HostMalloc(p, testBytes, 0) }, m.HostFree},
		{"device", func(p *uintptr) status { return m.Malloc(p, testBytes) }, m.Free},
		{"shared", func(p *uintptr) status { return m.MallocManaged(p, testBytes, attachGlobal) }, m.Free},
	} {
		var memory uintptr
		err := s.check("allocating "+kind.name+" memory", kind.get(&memory))
		if err == nil {
			err = s.check("freeing "+kind.name+" memory", kind.free(memory))
		}
		if err != nil {
			failures = append(failures, err.Error())
		}
	}
	return failures
}
