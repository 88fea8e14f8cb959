/* A stand-in for libamd_smi. A handle is a position plus one. */
#define LEVELS 1
#include "root.h"

enum { SUCCESS = 0, NOT_SUPPORTED = 2, NOT_INIT = 32 };

static gpu_t gpus[MAX_GPUS];
static int count = -1;

int amdsmi_init(uint64_t flags) {
  record("amdsmi_init %lu", flags);
  int status = setting("smi_status");
  if (status == SUCCESS && flags == 2) count = read_gpus(gpus);
  return status;
}

int amdsmi_get_socket_handles(uint32_t* n, void** handles) {
  if (count < 0) return NOT_INIT;
  uint32_t sockets = count ? gpus[count - 1].socket + 1 : 0;
  if (!handles || sockets < *n) *n = sockets;
  for (uintptr_t i = 0; handles && i < *n; i++) handles[i] = (void*)(i + 1);
  return SUCCESS;
}

int amdsmi_get_processor_handles(void* socket, uint32_t* n, void** handles) {
  uint32_t found = 0;
  for (intptr_t i = 0; i < count; i++) {
    if (gpus[i].socket + 1 != (uintptr_t)socket || (handles && found == *n)) continue;
    if (handles) handles[found] = (void*)(i + 1);
    found++;
  }
  *n = found;
  return SUCCESS;
}

int amdsmi_get_gpu_bdf_id(void* processor, uint64_t* id) {
  *id = gpus[(uintptr_t)processor - 1].bdf;
  return SUCCESS;
}

int amdsmi_get_gpu_kfd_info(void* processor, amdsmi_kfd_info_t* info) {
  gpu_t* g = &gpus[(uintptr_t)processor - 1];
  if (g->kfd_fails) return NOT_SUPPORTED;
  *info = (amdsmi_kfd_info_t){.kfd_id = g->gpu_id, .node_id = g->node};
  return SUCCESS;
}
