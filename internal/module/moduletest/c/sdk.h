/* The start of rocprofiler-sdk's description of an agent, member for member. */
typedef struct {
  uint64_t size, id;
  enum { AGENT_NONE, AGENT_CPU, AGENT_GPU } type;
  uint32_t cpu_cores_count, simd_count, mem_banks_count, caches_count, io_links_count, cpu_core_id_base, simd_id_base;
  uint32_t max_waves_per_simd, lds_size_in_kb, gds_size_in_kb, num_gws, wave_front_size, num_xcc, cu_count;
  uint32_t array_count, num_shader_banks, simd_arrays_per_engine, cu_per_simd_array, simd_per_cu;
  uint32_t max_slots_scratch_cu, gfx_target_version;
  uint16_t vendor_id, device_id;
  uint32_t location_id, domain, drm_render_minor, num_sdma_engines, num_sdma_xgmi_engines, num_sdma_queues_per_engine;
  uint32_t num_cp_queues, max_engine_clk_ccompute, max_engine_clk_fcompute, sdma_fw_version, fw_version, capability;
  uint32_t cu_per_engine, max_waves_per_cu, family_id, workgroup_max_size, grid_max_size;
  uint64_t local_mem_size, hive_id, gpu_id;
} rocprofiler_agent_v0_t;

enum { AGENT_INFO_VERSION_NONE, AGENT_INFO_VERSION_0 };

typedef int (*rocprofiler_query_available_agents_cb_t)(int version, const void** agents, size_t count, void* user_data);
