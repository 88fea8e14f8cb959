// The core of the Level Zero double.
#include "node.h"

static int started, started_with_sysman;

ze_result_t zeInit(ze_init_flags_t flags) {
  RECORD();
  usleep(10000); // long enough for a second thread to come in
  started = 1, started_with_sysman = getenv("ZES_ENABLE_SYSMAN") != NULL;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zelLoaderGetVersions(size_t *count, zel_component_version_t *versions) {
  zel_component_version_t all[] = {{"tracing layer", ZE_API_VERSION_1_3, {9, 9, 9}}, {"loader", ZE_API_VERSION_1_3, {1, 17, 44}}};
  if (versions) memcpy(versions, all, sizeof all);
  *count = 2;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *out) {
  if (!started) abort();
  ANSWER();
  return give_drivers(count, out);
}

ze_result_t zeDriverGetApiVersion(ze_driver_handle_t driver, ze_api_version_t *version) {
  *version = ZE_API_VERSION_1_3;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetProperties(ze_driver_handle_t driver, ze_driver_properties_t *p) {
  BLANK(p, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
  p->driverVersion = (void *)driver == drivers[0] ? 17004696 : 17002000;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetExtensionProperties(ze_driver_handle_t driver, uint32_t *count, ze_driver_extension_properties_t *out) {
  ze_driver_extension_properties_t all[] = {{ZE_PCI_PROPERTIES_EXT_NAME, 1}, {ZE_EU_COUNT_EXT_NAME, 1}};
  if (out) memcpy(out, all, sizeof all);
  *count = 2;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out) { return give_devices(driver, count, out); }

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *p) {
  BLANK(p, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  describe((struct gpu *)device, p);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetModuleProperties(ze_device_handle_t device, ze_device_module_properties_t *p) {
  BLANK(p, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
  p->spirvVersionSupported = ZE_MAKE_VERSION(1, 2);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDevicePciGetPropertiesExt(ze_device_handle_t device, ze_pci_ext_properties_t *p) {
  struct gpu *g = (struct gpu *)device;
  if (g == &gpus[1] && control("lost", 0)) return ZE_RESULT_ERROR_DEVICE_LOST;
  BLANK(p, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES);
  p->address = (ze_pci_address_ext_t){g->domain, g->bus, g->device, 0};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *count, ze_device_memory_properties_t *out) {
  struct gpu *g = (struct gpu *)device;
  *count = g->tiles ? g->tiles : 1;
  for (uint32_t i = 0; out && i < *count; i++) {
    BLANK(&out[i], ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    out[i].totalSize = g->memory;
  }
  return ZE_RESULT_SUCCESS;
}

// A context counts what is allocated in it.
ze_result_t zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *desc, ze_context_handle_t *context) {
  RECORD();
  EXPECT(desc, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
  *context = calloc(1, sizeof(int));
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextDestroy(ze_context_handle_t context) {
  RECORD();
  if (*(int *)context) return ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE;
  free(context);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t allocate(ze_context_handle_t context, size_t size, size_t alignment, void **memory) {
  ++*(int *)context;
  return posix_memalign(memory, alignment, size) ? ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT : ZE_RESULT_SUCCESS;
}

ze_result_t zeMemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t *host, size_t size, size_t alignment, void **memory) {
  RECORD();
  EXPECT(host, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  return allocate(context, size, alignment, memory);
}

ze_result_t zeMemAllocDevice(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc, size_t size, size_t alignment,
                             ze_device_handle_t device, void **memory) {
  RECORD();
  EXPECT(desc, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  if (size > ((struct gpu *)device)->memory) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  return allocate(context, size, alignment, memory);
}

ze_result_t zeMemAllocShared(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc, const ze_host_mem_alloc_desc_t *host,
                             size_t size, size_t alignment, ze_device_handle_t device, void **memory) {
  RECORD();
  EXPECT(desc, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  EXPECT(host, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  if (size > ((struct gpu *)device)->memory) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  return allocate(context, size, alignment, memory);
}

ze_result_t zeMemFree(ze_context_handle_t context, void *memory) {
  RECORD();
  --*(int *)context;
  free(memory);
  return ZE_RESULT_SUCCESS;
}

// Debian 12's headers are older than the ray-tracing extension.
#ifndef ZE_RTAS_BUILDER_EXP_NAME
#define ZE_STRUCTURE_TYPE_RTAS_BUILDER_EXP_DESC 0x0002000E
#define ZE_RTAS_BUILDER_EXP_VERSION_1_0 ZE_MAKE_VERSION(1, 0)
typedef void *ze_rtas_builder_exp_handle_t;
typedef struct {
  ze_structure_type_t stype;
  const void *pNext;
  uint32_t builderVersion;
} ze_rtas_builder_exp_desc_t;
#endif

ze_result_t zeRTASBuilderCreateExp(ze_driver_handle_t driver, const ze_rtas_builder_exp_desc_t *desc, ze_rtas_builder_exp_handle_t *builder) {
  RECORD();
  EXPECT(desc, ZE_STRUCTURE_TYPE_RTAS_BUILDER_EXP_DESC);
  if (desc->builderVersion != ZE_RTAS_BUILDER_EXP_VERSION_1_0) return ZE_RESULT_ERROR_INVALID_ENUMERATION;
  *builder = malloc(1);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeRTASBuilderDestroyExp(ze_rtas_builder_exp_handle_t builder) {
  RECORD();
  free(builder);
  return ZE_RESULT_SUCCESS;
}

// UNCALLED exports a name whatever its type in the headers.
#define QUOTE(name) #name
#define UNCALLED(name) void uncalled_##name(void) __asm__(QUOTE(name)); void uncalled_##name(void) { abort(); }
UNCALLED(zeDriverRTASFormatCompatibilityCheckExp)
UNCALLED(zeRTASBuilderGetBuildPropertiesExp)
UNCALLED(zeRTASBuilderBuildExp)
UNCALLED(zeRTASParallelOperationCreateExp)
UNCALLED(zeRTASParallelOperationDestroyExp)
UNCALLED(zeRTASParallelOperationGetPropertiesExp)
UNCALLED(zeRTASParallelOperationJoinExp)

#include "sysman.h"
