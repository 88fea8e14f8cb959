// A double of libcuda, compiled against NVIDIA's cuda.h, which gives each call its suffix.
// A device's number is its bus. cpu.h describes the controls.
#include <cuda.h>

#include "cpu.h"

#define NEEDS_CONTEXT if (!current) return CUDA_ERROR_INVALID_CONTEXT

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
	*name = error == CUDA_ERROR_ECC_UNCORRECTABLE ? "CUDA_ERROR_ECC_UNCORRECTABLE" : NULL;
	return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *id) {
	return sscanf(id, "%*x:%x:", (unsigned *)device) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = MULTIPROCESSORS; break;
	case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = MEMORY_CLOCK_KHZ; break;
	case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = MEMORY_BUS_BITS; break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
	default: return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	*context = (CUcontext)&by_bus[device];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
	make_current((struct cpu_gpu *)context - by_bus);
	return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
	return flags || (struct cpu_gpu *)peer == current ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
	NEEDS_CONTEXT;
	*free = free_memory();
	*total = MEMORY;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { NEEDS_CONTEXT; return allocate((void **)address, size); }
CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) { *address = malloc(size); return CUDA_SUCCESS; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return copy_with_host((void *)to, from, size); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { return copy_with_host(to, (void *)from, size); }
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) { return copy_on_device((void *)to, (void *)from, size); }

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
	*module = (CUmodule)strdup(image);
	return strstr(image, ".target sm_80") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
	char entry[64];
	snprintf(entry, sizeof entry, ".entry %s(", name);
	*function = (CUfunction)find_kernel(name);
	return *function && strstr((char *)module, entry) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,
	unsigned sharedBytes, CUstream stream, void **arguments, void **extra) {
	if (gridY * gridZ * blockY * blockZ != 1 || sharedBytes || stream || extra) return CUDA_ERROR_INVALID_VALUE;
	launch((struct kernel *)f, gridX, blockX, arguments);
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { *event = calloc(1, sizeof(double)); return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { *(double *)event = current->seconds; return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) { return await(); }

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
	*milliseconds = 1000 * (*(double *)end - *(double *)start);
	return CUDA_SUCCESS;
}
