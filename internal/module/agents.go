package module

import (
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/rdcd/rdcd/internal/dl"
)

// profilerSDK is the part of rocprofiler-sdk that says which GPUs it can sample.
type profilerSDK struct {
	QueryAgents func(version uint32, callback, agentSize, cookie uintptr) uint32 `sym:"rocprofiler_query_available_agents"`
}

// sdkAgent mirrors the start of rocprofiler_agent_v0_t.
type sdkAgent struct {
	_     [2]uint64
	Type  uint32
	_     [43]uint32
	GPUID uint64
}

const (
	agentInfoVersion0 = 1
	agentTypeGPU      = 2
)

// sampledGPUs returns the KFD ids of the GPUs that the module's copy of the SDK lists,
// or nil if it cannot be asked. It is called once, since its callback is never freed.
func sampledGPUs(library *dl.Library) (ids []uint32) {
	sdk, err := dl.Bind[profilerSDK](library)
	if err != nil {
		return nil
	}
	collect := purego.NewCallback(func(_ uint32, agents **sdkAgent, count, _ uintptr) uintptr {
		for _, agent := range unsafe.Slice(agents, count) {
			if agent.Type == agentTypeGPU {
				ids = append(ids, uint32(agent.GPUID))
			}
		}
		return 0
	})
	if sdk.QueryAgents(agentInfoVersion0, collect, unsafe.Sizeof(sdkAgent{}), 0) != 0 {
		return nil
	}
	return ids
}
