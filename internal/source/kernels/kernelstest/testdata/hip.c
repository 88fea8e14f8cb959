// A double of HIP and hiprtc, compiled against their own headers. Its devices are those
// of the probes' double. cpu.h describes the controls; the file hiprtc.crash in CONTROLS
// has the compiler crash.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <signal.h>
#include <hip/hiprtc.h>

#define hipSetDevice probe_hipSetDevice
#define hipMalloc probe_hipMalloc
#define hipHostMalloc probe_hipHostMalloc
#include "../../../probe/probetest/testdata/hip.c"
#undef hipSetDevice
#undef hipMalloc
#undef hipHostMalloc
#undef FUNCTION

#include "cpu.h"

static int bus_of(int device) { return gpus[device].location >> 8 & 255; }

static __thread int current_device;

hipError_t hipDeviceGetByPCIBusId(int *device, const char *id) {
	unsigned bus;
	if (sscanf(id, "%*x:%x:", &bus) != 1) return hipErrorInvalidValue;
	for (*device = 0; *device < count; ++*device)
		if (bus_of(*device) == bus) return hipSuccess;
	return hipErrorInvalidValue;
}

hipError_t hipSetDevice(int device) {
	CHECK(device);
	current_device = device;
	make_current(bus_of(device));
	return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
	switch (attribute) {
	case hipDeviceAttributeMultiprocessorCount: *value = MULTIPROCESSORS; break;
	case hipDeviceAttributeMemoryClockRate: *value = MEMORY_CLOCK_KHZ; break;
	case hipDeviceAttributeMemoryBusWidth: *value = MEMORY_BUS_BITS; break;
	default: return hipErrorInvalidValue;
	}
	return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) { return flags || peer == current_device ? hipErrorInvalidValue : hipSuccess; }

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
	*free = free_memory();
	*total = MEMORY;
	return hipSuccess;
}

hipError_t hipMalloc(void **address, size_t size) { return allocate(address, size); }
hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) { *address = malloc(size); return hipSuccess; }
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void *from, size_t size) { return copy_with_host(to, from, size); }
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) { return copy_with_host(to, from, size); }
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size) { return copy_on_device(to, from, size); }

// A code object is here the name of its target.
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
	*module = NULL;
	return strcmp(image, gpus[current_device].architecture) ? hipErrorNoBinaryForGpu : hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
	*function = (hipFunction_t)find_kernel(name);
	return *function ? hipSuccess : hipErrorNotFound;
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,
	unsigned sharedBytes, hipStream_t stream, void **arguments, void **extra) {
	if (gridY * gridZ * blockY * blockZ != 1 || sharedBytes || stream || extra) return hipErrorInvalidValue;
	launch((struct kernel *)f, gridX, blockX, arguments);
	return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) { *event = calloc(1, sizeof(double)); return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { *(double *)event = current->seconds; return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t event) { return await(); }

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) {
	*milliseconds = 1000 * (*(double *)end - *(double *)start);
	return hipSuccess;
}

enum { TARGET_SIZE = 64 };

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name, int headers, const char **texts, const char **names) {
	*program = calloc(1, TARGET_SIZE);
	return strstr(source, "KERNEL fill(") && !headers ? HIPRTC_SUCCESS : HIPRTC_ERROR_INVALID_INPUT;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int options, const char **option) {
	if (!access(CONTROLS "/hiprtc.crash", F_OK)) raise(SIGSEGV);
	for (int i = 0; i < options; i++)
		if (sscanf(option[i], "--offload-arch=%63s", (char *)program) == 1) return HIPRTC_SUCCESS;
	return HIPRTC_ERROR_COMPILATION;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size) { *size = TARGET_SIZE; return HIPRTC_SUCCESS; }
hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) { memcpy(code, program, TARGET_SIZE); return HIPRTC_SUCCESS; }
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size) { *size = 0; return HIPRTC_SUCCESS; }
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) { return HIPRTC_SUCCESS; }
