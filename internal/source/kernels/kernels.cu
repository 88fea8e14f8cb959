// The kernels of rdcd diag, for NVIDIA and AMD. They use no header and no library.
//
// The file is also valid C, so that the test doubles of both runtimes can run it on
// a CPU. That is why no kernel waits for other threads, and every argument is a u64.

typedef unsigned int u32;
typedef unsigned long long u64;

#if defined(__CUDA_ARCH__) || defined(__HIP__)
#define KERNEL extern "C" __global__ __launch_bounds__(256) void
#define FUNCTION static __device__ inline __attribute__((always_inline))
#else
#define KERNEL void
#define FUNCTION static inline
#endif

// ---- What differs between GPUs

// multiprocessor identifies the multiprocessor or compute unit of this thread.
#if defined(__CUDA_ARCH__)
FUNCTION u32 multiprocessor(void) {
	u32 id;
	asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
	return id;
}
#elif defined(__HIP__)
#define REGISTER(id, offset, bits) __builtin_amdgcn_s_getreg((id) | (offset) << 6 | ((bits) - 1) << 11)
FUNCTION u32 multiprocessor(void) {
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
	return REGISTER(20, 0, 4) << 8 | REGISTER(4, 8, 8); // the die; then engine, array and unit from HW_ID
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
	return REGISTER(23, 18, 3) << 5 | REGISTER(23, 16, 1) << 4 | REGISTER(23, 10, 4); // the same, from HW_ID1
#else
	return REGISTER(4, 8, 8);
#endif
}
#endif

// operand is four half-precision numbers.
typedef struct { u32 low, high; } operand;

// multiply_add is one matrix instruction of depth 16. Each thread repeats its operands
// along the depth. If all threads have the same a and b, every sum therefore grows by
// 4 times their dot product, whichever way a GPU lays out its matrices.
//
// MATRIX_OPERATIONS is one thread's share of the instruction's floating-point operations.
#if __CUDA_ARCH__ >= 800
#define SUMS 4
#define MATRIX_OPERATIONS 128
typedef struct { float at[SUMS]; } sums;
FUNCTION void multiply_add(sums *s, operand a, operand b) {
	asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%5,%5}, {%6,%7}, {%0,%1,%2,%3};"
		: "+f"(s->at[0]), "+f"(s->at[1]), "+f"(s->at[2]), "+f"(s->at[3])
		: "r"(a.low), "r"(a.high), "r"(b.low), "r"(b.high));
}
#elif defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define SUMS 4
#define MATRIX_OPERATIONS 128
typedef _Float16 halves __attribute__((ext_vector_type(4)));
typedef float floats __attribute__((ext_vector_type(SUMS)));
typedef struct { floats at; } sums;
FUNCTION void multiply_add(sums *s, operand a, operand b) {
	s->at = __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), s->at, 0, 0, 0);
}
#elif defined(__GFX11__) || defined(__GFX12__)
#define SUMS 8
#define MATRIX_OPERATIONS 256
typedef float floats __attribute__((ext_vector_type(SUMS)));
typedef struct { floats at; } sums;
#if defined(__GFX11__)
#define THREADS_WITH_OWN_OPERANDS 16 // both halves of a wave must give the same
typedef _Float16 halves __attribute__((ext_vector_type(16)));
#define REPEAT(x) x, x, x, x
#define WMMA __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#else
typedef _Float16 halves __attribute__((ext_vector_type(8)));
#define REPEAT(x) x, x
#define WMMA __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#endif
FUNCTION void multiply_add(sums *s, operand a, operand b) {
	operand left[] = {REPEAT(a)}, right[] = {REPEAT(b)};
	s->at = WMMA(__builtin_bit_cast(halves, left), __builtin_bit_cast(halves, right), s->at);
}
#else
// Without matrix instructions, FP32 gives the same sums.
#define SUMS 1
#define MATRIX_OPERATIONS 8
typedef struct { float at[SUMS]; } sums;
FUNCTION float from_half(u32 half) {
	union { u32 bits; float value; } x;
	x.bits = (half & 0x8000) << 16 | ((half & 0x7fff) ? ((half & 0x7fff) << 13) + (112u << 23) : 0);
	return x.value;
}
FUNCTION void multiply_add(sums *s, operand a, operand b) {
	s->at[0] = fmaf(4 * from_half(a.low), from_half(b.low), s->at[0]);
	s->at[0] = fmaf(4 * from_half(a.low >> 16), from_half(b.low >> 16), s->at[0]);
	s->at[0] = fmaf(4 * from_half(a.high), from_half(b.high), s->at[0]);
	s->at[0] = fmaf(4 * from_half(a.high >> 16), from_half(b.high >> 16), s->at[0]);
}
#endif

#ifndef THREADS_WITH_OWN_OPERANDS
#define THREADS_WITH_OWN_OPERANDS 256
#endif

KERNEL describe(u64 out) { *(u64 *)out = MATRIX_OPERATIONS; }

// mix is a bijection in which every bit of the input reaches every bit of the output.
FUNCTION u64 mix(u64 x) {
	x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ull;
	x = (x ^ x >> 29) * 0xd1342543de82ef95ull;
	return x ^ x >> 32;
}

// ---- Memory

typedef struct __attribute__((aligned(16))) { u64 low, high; } word;

// A pattern is a hash of each word's number, masked and then flipped.
FUNCTION word pattern(u64 number, u64 mask, u64 flip) {
	u64 hash = mix(number);
	word w;
	w.low = (hash & mask) ^ flip;
	w.high = ((hash << 32 | hash >> 32) & mask) ^ flip;
	return w;
}

#define FOR_EACH_WORD(i, count) for (u64 i = (u64)blockIdx.x * 256 + threadIdx.x; i < count; i += (u64)gridDim.x * 256)

KERNEL fill(u64 memory, u64 count, u64 first, u64 mask, u64 flip) {
	FOR_EACH_WORD(i, count) ((word *)memory)[i] = pattern(first + i, mask, flip);
}

// mismatches counts the wrong u64s, and describes the first that was found.
typedef struct { u64 count, address, expected, found; } mismatches;

FUNCTION void compare(mismatches *m, u64 address, u64 expected, u64 found) {
	if (expected != found && atomicAdd(&m->count, 1ull) == 0) {
		m->address = address;
		m->expected = expected;
		m->found = found;
	}
}

KERNEL check(u64 memory, u64 count, u64 first, u64 mask, u64 flip, u64 out) {
	FOR_EACH_WORD(i, count) {
		word found = ((const word *)memory)[i], expected = pattern(first + i, mask, flip);
		compare((mismatches *)out, memory + 16 * i, expected.low, found.low);
		compare((mismatches *)out, memory + 16 * i + 8, expected.high, found.high);
	}
}

KERNEL copy(u64 to, u64 from, u64 count) {
	FOR_EACH_WORD(i, count) ((word *)to)[i] = ((const word *)from)[i];
}

// ---- Compute
//
// Every block does the same work, so all must give the same checksum.

typedef struct { u64 checksum, multiprocessor; } block_result;

FUNCTION void report(u64 out, u64 result) {
	block_result *block = (block_result *)out + blockIdx.x;
	atomicAdd(&block->checksum, mix(result + threadIdx.x));
	if (threadIdx.x == 0) block->multiprocessor = multiprocessor();
}

typedef union { u32 bits; float value; } single;
typedef union { u64 bits; double value; } wide;

// These take a number from 1 to 2 out of a hash.
FUNCTION float single_from(u64 hash) {
	single x;
	x.bits = 0x3f800000 | ((u32)hash & 0x7fffff);
	return x.value;
}

FUNCTION double wide_from(u64 hash) {
	wide x;
	x.bits = 0x3ffull << 52 | hash >> 12;
	return x.value;
}

KERNEL integer(u64 seed, u64 steps, u64 out) {
	u64 x = seed + threadIdx.x;
	for (u64 i = 0; i < steps; i++) x = mix(x + (u32)x / ((u32)i + 3));
	report(out, x);
}

KERNEL fp32(u64 seed, u64 steps, u64 out) {
	u64 x = mix(seed + threadIdx.x);
	for (u64 i = 0; i < steps; i++) {
		single result;
		result.value = fmaf(single_from(x), single_from(x >> 20), single_from(x >> 40));
		x = mix(x ^ result.bits);
	}
	report(out, x);
}

KERNEL fp64(u64 seed, u64 steps, u64 out) {
	u64 x = mix(seed + threadIdx.x);
	for (u64 i = 0; i < steps; i++) {
		wide result;
		result.value = fma(wide_from(x), wide_from(x * 3), wide_from(x * 5));
		x = mix(x ^ result.bits);
	}
	report(out, x);
}

FUNCTION u32 bits_of(float value) {
	single x;
	x.value = value;
	return x.bits;
}

// small_half is the half-precision form of the lowest two bits, plus 1.
FUNCTION u32 small_half(u64 x) { return 0x4400420040003c00ull >> 16 * (x & 3) & 0xffff; }

FUNCTION operand small_operand(u64 x) {
	operand o;
	o.low = small_half(x) | small_half(x >> 2) << 16;
	o.high = small_half(x >> 4) | small_half(x >> 6) << 16;
	return o;
}

// matrix_exact multiplies small whole numbers, whose sums are exact in any order.
KERNEL matrix_exact(u64 seed, u64 steps, u64 out) {
	sums s = {};
	u64 x = seed;
	for (u64 i = 0; i < steps; i++) {
		x = mix(x);
		multiply_add(&s, small_operand(x), small_operand(x >> 8));
	}
	// All sums are equal, so the loop adds nothing unless one is wrong.
	u64 result = bits_of(s.at[0]);
	for (int i = 1; i < SUMS; i++) result += (u64)(bits_of(s.at[i]) ^ bits_of(s.at[0])) << (32 + i);
	report(out, result);
}

// random_operand has numbers from 0.5 to 1 of either sign, which use every mantissa bit.
FUNCTION operand random_operand(u64 hash) {
	operand o;
	o.low = ((u32)hash & 0x83ff83ff) | 0x38003800;
	o.high = ((u32)(hash >> 32) & 0x83ff83ff) | 0x38003800;
	return o;
}

// matrix_random keeps the matrix units full, with CHAINS instructions in each step
// that do not wait for each other. How its sums are rounded is up to the GPU.
#define CHAINS 8
KERNEL matrix_random(u64 seed, u64 steps, u64 out) {
	sums s[CHAINS] = {};
	operand a[CHAINS], b[CHAINS];
	u64 x = seed + threadIdx.x % THREADS_WITH_OWN_OPERANDS;
#pragma unroll
	for (int chain = 0; chain < CHAINS; chain++) {
		a[chain] = random_operand(x = mix(x));
		b[chain] = random_operand(x = mix(x));
	}
	for (u32 i = 0; i < (u32)steps; i++) {
#pragma unroll
		for (int chain = 0; chain < CHAINS; chain++) multiply_add(&s[chain], a[chain], b[chain]);
	}
#pragma unroll
	for (int chain = 0; chain < CHAINS; chain++)
		for (int i = 0; i < SUMS; i++) x = mix(x ^ bits_of(s[chain].at[i]));
	report(out, x);
}
