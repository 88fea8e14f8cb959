package kernels

import "math"

// The CPU's results for the kernels whose results are exact. Each function mirrors
// the kernel of its name for one thread.

// exactKernel is a kernel and the CPU's version of it.
type exactKernel struct {
	name, what string
	thread     func(seed, steps, thread uint64) uint64
}

var exactKernels = []exactKernel{
	{"integer", "integer", integer},
	{"fp32", "FP32", fp32},
	{"fp64", "FP64", fp64},
	{"matrix_exact", "matrix", matrixExact},
}

// checksum is what every block must report.
func (k exactKernel) checksum(seed, steps uint64) (sum uint64) {
	for thread := range uint64(threadsPerBlock) {
		sum += mix(k.thread(seed, steps, thread) + thread)
	}
	return sum
}

func mix(x uint64) uint64 {
	x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xd1342543de82ef95
	return x ^ x>>32
}

func integer(seed, steps, thread uint64) uint64 {
	x := seed + thread
	for i := range steps {
		x = mix(x + uint64(uint32(x)/(uint32(i)+3)))
	}
	return x
}

// fp32 can use float64, in which the product and sum of such numbers are exact.
func fp32(seed, steps, thread uint64) uint64 {
	from := func(hash uint64) float64 { return float64(math.Float32frombits(0x3f800000 | uint32(hash)&0x7fffff)) }
	x := mix(seed + thread)
	for range steps {
		result := float32(from(x)*from(x>>20) + from(x>>40))
		x = mix(x ^ uint64(math.Float32bits(result)))
	}
	return x
}

func fp64(seed, steps, thread uint64) uint64 {
	from := func(hash uint64) float64 { return math.Float64frombits(0x3ff<<52 | hash>>12) }
	x := mix(seed + thread)
	for range steps {
		x = mix(x ^ math.Float64bits(math.FMA(from(x), from(x*3), from(x*5))))
	}
	return x
}

func matrixExact(seed, steps, _ uint64) uint64 {
	var sum uint64
	x := seed
	for range steps {
		x = mix(x)
		for shift := 0; shift < 8; shift += 2 {
			sum += 4 * (x>>shift&3 + 1) * (x>>(8+shift)&3 + 1)
		}
	}
	return uint64(math.Float32bits(float32(sum)))
}
