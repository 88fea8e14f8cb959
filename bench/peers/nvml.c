/* Makes the NVML calls that rdcd makes by default for the first GPU, each at
   rdcd's interval, and does nothing with the answers. With any argument, it
   reads only the eight fields that nvidia-smi is asked for, every 100 ms. */
#include <nvml.h>
#include <stdio.h>
#include <time.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static nvmlDevice_t gpu;
static nvmlEventSet_t events;
static unsigned n[4];
static unsigned long long wide;

static void field(unsigned id, unsigned scope) {
  nvmlFieldValue_t value = {.fieldId = id, .scopeId = scope};
  nvmlDeviceGetFieldValues(gpu, 1, &value);
}

static void processes(void) {
  static nvmlProcessInfo_t list[256];
  unsigned count = 256;
  nvmlDeviceGetComputeRunningProcesses_v3(gpu, &count, list);
  count = 256;
  nvmlDeviceGetGraphicsRunningProcesses_v3(gpu, &count, list);
}

static void power_ring(void) {
  static nvmlSample_t ring[1024];
  static unsigned long long seen;
  unsigned count = 1024;
  nvmlValueType_t type;
  if (nvmlDeviceGetSamples(gpu, NVML_TOTAL_POWER_SAMPLES, seen, &type, &count, ring) != NVML_SUCCESS) return;
  for (unsigned i = 0; i < count; i++)
    if (ring[i].timeStamp > seen) seen = ring[i].timeStamp;
}

static void sensors(void) {
  nvmlUtilization_t busy;
  nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
  nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_GRAPHICS, n);
  nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_MEM, n);
  nvmlDeviceGetTemperature(gpu, NVML_TEMPERATURE_GPU, n);
  field(NVML_FI_DEV_MEMORY_TEMP, 0);
  nvmlDeviceGetUtilizationRates(gpu, &busy);
  nvmlDeviceGetMemoryInfo_v2(gpu, &memory);
}

static void every_second(void) {
  nvmlEventData_t event;
  nvmlEventSetWait_v2(events, &event, 0);
  power_ring();
  sensors();
  nvmlDeviceGetCurrPcieLinkGeneration(gpu, n);
  nvmlDeviceGetCurrPcieLinkWidth(gpu, n);
  nvmlDeviceGetCurrentClocksEventReasons(gpu, &wide);
  field(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0);
  processes();
}

static void every_five_seconds(void) {
  nvmlPciInfo_t pci;
  nvmlDeviceGetTotalEnergyConsumption(gpu, &wide);
  nvmlDeviceGetCount_v2(n);
  nvmlDeviceGetHandleByIndex_v2(0, &gpu);
  nvmlDeviceGetPciInfo_v3(gpu, &pci);
  nvmlDeviceGetMigMode(gpu, n, n + 1);
}

static void every_ten_seconds(void) {
  static const unsigned of_gpu[] = {
      NVML_FI_DEV_PCIE_REPLAY_ROLLOVER_COUNTER, NVML_FI_DEV_PCIE_L0_TO_RECOVERY_COUNTER,
      NVML_FI_DEV_PCIE_COUNT_NAKS_RECEIVED,     NVML_FI_DEV_PCIE_COUNT_NAKS_SENT,
      NVML_FI_DEV_PERF_POLICY_POWER,            NVML_FI_DEV_PERF_POLICY_THERMAL,
      NVML_FI_DEV_RETIRED_SBE};
  static const unsigned of_link[] = {
      NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
      NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, NVML_FI_DEV_NVLINK_ERROR_DL_CRC};
  for (unsigned i = 0; i < sizeof of_gpu / sizeof *of_gpu; i++) field(of_gpu[i], 0);
  for (unsigned link = 0; link < 18; link++) {
    nvmlEnableState_t state;
    if (nvmlDeviceGetNvLinkState(gpu, link, &state) != NVML_SUCCESS) continue;
    for (unsigned i = 0; i < sizeof of_link / sizeof *of_link; i++) field(of_link[i], link);
  }
  nvmlDeviceGetPcieReplayCounter(gpu, n);
  nvmlDeviceGetEnforcedPowerLimit(gpu, n);
  nvmlDeviceGetTotalEccErrors(gpu, NVML_MEMORY_ERROR_TYPE_CORRECTED, NVML_VOLATILE_ECC, &wide);
  nvmlDeviceGetTotalEccErrors(gpu, NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, &wide);
  nvmlDeviceGetRemappedRows(gpu, n, n + 1, n + 2, n + 3);
  nvmlEccSramErrorStatus_t sram = {.version = nvmlEccSramErrorStatus_v1};
  nvmlDeviceGetSramEccErrorStatus(gpu, &sram);
  nvmlGpuFabricInfoV_t fabric = {.version = nvmlGpuFabricInfo_v2};
  nvmlDeviceGetGpuFabricInfoV(gpu, &fabric);
}

int main(int argc, char** argv) {
  nvmlReturn_t status = nvmlInit_v2();
  if (status == NVML_SUCCESS) status = nvmlDeviceGetHandleByIndex_v2(0, &gpu);
  if (status == NVML_SUCCESS) status = nvmlEventSetCreate(&events);
  if (status != NVML_SUCCESS) return fprintf(stderr, "%s\n", nvmlErrorString(status)), 1;
  nvmlDeviceRegisterEvents(gpu, nvmlEventTypeXidCriticalError, events);

  while (argc > 1) {
    field(NVML_FI_DEV_POWER_INSTANT, 0);
    sensors();
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
  }

  struct timespec due;
  clock_gettime(CLOCK_MONOTONIC, &due);
  for (long second = 0;; second++, due.tv_sec++) {
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    every_second();
    if (second % 2 == 0) processes();
    if (second % 5 == 0) every_five_seconds();
    if (second % 10 == 0) every_ten_seconds();
    if (second % 30 == 0) nvmlDeviceGetMaxClockInfo(gpu, NVML_CLOCK_GRAPHICS, n);
  }
}
