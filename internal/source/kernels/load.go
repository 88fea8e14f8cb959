package kernels

import (
	"context"
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// matrixLaunch is how long one launch of matrix work should last. Each is followed by
// a pass over one chunk of memory, which takes a twentieth as long on a fast GPU.
const matrixLaunch = 30 * time.Millisecond

// testLoad alternates matrix work and memory traffic until the end, and checks every result.
func (g *gpu) testLoad(ctx context.Context, end time.Time) (result, error) {
	var operations, seconds float64
	steps := uint64(1)
	round := uint64(0)
	for ; ctx.Err() == nil && (seconds == 0 || time.Now().Before(end)); round++ {
		// Each chunk is written one round before it is checked, so that it has left the caches.
		if round > 0 {
			chunk := g.chunks[(round-1)%uint64(len(g.chunks))]
			if err := g.check(chunk, chunk.address, pattern{seed: round - 1, mask: allBits}); err != nil {
				return result{}, err
			}
		}
		g.fill(g.chunks[round%uint64(len(g.chunks))], pattern{seed: round, mask: allBits})
		if _, err := g.checkExact(exactKernels[round%uint64(len(exactKernels))], mix(round)); err != nil {
			return result{}, err
		}
		_, took, err := g.checkRandom(mix(round), steps)
		if err != nil {
			return result{}, err
		}
		if took < matrixLaunch.Seconds()/2 {
			// A launch this short is mostly overhead, so it only serves to size the next.
			steps = uint64(float64(steps) * min(matrixLaunch.Seconds()/took, 16))
			continue
		}
		operations += float64(steps * matrixChains * g.matrixOperations * threadsPerBlock * uint64(g.blocks()))
		seconds += took
	}
	if ctx.Err() != nil {
		return result{}, ctx.Err()
	}
	return result{
		detail: fmt.Sprintf("%d rounds of matrix work and memory traffic were right", round),
		speeds: map[source.SpeedName]float64{source.MatrixRate: operations / seconds},
	}, nil
}
