// A double of any of ROCm's libraries, chosen by macros. Whatever would start
// a GPU runtime or use a GPU aborts.
#include <stdlib.h>

#define UNCALLED(name) void name(void) { abort(); }

#ifdef FIRST
UNCALLED(FIRST)
#endif
#ifdef SECOND
UNCALLED(SECOND)
#endif

#ifdef RCCL
int ncclGetVersion(int *version) {
  *version = RCCL;
  return 0;
}

// HIP starts as it registers a library's GPU code, if it is told not to wait.
__attribute__((constructor)) static void register_code(void) {
  if (getenv("HIP_ENABLE_DEFERRED_LOADING")) abort();
}
#endif

#ifdef NEEDS
void NEEDS(void);
void use(void) { NEEDS(); }
#endif
