// A HIP runtime, compiled against HIP's own header. With -DROCM6 it also has
// that release's call for properties, and gives the PCI function in a bus id.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#define NAME "hip"
#include "node.h"

#define CHECK(device) \
	if (FAILS) return hipErrorUnknown; \
	if ((device) < 0 || (device) >= count) return hipErrorInvalidDevice

// Either variable makes the real runtime count only some compute units.
#define UNITS(d) (getenv("ROC_GLOBAL_CU_MASK") || getenv("HSA_COOP_CU_COUNT") ? 8 : (int)gpus[d].units)

#ifdef ROCM6
#define VERSION 60342134
#define FUNCTION(g) ((g)->location & 7)
#else
#define VERSION 50221153
#define FUNCTION(g) 0
#endif

hipError_t hipInit(unsigned flags) {
	int status = flags ? hipErrorInvalidValue : start();
	return status ? status : count ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipGetDeviceCount(int *n) { *n = count; return FAILS ? hipErrorUnknown : hipSuccess; }
hipError_t hipRuntimeGetVersion(int *v) { *v = VERSION; return hipSuccess; }
hipError_t hipDriverGetVersion(int *v) { *v = VERSION + 1; return hipSuccess; }
const char *hipGetErrorName(hipError_t e) { return e == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorUnknown"; }

hipError_t hipDeviceGetName(char *name, int size, hipDevice_t d) {
	CHECK(d);
	snprintf(name, size, "Test GPU");
	return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *id, int size, int d) {
	CHECK(d);
	struct gpu *g = &gpus[d];
	snprintf(id, size, "%04x:%02x:%02x.%x", g->domain, g->location >> 8 & 255, g->location >> 3 & 31, FUNCTION(g));
	return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t d) {
	*bytes = 12345; // a failed call may leave anything
	CHECK(d);
	*bytes = gpus[d].bytes;
	return hipSuccess;
}

hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t d) {
	CHECK(d);
	char text[17] = "XX";
	if (gpus[d].id) snprintf(text, sizeof text, "%016" PRIx64, gpus[d].id);
	memcpy(uuid->bytes, text, sizeof uuid->bytes);
	return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *p, int d) {
	CHECK(d);
	memset(p, 0x55, sizeof *p);
#ifndef ROCM6 // so that using the older call there shows
	snprintf(p->gcnArchName, sizeof p->gcnArchName, "%s:sramecc+:xnack-", gpus[d].architecture);
	p->multiProcessorCount = UNITS(d);
#endif
	return hipSuccess;
}

#ifdef ROCM6
// No package of Debian 12 or conda-forge has the newer header. These are the
// size and offsets that a C compiler gives for the one in HIP's own repository.
enum { size6 = 1472, multiprocessors6 = 388, architecture6 = 1160 };

hipError_t hipGetDevicePropertiesR0600(char *p, int d) {
	CHECK(d);
	memset(p, 0x55, size6);
	snprintf(p + architecture6, 256, "%s:sramecc+:xnack-", gpus[d].architecture);
	memcpy(p + multiprocessors6, &(int){UNITS(d)}, sizeof(int));
	return hipSuccess;
}
#endif

// Each allocation and release appends a letter to hip.memory, and a change of device its number.
static hipError_t note(int letter) {
	FILE *f = fopen(ROOT "/hip.memory", "a");
	if (f) fputc(letter, f), fclose(f);
	return hipSuccess;
}

#define ALLOCATE(letter) \
	if (FAILS) return hipErrorOutOfMemory; \
	*p = malloc(size); \
	return note(letter)

hipError_t hipSetDevice(int d) { CHECK(d); return note('0' + d); }
hipError_t hipMalloc(void **p, size_t size) { ALLOCATE('D'); }
hipError_t hipHostMalloc(void **p, size_t size, unsigned flags) { ALLOCATE('H'); }
hipError_t hipMallocManaged(void **p, size_t size, unsigned flags) { ALLOCATE(flags == hipMemAttachGlobal ? 'S' : '?'); }
hipError_t hipFree(void *p) { free(p); return note('f'); }
hipError_t hipHostFree(void *p) { free(p); return note('h'); }
