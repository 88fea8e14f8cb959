// An HSA runtime, compiled against its own headers. Agent 1 is a CPU, and the GPUs follow.
#include <stdbool.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#define NAME "hsa"
#include "node.h"

// Handles use all of their 64 bits, as addresses do.
#define BASE 0x7f0000000000ull
#define GPU(handle) (&gpus[((handle) & 0xff) - 2])
#define GIVE(type, n) *(type *)value = (n); return HSA_STATUS_SUCCESS
#define PRINT(size, ...) snprintf(value, size, __VA_ARGS__); return HSA_STATUS_SUCCESS
#define ISA "amdgcn-amd-amdhsa--"

hsa_status_t hsa_init(void) { return start(); }
hsa_status_t hsa_status_string(hsa_status_t status, const char **text) { *text = "HSA_STATUS_ERROR: A generic error"; return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t, void *), void *data) {
	hsa_status_t status = FAILS ? HSA_STATUS_ERROR : HSA_STATUS_SUCCESS;
	for (int i = 1; i <= count + 1 && !status; i++) status = callback((hsa_agent_t){BASE + i}, data);
	return status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
	if ((agent.handle & ~0xffull) != BASE) return HSA_STATUS_ERROR_INVALID_AGENT;
	bool cpu = agent.handle == BASE + 1;
	if (attribute == HSA_AGENT_INFO_DEVICE) { GIVE(hsa_device_type_t, cpu ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU); }
	if (cpu) { GIVE(uint32_t, 0); }
	if (FAILS) return HSA_STATUS_ERROR;
	struct gpu *g = GPU(agent.handle);
	switch ((int)attribute) {
	case HSA_AGENT_INFO_NAME: PRINT(64, "%s", g->architecture);
	case HSA_AGENT_INFO_ISA: GIVE(hsa_isa_t, (hsa_isa_t){agent.handle});
	case HSA_AMD_AGENT_INFO_PRODUCT_NAME: PRINT(64, "Test GPU");
	case HSA_AMD_AGENT_INFO_CHIP_ID: GIVE(uint32_t, 0x74a1);
	case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: GIVE(uint32_t, g->units);
	case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: GIVE(uint32_t, g->node);
	case HSA_AMD_AGENT_INFO_BDFID: GIVE(uint32_t, g->location);
	case HSA_AMD_AGENT_INFO_DOMAIN: GIVE(uint32_t, g->domain);
#ifdef ROCM6
	case HSA_AMD_AGENT_INFO_DRIVER_UID: GIVE(uint32_t, 1000 + g->node);
#endif
	case HSA_AMD_AGENT_INFO_UUID:
		if (!g->id) { PRINT(21, "GPU-XX"); }
		PRINT(21, "GPU-%016" PRIx64, g->id);
	default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	}
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *value) {
	const char *architecture = GPU(isa.handle)->architecture;
	if (attribute == HSA_ISA_INFO_NAME_LENGTH) { GIVE(uint32_t, sizeof ISA + strlen(architecture)); }
	if (attribute == HSA_ISA_INFO_NAME) { PRINT(64, ISA "%s", architecture); }
	return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

// A GPU has its memory twice, coarse and fine grained, and a group segment.
hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*callback)(hsa_amd_memory_pool_t, void *), void *data) {
	hsa_status_t status = HSA_STATUS_SUCCESS;
	for (int i = 0; i < 3 && !status; i++) status = callback((hsa_amd_memory_pool_t){agent.handle | i << 8}, data);
	return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void *value) {
	bool group = (pool.handle >> 8 & 3) == 2;
	if (attribute == HSA_AMD_MEMORY_POOL_INFO_SEGMENT) { GIVE(hsa_amd_segment_t, group ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL); }
	if (attribute == HSA_AMD_MEMORY_POOL_INFO_SIZE) { GIVE(size_t, group ? 65536 : GPU(pool.handle)->bytes); }
	return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}
