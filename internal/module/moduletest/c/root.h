/* How a double reads its settings and records its calls: through files in the
   ROCm root that it was loaded from, LEVELS folders up. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

static inline FILE* root_file(const char* name, const char* mode) {
  Dl_info self;
  char path[4096 + 64];
  dladdr((void*)root_file, &self);
  if (!realpath(self.dli_fname, path)) return NULL;
  for (int i = 0; i <= LEVELS; i++) *strrchr(path, '/') = 0;
  return fopen(strcat(strcat(path, "/"), name), mode);
}

static inline int setting(const char* name) {
  int n = 0;
  FILE* f = root_file(name, "r");
  if (f && fscanf(f, "%d", &n) != 1) n = 0;
  if (f) fclose(f);
  return n;
}

static inline void record(const char* format, ...) {
  FILE* f = root_file("calls", "a");
  if (!f) return;
  va_list args;
  va_start(args, format);
  vfprintf(f, format, args);
  va_end(args);
  fputc('\n', f);
  fclose(f);
}

/* A GPU or partition. The file lists them in AMD SMI's order. */
typedef struct {
  unsigned socket, node, gpu_id, kfd_fails;
  unsigned long long bdf;
} gpu_t;

#define MAX_GPUS 256

static inline int read_gpus(gpu_t* g) {
  int n = 0;
  FILE* f = root_file("gpus", "r");
  while (f && n < MAX_GPUS &&
         fscanf(f, "%u %u %u %u %llu", &g[n].socket, &g[n].node, &g[n].gpu_id, &g[n].kfd_fails, &g[n].bdf) == 5)
    n++;
  if (f) fclose(f);
  return n;
}
