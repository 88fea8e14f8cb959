package kernels

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/rdcd/rdcd/internal/source/crosscheck"
)

const (
	exactSteps = 128
	// maxRounds bounds the tries to get a kernel onto every multiprocessor.
	maxRounds = 16
	// matrixChains is CHAINS in the kernels.
	matrixChains = 8
)

// blockResults has the checksums of a launch's blocks, by multiprocessor.
type blockResults map[uint64][]uint64

// compute runs a compute kernel on every multiprocessor, and returns the seconds that it took.
func (g *gpu) compute(kernel string, seed, steps uint64) (results blockResults, seconds float64) {
	numbers := g.collect(2*int(g.blocks()), func() {
		seconds = g.timed(func() { g.launch(kernel, g.blocks(), seed, steps, g.results) })
	})
	results = blockResults{}
	for block := range slices.Chunk(numbers, 2) {
		checksum, multiprocessor := block[0], block[1]
		results[multiprocessor] = append(results[multiprocessor], checksum)
	}
	return results, seconds
}

// commonest returns the checksum that most blocks gave.
func (r blockResults) commonest() (winner uint64) {
	votes := map[uint64]int{}
	for _, checksums := range r {
		for _, checksum := range checksums {
			votes[checksum]++
			if votes[checksum] > votes[winner] {
				winner = checksum
			}
		}
	}
	return winner
}

// expect names the multiprocessors on which a block gave another checksum.
func (r blockResults) expect(checksum uint64, what, reference string) error {
	var wrong []string
	for _, multiprocessor := range slices.Sorted(maps.Keys(r)) {
		if slices.ContainsFunc(r[multiprocessor], func(got uint64) bool { return got != checksum }) {
			wrong = append(wrong, fmt.Sprint(multiprocessor))
		}
	}
	if wrong == nil {
		return nil
	}
	return wrongResult(fmt.Sprintf("%s results differ from %s on %s %s",
		what, reference, english.PluralWord(len(wrong), "multiprocessor", ""), crosscheck.Enumerate(wrong)))
}

// checkExact compares one kernel with the CPU.
func (g *gpu) checkExact(k exactKernel, seed uint64) (blockResults, error) {
	results, _ := g.compute(k.name, seed, exactSteps)
	if g.err != nil {
		return nil, g.err
	}
	return results, results.expect(k.checksum(seed, exactSteps), k.what, "the CPU's")
}

// checkRandom compares the multiprocessors with each other, on inputs that use every bit.
func (g *gpu) checkRandom(seed, steps uint64) (results blockResults, seconds float64, _ error) {
	results, seconds = g.compute("matrix_random", seed, steps)
	if g.err != nil {
		return nil, 0, g.err
	}
	return results, seconds, results.expect(results.commonest(), "matrix", "the other multiprocessors'")
}

func (g *gpu) testCompute() (result, error) {
	for _, k := range exactKernels {
		err := g.onEveryMultiprocessor(func(seed uint64) (blockResults, error) { return g.checkExact(k, seed) })
		if err != nil {
			return result{}, err
		}
	}
	err := g.onEveryMultiprocessor(func(seed uint64) (blockResults, error) {
		results, _, err := g.checkRandom(seed, exactSteps/matrixChains)
		return results, err
	})
	if err != nil {
		return result{}, err
	}
	return result{detail: fmt.Sprintf("integer, FP32, FP64 and matrix results are right on all %d multiprocessors", g.Multiprocessors)}, nil
}

// onEveryMultiprocessor repeats a check until it has run on each, since the GPU
// chooses where a block runs.
func (g *gpu) onEveryMultiprocessor(check func(seed uint64) (blockResults, error)) error {
	covered := blockResults{}
	for round := range uint64(maxRounds) {
		results, err := check(mix(round + 1))
		if err != nil {
			return err
		}
		maps.Copy(covered, results)
		if len(covered) >= int(g.Multiprocessors) {
			return nil
		}
	}
	return fmt.Errorf("the kernels reached only %d of %d multiprocessors; a mask or MPS may hold the others back", len(covered), g.Multiprocessors)
}
