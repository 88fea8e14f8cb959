/* A test double of NVML with two GPUs, listed against address order:
 *
 *   index 0  0001:3b:00.0  a data-centre GPU: NVLink, ECC, GPM, a power ring and MIG
 *   index 1  0000:06:00.0  a desktop GPU, which supports few calls
 *
 * Each control is a file in FOLDER that holds a number:
 *
 *   init    what nvmlInit returns; -1 aborts and -2 hangs
 *   mig     how many MIG instances GPU 0 has; they take every other slot
 *   lost    1 if GPU 0 has fallen off the bus
 *   xids    how many Xid 31 GPU 0 has had in all
 *   spike   the milliwatts of one sample in each reading of the ring
 *   energy  millijoules
 *   extra   how many more desktop GPUs there are, from bus 7 on; up to 7
 *   desktop_processes  how many processes each desktop GPU has
 *   no_server  1 leaves GPU 0 out
 *   hang    the bus of a GPU whose temperature is never answered; -1 for every GPU
 *   hang_handle  1 if getting that GPU's handle hangs too
 *
 * And for GPU 0: capability (90 is 9.0), reasons (the bits of its slowdown), margin
 * (the degrees left to its slowdown threshold), recovery (the action), sram (1 past the
 * threshold), fabric (the state), fabric_faulty, and fabric_version (the newest struct
 * that the driver knows).
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define GIB (1ULL << 30)

struct unit { int server, slot, bus; };
static struct unit gpus[] = {{1, -1, 0x3b}, {0, -1, 6}, {0, -1, 7}, {0, -1, 8}, {0, -1, 9}, {0, -1, 10}, {0, -1, 11}, {0, -1, 12}, {0, -1, 13}};
static struct unit migs[] = {{1, 0}, {1, 1}, {1, 2}, {1, 3}, {1, 4}, {1, 5}, {1, 6}};

static struct unit *unit(nvmlDevice_t d) { return *(struct unit **)&d; }
static nvmlDevice_t device(struct unit *u) { return *(nvmlDevice_t *)&u; }

static long control(const char *name, long fallback) {
	char path[4096];
	snprintf(path, sizeof path, "%s/%s", FOLDER, name);
	FILE *f = fopen(path, "r");
	if (f) {
		if (fscanf(f, "%ld", &fallback) != 1) abort();
		fclose(f);
	}
	return fallback;
}

static void hang_if_asked(struct unit *u) {
	long bus = control("hang", 0);
	while (bus && (bus == -1 || bus == u->bus)) pause();
}

#define ANY struct unit *u = unit(d); if (u->server && control("lost", 0)) return NVML_ERROR_GPU_IS_LOST
#define WHOLE ANY; if (u->slot >= 0) return NVML_ERROR_INVALID_ARGUMENT
#define SERVER WHOLE; if (!u->server) return NVML_ERROR_NOT_SUPPORTED
#define TEXT(...) return snprintf(text, size, __VA_ARGS__) < (int)size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE
#define NUMBER(name, guard, value) nvmlReturn_t name(nvmlDevice_t d, unsigned *n) { guard; *n = value; return NVML_SUCCESS; }

nvmlReturn_t nvmlInit_v2(void) {
	long result = control("init", NVML_SUCCESS);
	if (result == -1) abort();
	while (result == -2) pause();
	return result;
}

const char *nvmlErrorString(nvmlReturn_t r) {
	switch (r) {
	case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
	case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
	case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
	default: return "Some Error";
	}
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { TEXT("580.1.2"); }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *text, unsigned size) { TEXT("13.580.1.2"); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *n) { *n = 2 + control("extra", 0) - control("no_server", 0); return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned i, nvmlDevice_t *d) {
	i += control("no_server", 0);
	if (i > 1 + control("extra", 0)) return NVML_ERROR_INVALID_ARGUMENT;
	if (control("hang_handle", 0)) hang_if_asked(&gpus[i]);
	if (i == 0 && control("lost", 0)) return NVML_ERROR_GPU_IS_LOST;
	*d = device(&gpus[i]);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *d) {
	unsigned domain, bus;
	if (sscanf(id, "%x:%x:", &domain, &bus) != 2) return NVML_ERROR_INVALID_ARGUMENT;
	for (unsigned i = 0; i < sizeof gpus / sizeof *gpus; i++)
		if (gpus[i].bus == bus && gpus[i].server == domain) return nvmlDeviceGetHandleByIndex_v2(i - control("no_server", 0), d);
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t d, nvmlPciInfo_t *p) {
	WHOLE;
	*p = (nvmlPciInfo_t){.domain = u->server, .bus = u->bus, .pciDeviceId = 0x233010de};
	snprintf(p->busId, sizeof p->busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(p));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t d, char *text, unsigned size) {
	ANY;
	TEXT("%s%s", u->server ? "Test Server" : "Test Desktop", u->slot >= 0 ? " MIG 1g.10gb" : "");
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t d, char *text, unsigned size) {
	ANY;
	if (u->slot >= 0) TEXT("MIG-slot-%d", u->slot);
	if (u->bus > 6 && !u->server) TEXT("GPU-desktop-%d", u->bus);
	TEXT("GPU-%s", u->server ? "server" : "desktop");
}
nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t d, char *text, unsigned size) { SERVER; TEXT("1650000000001"); }
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t d, int *major, int *minor) {
	WHOLE;
	long capability = u->server ? control("capability", 90) : 90;
	*major = capability / 10;
	*minor = capability % 10;
	return NVML_SUCCESS;
}

NUMBER(nvmlDeviceGetMinorNumber, WHOLE, u->server ? 3 : 0)
NUMBER(nvmlDeviceGetPowerUsage, WHOLE, u->server ? 290000 : 21500)
NUMBER(nvmlDeviceGetEnforcedPowerLimit, WHOLE, u->server ? 700000 : (unsigned)NVML_VALUE_NOT_AVAILABLE)
NUMBER(nvmlDeviceGetCurrPcieLinkGeneration, WHOLE, u->server ? 5 : 1)
NUMBER(nvmlDeviceGetCurrPcieLinkWidth, WHOLE, 16)
NUMBER(nvmlDeviceGetPcieReplayCounter, SERVER, 4)
NUMBER(nvmlDeviceGetMaxMigDeviceCount, SERVER, 7)
NUMBER(nvmlDeviceGetGpuInstanceId, ANY, 7 + u->slot)

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t d, nvmlClockType_t type, unsigned *mhz) {
	WHOLE;
	*mhz = type == NVML_CLOCK_GRAPHICS ? 1980 : type == NVML_CLOCK_MEM ? 2619 : type == NVML_CLOCK_VIDEO ? 1755 : 1;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t d, nvmlTemperatureSensors_t s, unsigned *c) {
	WHOLE;
	hang_if_asked(u);
	*c = u->server ? 61 : 35;
	return s == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t d, nvmlTemperatureThresholds_t t, unsigned *c) {
	SERVER;
	*c = t == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? 89 : t == NVML_TEMPERATURE_THRESHOLD_SHUTDOWN ? 92 : 1;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t d, unsigned *low, unsigned *high) { SERVER; *low = 200000; *high = 710000; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t d, unsigned long long *mj) { SERVER; *mj = control("energy", 5000000000); return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t d, nvmlUtilization_t *r) {
	WHOLE;
	if (u->server && control("mig", 0)) return NVML_ERROR_NOT_SUPPORTED;
	*r = (nvmlUtilization_t){.gpu = 97, .memory = 41};
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t d, nvmlMemory_v2_t *m) {
	ANY;
	if (m->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	m->total = u->slot >= 0 ? 10 * GIB : 80 * GIB;
	m->reserved = GIB;
	m->used = 2 * GIB;
	m->free = m->total - m->reserved - m->used;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t d, nvmlPcieUtilCounter_t c, unsigned *kb) { SERVER; *kb = c == NVML_PCIE_UTIL_TX_BYTES ? 300 : 700; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t d, unsigned long long *bits) {
	WHOLE;
	*bits = u->server ? control("reasons", nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown) : nvmlClocksEventReasonGpuIdle;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t d, nvmlMarginTemperature_t *info) {
	SERVER;
	if (info->version != nvmlMarginTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	info->marginTemperature = control("margin", 0);
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t d, nvmlMemoryErrorType_t type, nvmlEccCounterType_t span, unsigned long long *n) {
	SERVER;
	*n = (type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? 12 : 1) + (span == NVML_AGGREGATE_ECC ? 1000 : 0);
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t d, unsigned *corrRows, unsigned *uncRows, unsigned *isPending, unsigned *failureOccurred) {
	SERVER;
	*corrRows = 3; *uncRows = 2; *isPending = 1; *failureOccurred = 0;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t d, unsigned link, nvmlEnableState_t *active) {
	SERVER;
	if (link >= 12) return NVML_ERROR_INVALID_ARGUMENT;
	*active = link == 9 || control("mig", 0) ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t d, int n, nvmlFieldValue_t *values) {
	WHOLE;
	for (nvmlFieldValue_t *v = values; v < values + n; v++) {
		memset(&v->value, 0xAB, sizeof v->value);
		v->nvmlReturn = u->server ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
		v->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		switch (v->fieldId) {
#define WIDE(x) v->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG; v->value.ullVal = x; break
		case NVML_FI_DEV_MEMORY_TEMP: v->nvmlReturn = NVML_SUCCESS; v->value.uiVal = u->server ? 55 : 0; break;
		case NVML_FI_DEV_POWER_INSTANT: v->value.uiVal = 300000; break;
		case NVML_FI_DEV_PCIE_REPLAY_ROLLOVER_COUNTER: v->value.uiVal = 5; break;
		case NVML_FI_DEV_PCIE_L0_TO_RECOVERY_COUNTER: v->value.uiVal = 6; break;
		case NVML_FI_DEV_PCIE_COUNT_NAKS_RECEIVED: v->value.uiVal = 7; break;
		case NVML_FI_DEV_PCIE_COUNT_NAKS_SENT: v->value.uiVal = 8; break;
		case NVML_FI_DEV_RETIRED_SBE: v->value.uiVal = 20; break;
		case NVML_FI_DEV_RETIRED_DBE: v->value.uiVal = 1; break;
		case NVML_FI_DEV_PERF_POLICY_POWER: WIDE(9000000000);
		case NVML_FI_DEV_PERF_POLICY_THERMAL: WIDE(2000000000);
		case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: WIDE(100 + v->scopeId);
		case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX: WIDE(200 + v->scopeId);
		case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: WIDE(1);
		case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: WIDE(2);
		case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: WIDE(3);
		case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: WIDE(5);
		case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: v->value.uiVal = control("recovery", NVML_GPU_RECOVERY_ACTION_NONE); break;
		default: v->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
		}
		int until_hopper = v->fieldId >= NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY && v->fieldId <= NVML_FI_DEV_NVLINK_ERROR_DL_CRC;
		int from_blackwell = v->fieldId == NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS;
		if (control("capability", 90) >= 100 ? until_hopper : from_blackwell) v->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t d, nvmlEccSramErrorStatus_t *s) {
	SERVER;
	if (s->version != nvmlEccSramErrorStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	*s = (nvmlEccSramErrorStatus_t){.aggregateUncBucketOther = 9, .bThresholdExceeded = control("sram", 0)};
	return NVML_SUCCESS;
}

#define FABRIC(what, answer) (NVML_GPU_FABRIC_HEALTH_MASK_##what##_##answer << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_##what)
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t d, nvmlGpuFabricInfoV_t *f) {
	SERVER;
	int faulty = control("fabric_faulty", 0), v3 = f->version == nvmlGpuFabricInfo_v3;
	if (v3 ? control("fabric_version", 3) < 3 : f->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	f->state = control("fabric", NVML_GPU_FABRIC_STATE_NOT_SUPPORTED);
	f->status = f->state == NVML_GPU_FABRIC_STATE_COMPLETED ? NVML_SUCCESS : NVML_ERROR_UNKNOWN;
	f->healthMask = FABRIC(ROUTE_RECOVERY, FALSE) | FABRIC(ROUTE_UNHEALTHY, FALSE);
	if (faulty) f->healthMask |= FABRIC(DEGRADED_BW, TRUE) | FABRIC(INCORRECT_CONFIGURATION, INSUFFICIENT_NVLINKS);
	else f->healthMask |= FABRIC(DEGRADED_BW, FALSE) | FABRIC(INCORRECT_CONFIGURATION, NONE);
	if (v3) f->healthSummary = faulty ? NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY : NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t d, nvmlGpuFabricInfo_t *f) {
	SERVER;
	*f = (nvmlGpuFabricInfo_t){.state = control("fabric", NVML_GPU_FABRIC_STATE_NOT_SUPPORTED), .status = NVML_SUCCESS};
	return NVML_SUCCESS;
}

/* Three samples since lastSeen, with the newest first. */
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t d, nvmlSamplingType_t type, unsigned long long lastSeen, nvmlValueType_t *kind, unsigned *n, nvmlSample_t *ring) {
	SERVER;
	struct timeval tv;
	gettimeofday(&tv, NULL);
	unsigned long long now = tv.tv_sec * 1000000ULL + tv.tv_usec, step = (now - lastSeen) / 3;
	if (type != NVML_TOTAL_POWER_SAMPLES || *n < 3) return NVML_ERROR_INVALID_ARGUMENT;
	if (step == 0) return NVML_ERROR_NOT_FOUND;
	*kind = NVML_VALUE_TYPE_UNSIGNED_INT;
	*n = 3;
	for (int i = 0; i < 3; i++) {
		memset(&ring[i], 0xAB, sizeof ring[i]);
		ring[i].timeStamp = now - i * step;
		ring[i].sampleValue.uiVal = i == 1 ? control("spike", 300000) : 300000;
	}
	return NVML_SUCCESS;
}

/* Process 101 has both kinds of context; the desktop has 70 processes of unknown size. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t d, unsigned *n, nvmlProcessInfo_t *list) {
	ANY;
	unsigned room = *n;
	*n = u->server ? 1 : control("desktop_processes", 70);
	if (room < *n) return NVML_ERROR_INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < *n; i++)
		list[i] = (nvmlProcessInfo_t){.pid = u->server ? 102 + u->slot : 1000 + i, .usedGpuMemory = u->server ? GIB : (unsigned long long)NVML_VALUE_NOT_AVAILABLE};
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t d, unsigned *n, nvmlProcessInfo_t *list) {
	SERVER;
	*n = 1;
	list[0] = (nvmlProcessInfo_t){.pid = 101, .usedGpuMemory = GIB};
	return NVML_SUCCESS;
}

/* The control busy_101 is that process's percentage, and busy_7 that of one which is not listed. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t d, nvmlProcessUtilizationSample_t *list, unsigned *n, unsigned long long after) {
	SERVER;
	if (control("mig", 0)) return NVML_ERROR_NOT_SUPPORTED;
	const unsigned pids[] = {7, 101};
	*n = 0;
	for (int i = 0; i < 2; i++) {
		char name[16];
		snprintf(name, sizeof name, "busy_%u", pids[i]);
		unsigned busy = control(name, 0);
		if (busy) list[(*n)++] = (nvmlProcessUtilizationSample_t){.pid = pids[i], .timeStamp = after + 1, .smUtil = busy, .memUtil = 100};
	}
	return *n ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t d, unsigned *current, unsigned *pending) {
	SERVER;
	*current = *pending = control("mig", 0) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t d, unsigned i, nvmlDevice_t *mig) {
	SERVER;
	if (i % 2 || i / 2 >= control("mig", 0)) return NVML_ERROR_NOT_FOUND;
	*mig = device(&migs[i]);
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t d, nvmlDeviceAttributes_t *a) {
	ANY;
	*a = (nvmlDeviceAttributes_t){.multiprocessorCount = 16, .memorySizeMB = 10240};
	return u->slot >= 0 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

static long delivered = -1;
nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) { *(void **)set = &delivered; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t d, unsigned long long types, nvmlEventSet_t set) {
	SERVER;
	if (types & nvmlEventTypeXidCriticalError) delivered = control("xids", 0);
	return NVML_SUCCESS;
}
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *e, unsigned ms) {
	if (delivered < 0 || delivered >= control("xids", 0)) return usleep(1000 * ms), NVML_ERROR_TIMEOUT;
	delivered++;
	*e = (nvmlEventData_t){.device = device(&gpus[0]), .eventType = nvmlEventTypeXidCriticalError, .eventData = 31};
	return NVML_SUCCESS;
}

/* A GPM sample is its serial number, and the GPU instance that it is of. */
static long *counters(nvmlGpmSample_t s) { return *(long **)&s; }
static long serial;
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t d, nvmlGpmSupport_t *s) {
	WHOLE;
	s->isSupportedDevice = u->server;
	return s->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *s) { *(void **)s = calloc(2, sizeof(long)); return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t s) { free(counters(s)); return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t d, unsigned instance, nvmlGpmSample_t s) { SERVER; counters(s)[0] = ++serial; counters(s)[1] = instance; return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t d, nvmlGpmSample_t s) { return nvmlGpmMigSampleGet(d, 0, s); }
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *q) {
	if (q->version != NVML_GPM_METRICS_GET_VERSION || counters(q->sample1)[0] >= counters(q->sample2)[0]) return NVML_ERROR_INVALID_ARGUMENT;
	for (nvmlGpmMetric_t *m = q->metrics; m < q->metrics + q->numMetrics; m++) {
		m->nvmlReturn = NVML_SUCCESS;
		switch (m->metricId) {
		case NVML_GPM_METRIC_GRAPHICS_UTIL: m->value = 50; break;
		case NVML_GPM_METRIC_SM_UTIL: m->value = 80 + counters(q->sample2)[1]; break;
		case NVML_GPM_METRIC_SM_OCCUPANCY: m->value = 30; break;
		case NVML_GPM_METRIC_ANY_TENSOR_UTIL: m->value = 70; break;
		case NVML_GPM_METRIC_DRAM_BW_UTIL: m->value = 25; break;
		case NVML_GPM_METRIC_FP16_UTIL: m->value = 16; break;
		case NVML_GPM_METRIC_FP32_UTIL: m->value = 32; break;
		default: m->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
		}
	}
	return NVML_SUCCESS;
}
