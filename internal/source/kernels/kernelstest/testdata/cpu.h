// GPUs for the doubles of CUDA and HIP, which run the real kernels on the CPU. There is
// one on every bus. Its clock is virtual: work advances it by what an H100 would take.
//
// Each control is a file in CONTROLS, named BUS.NAME, that holds a number:
//
//   speed   the per cent of a sound GPU's speed that it reaches
//   flip    1 flips a bit of its memory after each fill
//   wrong   1 has multiprocessor 1 miss the last bit of every FP32 result
//   hang    1 never ends an FP64 kernel
//   crash   1 aborts the process in an FP64 kernel
//   status  what waiting for an FP64 kernel returns
//   taken   the per cent of its memory that is in use
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MULTIPROCESSORS = 2, MEMORY = 10 << 20, MEMORY_CLOCK_KHZ = 2619000, MEMORY_BUS_BITS = 5120 };
enum { OUT_OF_MEMORY = 2, FLIPPED_BYTE = 4104, FLIPPED_BIT = 3 };

struct cpu_gpu {
	int bus, status, wrong;
	double seconds;
	size_t allocated;
	struct { char *start; size_t size; } buffers[8];
};
static struct cpu_gpu by_bus[256];
static __thread struct cpu_gpu *current;

static long gpu_control(const char *name, long value) {
	char path[4096];
	snprintf(path, sizeof path, "%s/%d.%s", CONTROLS, current->bus, name);
	FILE *f = fopen(path, "r");
	if (f) {
		if (fscanf(f, "%ld", &value) != 1) abort();
		fclose(f);
	}
	return value;
}

static void make_current(int bus) {
	current = &by_bus[bus];
	current->bus = bus;
}

static void spend(double seconds) { current->seconds += seconds * 100 / gpu_control("speed", 100); }

// ---- What the kernels take from their compiler

static __thread struct { unsigned x; } threadIdx, blockIdx, gridDim;

static unsigned multiprocessor(void) { return blockIdx.x % MULTIPROCESSORS; }

static unsigned long long atomicAdd(unsigned long long *to, unsigned long long n) { return (*to += n) - n; }

static float gpu_fmaf(float a, float b, float c) {
	float result = fmaf(a, b, c);
	return current->wrong && multiprocessor() == 1 ? nextafterf(result, 0) : result;
}

#define fmaf gpu_fmaf
#include "../../kernels.cu"

// ---- What a runtime does

static struct kernel { const char *name; int arguments; void (*run)(); } kernels[] = {
	{"describe", 1, describe}, {"fill", 5, fill}, {"check", 6, check}, {"copy", 3, copy}, {"integer", 3, integer},
	{"fp32", 3, fp32}, {"fp64", 3, fp64}, {"matrix_exact", 3, matrix_exact}, {"matrix_random", 3, matrix_random},
};

static struct kernel *find_kernel(const char *name) {
	for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
		if (!strcmp(kernels[i].name, name)) return &kernels[i];
	return NULL;
}

static void launch(struct kernel *k, unsigned blocks, unsigned threads, void **arguments) {
	u64 a[6] = {};
	for (int i = 0; i < k->arguments; i++) a[i] = *(u64 *)arguments[i];
	current->wrong = gpu_control("wrong", 0);
	gridDim.x = blocks;
	for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
		for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) k->run(a[0], a[1], a[2], a[3], a[4], a[5]);

	if (k->run == fill && gpu_control("flip", 0)) ((char *)a[0])[FLIPPED_BYTE] ^= 1 << FLIPPED_BIT;
	if (k->run == copy) spend(2 * sizeof(word) * a[2] / 3000e9);
	if (k->run == matrix_random) spend(a[1] * 0.02);
	if (k->run == fp64) {
		if (gpu_control("crash", 0)) abort();
		current->status = gpu_control("hang", 0) ? -1 : gpu_control("status", 0);
	}
}

// await gives the status of the work so far. As on a real GPU, a fault stays.
static int await(void) {
	while (current->status == -1) pause();
	return current->status;
}

static size_t free_memory(void) { return MEMORY / 100 * (100 - gpu_control("taken", 0)) - current->allocated; }

static int allocate(void **address, size_t size) {
	int slot = 0;
	while (current->buffers[slot].start) slot++;
	if (size > free_memory()) return OUT_OF_MEMORY;
	current->allocated += size;
	current->buffers[slot].size = size;
	*address = current->buffers[slot].start = aligned_alloc(256, (size + 255) / 256 * 256);
	return 0;
}

static int is_own(const char *address) {
	for (int slot = 0; current->buffers[slot].start; slot++)
		if (address >= current->buffers[slot].start && address < current->buffers[slot].start + current->buffers[slot].size) return 1;
	return 0;
}

static int copy_with_host(void *to, const void *from, size_t size) {
	memcpy(to, from, size);
	spend(size / 50e9);
	return await();
}

static int copy_on_device(void *to, const void *from, size_t size) {
	memcpy(to, from, size);
	spend(size / (is_own(from) ? 1500e9 : 350e9));
	return await();
}
