// The node behind the double. Its first driver has a GPU of two tiles. Its
// second has a card, an integrated GPU, an NPU, and the first GPU once more.
//
// Files in FOLDER, each holding a number, control it:
//   NAME         the answer of the function NAME; -1 aborts and -2 hangs
//   ms           the counters' clock; without this file they follow real time
//   energy_base  microjoules added to each energy counter
//   tiles_only   the first GPU counts energy on its tiles alone; 2: on one tile
//   old_driver   extensions to power properties are ignored
//   lost         the card is lost
//   all_free     all memory is called free
//   nonsense     sensors give readings that cannot be true
#include <stdbool.h> // newer releases of the next header need it

#include <level_zero/loader/ze_loader.h>
#include <level_zero/zes_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define GiB (1ull << 30)
#define WHOLE (-1)

enum sort { END, POWER, SENSOR, CLOCK, MEMORY, ENGINE };

// value is in watts, degrees, megahertz, GiB in use, or percent.
struct part {
  enum sort sort;
  int kind, tile;
  double value;
};

struct gpu {
  const char *name, *serial;
  ze_device_type_t type;
  uint32_t id, flags, domain, bus, device, slices, tiles;
  uint64_t memory; // of each tile
  struct part parts[24];
};

static struct gpu gpus[] = {
    {"Test Max", "S-1", ZE_DEVICE_TYPE_GPU, 0x0bd5, 0, 1, 0x3a, 0, 8, 2, 64 * GiB, {
        {POWER, ZES_POWER_DOMAIN_PACKAGE, 0, 200}, {POWER, ZES_POWER_DOMAIN_PACKAGE, 1, 220},
        {POWER, ZES_POWER_DOMAIN_PACKAGE, WHOLE, 450}, {POWER, ZES_POWER_DOMAIN_CARD, WHOLE, 500},
        {SENSOR, ZES_TEMP_SENSORS_GLOBAL, WHOLE, 80}, {SENSOR, ZES_TEMP_SENSORS_GPU, 0, 61}, {SENSOR, ZES_TEMP_SENSORS_GPU, 1, 66.5},
        {SENSOR, ZES_TEMP_SENSORS_MEMORY, 0, 55}, {SENSOR, ZES_TEMP_SENSORS_MEMORY, 1, 52},
        {CLOCK, ZES_FREQ_DOMAIN_GPU, 0, 1600}, {CLOCK, ZES_FREQ_DOMAIN_GPU, 1, 1400}, {CLOCK, ZES_FREQ_DOMAIN_MEMORY, WHOLE, 3200},
        {MEMORY, ZES_MEM_LOC_DEVICE, 0, 10}, {MEMORY, ZES_MEM_LOC_DEVICE, 1, 2},
        {ENGINE, ZES_ENGINE_GROUP_COMPUTE_SINGLE, 0, 90}, {ENGINE, ZES_ENGINE_GROUP_COMPUTE_SINGLE, 0, 10},
        {ENGINE, ZES_ENGINE_GROUP_COMPUTE_SINGLE, 1, 50}, {ENGINE, ZES_ENGINE_GROUP_COPY_SINGLE, 1, 100},
        {ENGINE, ZES_ENGINE_GROUP_ALL, WHOLE, 100}}},
    {"Test Arc", "unknown", ZE_DEVICE_TYPE_GPU, 0x56a0, 0, 0, 3, 0, 4, 0, 16 * GiB, {
        {POWER, ZES_POWER_DOMAIN_PACKAGE, WHOLE, 40}, {SENSOR, ZES_TEMP_SENSORS_GPU, WHOLE, 45},
        {CLOCK, ZES_FREQ_DOMAIN_GPU, WHOLE, 2400}, {CLOCK, ZES_FREQ_DOMAIN_MEMORY, WHOLE, -1},
        {MEMORY, ZES_MEM_LOC_DEVICE, WHOLE, 1}, {ENGINE, ZES_ENGINE_GROUP_ALL, WHOLE, 102},
        {ENGINE, ZES_ENGINE_GROUP_MEDIA_DECODE_SINGLE, WHOLE, 30}, {ENGINE, ZES_ENGINE_GROUP_MEDIA_ENCODE_SINGLE, WHOLE, 20}}},
    {"Test Iris", "unknown", ZE_DEVICE_TYPE_GPU, 0x9a49, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED, 0, 0, 2, 1, 0, 30 * GiB, {
        {CLOCK, ZES_FREQ_DOMAIN_GPU, WHOLE, 0}, {MEMORY, ZES_MEM_LOC_SYSTEM, WHOLE, 5}}},
    {"Test NPU", "unknown", ZE_DEVICE_TYPE_VPU, 0x7d1d, 0, 0, 0, 11, 0, 0, 0, {{END}}},
};

static struct gpu *drivers[2][5] = {{&gpus[0]}, {&gpus[1], &gpus[2], &gpus[3], &gpus[0]}};

static long long control(const char *name, long long otherwise) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", FOLDER, name);
  FILE *f = fopen(path, "r");
  if (f) {
    if (fscanf(f, "%lld", &otherwise) != 1) abort();
    fclose(f);
  }
  return otherwise;
}

static void record(const char *name) {
  FILE *f = fopen(FOLDER "/calls", "a");
  fprintf(f, "%s\n", name);
  fclose(f);
}

static ze_result_t answer(const char *name) {
  long long code = control(name, 0);
  if (code == -1) abort();
  while (code == -2) pause();
  return code;
}

#define ANSWER() do { ze_result_t r = answer(__func__); if (r) return r; } while (0)
#define RECORD() do { record(__func__); ANSWER(); } while (0)
#define EXPECT(p, type) do { if ((p)->stype != (type) || (p)->pNext) return ZE_RESULT_ERROR_INVALID_ARGUMENT; } while (0)
// BLANK writes all of a struct, as a driver does.
#define BLANK(p, type) do { EXPECT(p, type); memset(p, 0, sizeof *(p)); (p)->stype = (type); } while (0)

static ze_result_t give(void **all, uint32_t n, uint32_t *count, void *out) {
  if (*count == 0 || *count > n) *count = n;
  if (out) memcpy(out, all, *count * sizeof *all);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t give_drivers(uint32_t *count, void *out) { return give((void *[]){drivers[0], drivers[1]}, 2, count, out); }

static ze_result_t give_devices(void *driver, uint32_t *count, void *out) {
  uint32_t n = 0;
  while (((void **)driver)[n]) n++;
  return give(driver, getenv("ZE_AFFINITY_MASK") ? 0 : n, count, out);
}

static void describe(struct gpu *g, ze_device_properties_t *p) {
  const char *hierarchy = getenv("ZE_FLAT_DEVICE_HIERARCHY");
  int tile = g->tiles && !(hierarchy && !strcmp(hierarchy, "COMPOSITE"));
  p->type = g->type, p->vendorId = 0x8086, p->deviceId = g->id;
  p->flags = g->flags | (tile ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0);
  p->numSlices = g->slices >> tile, p->numSubslicesPerSlice = 16, p->numEUsPerSubslice = 8;
  for (int i = 0; i < ZE_MAX_DEVICE_UUID_SIZE; i++) p->uuid.id[i] = g->bus + i;
  strcpy(p->name, g->name);
}
