/* A test double of NVML with five GPUs, on buses 1 to 5. A bridge of four links joins 1
 * and 2. Switches join 3 and 4, without peer access, and one link of 4 is down. 5 has none. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>

static unsigned buses[] = {1, 2, 3, 4, 5};
static unsigned bus(nvmlDevice_t d) { return **(unsigned **)&d; }

static nvmlReturn_t address(unsigned number, nvmlPciInfo_t *p) {
	*p = (nvmlPciInfo_t){.bus = number, .pciDeviceId = 0x233010de};
	snprintf(p->busId, sizeof p->busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(p));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) { return NVML_SUCCESS; }
const char *nvmlErrorString(nvmlReturn_t r) { return "Some Error"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "580"); return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *text, unsigned size) { snprintf(text, size, "13"); return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *n) { *n = 5; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned i, nvmlDevice_t *d) { *(unsigned **)d = &buses[i]; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t d, nvmlPciInfo_t *p) { return address(bus(d), p); }

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t d, unsigned link, nvmlEnableState_t *active) {
	if (bus(d) == 5) return NVML_ERROR_NOT_SUPPORTED;
	if (link >= (bus(d) <= 2 ? 4 : 18)) return NVML_ERROR_INVALID_ARGUMENT;
	*active = bus(d) == 4 && link == 7 ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t d, unsigned link, nvmlIntNvLinkDeviceType_t *type) {
	*type = bus(d) <= 2 ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t d, unsigned link, nvmlPciInfo_t *p) {
	return bus(d) <= 2 ? address(3 - bus(d), p) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuP2PCapsIndex_t index, nvmlGpuP2PStatus_t *status) {
	*status = index == NVML_P2P_CAPS_INDEX_READ && bus(a) <= 2 ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_DISABLED_BY_REGKEY;
	return NVML_SUCCESS;
}
