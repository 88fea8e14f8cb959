package kernels

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// repeats is how often each copy is timed. The fastest counts, since the first may
// find the clocks or the link still idle.
const repeats = 8

// copyPattern is in each GPU's first chunk throughout the bandwidth test.
var copyPattern = pattern{seed: 1, mask: allBits}

// bestRate returns the most bytes a second that a copy reaches.
func (g *gpu) bestRate(bytes uint64, copyOnce func()) (best float64) {
	for range repeats {
		best = max(best, float64(bytes)/g.timed(copyOnce))
	}
	return best
}

// prepareCopies fills the chunk that copies are made from, here and by the peers.
func (g *gpu) prepareCopies() {
	g.timed(func() { g.fill(g.chunks[0], copyPattern) })
}

// testBandwidth times copies, and checks what arrives. Only one GPU at a time holds
// links, since GPUs share their switches and the host's memory.
func (g *gpu) testBandwidth(peers []*gpu, links *linkLock) (result, error) {
	from, to := g.chunks[0], g.chunks[1]
	speeds := map[source.SpeedName]float64{}
	// A copy reads and writes each byte.
	speeds[source.MemoryBandwidth] = g.bestRate(2*from.size, func() { g.launch("copy", blocksFor(from), to.address, from.address, from.size/wordSize) })
	if err := g.check(to, from.address, copyPattern); err != nil {
		return result{}, fmt.Errorf("after a copy in device memory, %w", err)
	}

	links.lock(g)
	defer links.unlock(g)
	to.size = g.copySize()
	g.fill(to, pattern{})
	speeds[source.DeviceToHost] = g.bestRate(to.size, func() {
		g.do("copying to the host", func() Status { return g.calls.CopyToHost(g.hostMemory, from.address, to.size) })
	})
	speeds[source.HostToDevice] = g.bestRate(to.size, func() {
		g.do("copying from the host", func() Status { return g.calls.CopyToDevice(to.address, g.hostMemory, to.size) })
	})
	if err := g.check(to, from.address, copyPattern); err != nil {
		return result{}, fmt.Errorf("after a copy to the host and back, %w", err)
	}
	for _, peer := range peers {
		if !g.ReachPeer(peer.Device) {
			continue
		}
		origin := peer.chunks[0].address
		to.size = min(g.copySize(), peer.copySize())
		g.fill(to, pattern{})
		rate := g.bestRate(to.size, func() {
			g.do("copying from a peer", func() Status { return g.calls.CopyOnDevice(to.address, origin, to.size) })
		})
		if err := g.check(to, origin, copyPattern); err != nil {
			return result{}, fmt.Errorf("after a copy from %s, %w", peer.address, err)
		}
		// The better neighbour counts, since a bridge may join GPUs only in pairs.
		speeds[source.PeerToPeer] = max(speeds[source.PeerToPeer], rate)
	}
	return result{speeds: speeds}, nil
}

// linkLock lets one GPU at a time use the links.
type linkLock struct{ holder atomic.Pointer[gpu] }

// lock waits until the links are free. It takes them from a holder that has hung.
func (l *linkLock) lock(g *gpu) {
	for {
		holder := l.holder.Load()
		if (holder == nil || holder.hung.Load()) && l.holder.CompareAndSwap(holder, g) {
			return
		}
		time.Sleep(time.Millisecond)
		g.markAnswered() // waiting is no hang
	}
}

// unlock does nothing if g has lost the links meanwhile.
func (l *linkLock) unlock(g *gpu) { l.holder.CompareAndSwap(g, nil) }
