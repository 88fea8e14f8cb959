package hsa

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

type status uint32

const (
	success        status = 0
	outOfResources status = 0x1008 // from hsa_init, it means that /dev/kfd did not open
)

// handle is an agent, an ISA or a memory pool: in C, a struct of one integer.
type handle uint64

type getter func(of handle, attribute uint32, value unsafe.Pointer) status

// api is what discovery needs. It binds whole or not at all.
type api struct {
	Init          func() status                                     `sym:"hsa_init"`
	IterateAgents func(callback, data uintptr) status               `sym:"hsa_iterate_agents"`
	AgentInfo     getter                                            `sym:"hsa_agent_get_info"`
	ISAInfo       getter                                            `sym:"hsa_isa_get_info_alt"`
	IteratePools  func(agent handle, callback, data uintptr) status `sym:"hsa_amd_agent_iterate_memory_pools"`
	PoolInfo      getter                                            `sym:"hsa_amd_memory_pool_get_info"`
	StatusString  func(st status, text **byte) status               `sym:"hsa_status_string,optional"`
}

// Attributes, and the values of some.
const (
	agentName         = 0
	agentDevice       = 17
	agentISA          = 19
	agentChipID       = 0xA000
	agentComputeUnits = 0xA002
	agentDriverNode   = 0xA004
	agentLocation     = 0xA006
	agentProductName  = 0xA009
	agentDomain       = 0xA00F
	agentUUID         = 0xA011
	agentKFDID        = 0xA112 // newer runtimes only
	deviceGPU         = 1

	isaNameLength = 0
	isaName       = 1

	poolSegment   = 0
	poolSize      = 2
	segmentGlobal = 0
)

// answer has room to spare for any attribute that is asked for.
type answer [32]uint64

// number returns an attribute of up to 64 bits.
func (get getter) number(of handle, attribute uint32) (uint64, bool) {
	a := new(answer)
	if get(of, attribute, unsafe.Pointer(a)) != success {
		return 0, false
	}
	return a[0], true
}

func (get getter) text(of handle, attribute uint32) string {
	a := new(answer)
	if get(of, attribute, unsafe.Pointer(a)) != success {
		return ""
	}
	return unix.ByteSliceToString((*[unsafe.Sizeof(*a)]byte)(unsafe.Pointer(a))[:])
}

func (a *api) explain(call string, st status) string {
	var text *byte
	if a.StatusString != nil && a.StatusString(st, &text) == success && text != nil {
		return fmt.Sprintf("%s: %s", call, unix.BytePtrToString(text))
	}
	return fmt.Sprintf("%s: error %#x", call, uint32(st))
}

// maxHandles ends an iteration that a broken runtime would not.
const maxHandles = 4096

// A C callback is never freed, so one serves every iteration, in turn.
var (
	collecting sync.Mutex
	collected  []handle
	collector  = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(h handle, _ uintptr) uintptr {
			if len(collected) == maxHandles {
				return uintptr(outOfResources)
			}
			collected = append(collected, h)
			return uintptr(success)
		})
	})
)

// collect returns the handles that an iteration calls back with.
func collect(iterate func(callback, data uintptr) status) ([]handle, status) {
	collecting.Lock()
	defer collecting.Unlock()
	collected = nil
	st := iterate(collector(), 0)
	return collected, st
}
