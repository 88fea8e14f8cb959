// A double of comgr. INIT is a statement that its first call runs, and BROKEN
// the index of an ISA whose name it cannot give.
#include <amd_comgr.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef INIT
#define INIT
#endif
#ifndef BROKEN
#define BROKEN 99
#endif

static const char *isas[] = {
    "amdgcn-amd-amdhsa--gfx900+xnack",  "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "amdgcn-amd-amdhsa--gfx90a:xnack+",
    "amdgcn-amd-amdhsa--gfx9-generic", "amdgcn-amd-amdhsa--gfx11-generic",
};

void amd_comgr_get_version(size_t *major, size_t *minor) {
  INIT;
  *major = 3, *minor = 1;
}

amd_comgr_status_t amd_comgr_get_isa_count(size_t *count) {
  *count = sizeof isas / sizeof *isas;
  return AMD_COMGR_STATUS_SUCCESS;
}

amd_comgr_status_t amd_comgr_get_isa_name(size_t index, const char **name) {
  if (index == BROKEN) return AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT;
  *name = isas[index];
  return AMD_COMGR_STATUS_SUCCESS;
}
