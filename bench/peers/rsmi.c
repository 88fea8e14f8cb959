/* usage: rsmi PASSES
   Reads some sensors and the table of each whole GPU through librocm_smi64, and
   prints the CPU nanoseconds of one pass. Any call that fails ends it. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <rocm_smi/rocm_smi.h>

#define GPUS 8
#define CHECK(call)                                              \
  do {                                                           \
    rsmi_status_t status = call;                                 \
    if (status) fprintf(stderr, "%s: %d\n", #call, status), exit(1); \
  } while (0)

static long long cpu_now(void) {
  struct timespec t;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void read_gpu(uint32_t gpu) {
  static rsmi_gpu_metrics_t table;
  int64_t degrees;
  uint64_t wide;
  uint32_t busy;
  CHECK(rsmi_dev_temp_metric_get(gpu, RSMI_TEMP_TYPE_JUNCTION, RSMI_TEMP_CURRENT, &degrees));
  CHECK(rsmi_dev_temp_metric_get(gpu, RSMI_TEMP_TYPE_MEMORY, RSMI_TEMP_CURRENT, &degrees));
  CHECK(rsmi_dev_current_socket_power_get(gpu, &wide));
  CHECK(rsmi_dev_busy_percent_get(gpu, &busy));
  CHECK(rsmi_dev_memory_usage_get(gpu, RSMI_MEM_TYPE_VRAM, &wide));
  CHECK(rsmi_dev_gpu_metrics_info_get(gpu, &table));
}

int main(int argc, char** argv) {
  if (argc != 2) return fputs("usage: rsmi PASSES\n", stderr), 2;
  uint32_t listed, gpus[GPUS], count = 0, busy;
  CHECK(rsmi_init(0));
  CHECK(rsmi_num_monitor_devices(&listed));
  /* The library lists partitions too, and only the first of a GPU has its files. */
  for (uint32_t i = 0; i < listed && count < GPUS; i++)
    if (rsmi_dev_busy_percent_get(i, &busy) == RSMI_STATUS_SUCCESS) gpus[count++] = i;
  if (count < GPUS) return fprintf(stderr, "%u of %u devices answer\n", count, listed), 1;

  int passes = atoi(argv[1]);
  long long start = cpu_now();
  for (int pass = 0; pass < passes; pass++)
    for (int i = 0; i < GPUS; i++) read_gpu(gpus[i]);
  printf("%lld\n", (cpu_now() - start) / passes);
}
