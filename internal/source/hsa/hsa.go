// Package hsa asks ROCm's HSA runtime for its GPU agents. It runs in a worker,
// whose end is what releases them.
package hsa

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// Name is the name of this source.
const Name = "hsa"

const (
	soname  = "libhsa-runtime64.so"
	install = "install ROCm's hsa-rocr or the distribution's libhsa-runtime64, or set --rocm-path"
)

// Config says where to find the library.
type Config struct {
	ROCmPath string
}

type runtime struct {
	*api
	probe.Runtime
	library *dl.Library
}

// Open asks HSA once. The kernel's devices tell partitions from PCI functions.
// Every failure is a state of the report that it returns.
func Open(c Config, kernel []device.Device) source.Component {
	s := new(runtime)
	s.api, s.library, s.Library = probe.Load[api](dl.ROCm(c.ROCmPath), probe.Wanted{Name: Name, File: soname, IfMissing: install, IfIncomplete: "install ROCm 5 or later"})
	if s.api != nil {
		s.enumerate()
	}
	return s.Report(kernel)
}

func (s *runtime) enumerate() {
	// The runtime itself tells only which version of the HSA standard it follows.
	s.Library.Version = dl.FileVersion(s.library.Path)
	if st := s.Init(); st == outOfResources {
		return
	} else if st != success {
		s.Refused(s.explain("hsa_init", st))
		return
	}
	agents, st := collect(s.IterateAgents)
	if st != success {
		s.Refused(s.explain("hsa_iterate_agents", st))
		return
	}
	var isas []string
	for index, agent := range agents {
		if kind, _ := s.AgentInfo.number(agent, agentDevice); kind != deviceGPU {
			continue
		}
		d, located := s.identify(agent)
		if !located {
			s.Unidentified(fmt.Sprintf("HSA gives no PCI address for its agent %d", index))
			continue
		}
		s.Devices = append(s.Devices, d)
		if isa := s.isa(agent); isa != "" && !slices.Contains(isas, isa) {
			isas = append(isas, isa)
		}
	}
	if isas != nil {
		s.Library.Facts = []source.Fact{{Name: "agent_isas", Value: strings.Join(isas, ",")}}
	}
}

// identify needs only the address. Any other answer that fails is left unknown.
func (s *runtime) identify(agent handle) (device.Device, bool) {
	number := func(attribute uint32) uint32 {
		n, _ := s.AgentInfo.number(agent, attribute)
		return uint32(n)
	}
	location, hasLocation := s.AgentInfo.number(agent, agentLocation)
	domain, hasDomain := s.AgentInfo.number(agent, agentDomain)
	d := device.Device{
		// This is KFD's location_id, whose top bits may hold the partition.
		Key: device.Key{
			PCI:       device.Address{Domain: uint32(domain), Bus: uint8(location >> 8), Device: uint8(location >> 3 & 31), Function: uint8(location & 7)},
			Partition: int32(location >> 28 & 15),
		},
		Vendor:       device.AMD,
		Name:         strings.TrimSpace(s.AgentInfo.text(agent, agentProductName)),
		Architecture: s.AgentInfo.text(agent, agentName),
		UUID:         probe.UniqueID(strings.TrimPrefix(s.AgentInfo.text(agent, agentUUID), "GPU-")),
		PCIDeviceID:  uint16(number(agentChipID)),
		ComputeUnits: number(agentComputeUnits),
		KFDGPUID:     number(agentKFDID),
		MemoryBytes:  s.memory(agent),
	}
	if node, ok := s.AgentInfo.number(agent, agentDriverNode); ok {
		d.KFDNode = device.Some(uint32(node))
	}
	return d, hasLocation && hasDomain
}

func (s *runtime) isa(agent handle) string {
	isa, ok := s.AgentInfo.number(agent, agentISA)
	if !ok {
		return ""
	}
	if length, ok := s.ISAInfo.number(handle(isa), isaNameLength); !ok || length >= uint64(unsafe.Sizeof(answer{})) {
		return ""
	}
	return s.ISAInfo.text(handle(isa), isaName)
}

// memory is the size of the largest global pool: the others are the same memory
// with other coherence.
func (s *runtime) memory(agent handle) (bytes uint64) {
	pools, _ := collect(func(callback, data uintptr) status { return s.IteratePools(agent, callback, data) })
	for _, pool := range pools {
		if segment, ok := s.PoolInfo.number(pool, poolSegment); ok && segment == segmentGlobal {
			size, _ := s.PoolInfo.number(pool, poolSize)
			bytes = max(bytes, size)
		}
	}
	return bytes
}
