// The double as a driver, for a real loader to load through ZE_ENABLE_ALT_DRIVERS.
// The tables that are not filled here come from a file that Driver writes.
#include "loader.c"

#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>

#define TABLE(getter, type, ...)                           \
  ze_result_t getter(ze_api_version_t version, type *t) {  \
    __VA_ARGS__;                                           \
    return ZE_RESULT_SUCCESS;                              \
  }

TABLE(zeGetGlobalProcAddrTable, ze_global_dditable_t, t->pfnInit = zeInit)
TABLE(zeGetDriverProcAddrTable, ze_driver_dditable_t, t->pfnGet = zeDriverGet, t->pfnGetApiVersion = zeDriverGetApiVersion,
      t->pfnGetProperties = zeDriverGetProperties, t->pfnGetExtensionProperties = zeDriverGetExtensionProperties)
TABLE(zeGetDeviceProcAddrTable, ze_device_dditable_t, t->pfnGet = zeDeviceGet, t->pfnGetProperties = zeDeviceGetProperties,
      t->pfnGetModuleProperties = zeDeviceGetModuleProperties, t->pfnGetMemoryProperties = zeDeviceGetMemoryProperties,
      t->pfnPciGetPropertiesExt = zeDevicePciGetPropertiesExt)
TABLE(zeGetContextProcAddrTable, ze_context_dditable_t, t->pfnCreate = zeContextCreate, t->pfnDestroy = zeContextDestroy)
TABLE(zeGetMemProcAddrTable, ze_mem_dditable_t, t->pfnAllocHost = zeMemAllocHost, t->pfnAllocDevice = zeMemAllocDevice,
      t->pfnAllocShared = zeMemAllocShared, t->pfnFree = zeMemFree)
TABLE(zesGetDeviceProcAddrTable, zes_device_dditable_t, t->pfnGetProperties = zesDeviceGetProperties,
      t->pfnPciGetProperties = zesDevicePciGetProperties, t->pfnEnumMemoryModules = zesDeviceEnumMemoryModules)
TABLE(zesGetMemoryProcAddrTable, zes_memory_dditable_t, t->pfnGetProperties = zesMemoryGetProperties, t->pfnGetState = zesMemoryGetState)
