package kernels

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const (
	wordSize = 16
	// Memory is taken in chunks, so that no kernel runs for long and no one allocation is huge.
	maxChunk = 2 << 30
	// The test aims at takenShare of the free memory, and needs neededShare.
	takenShare  = 0.97
	neededShare = 0.90
	minMemory   = 8 << 20
	// hostBufferSize is enough for a copy to reach the link's speed.
	hostBufferSize = 32 << 20
)

// pattern gives each word a hash of its address and the seed, masked and then flipped.
type pattern struct{ seed, mask, flip uint64 }

const allBits = ^uint64(0)

// patterns set and clear every bit beside like and unlike neighbours. The hashes also
// show two addresses that lead to one cell.
var patterns = []pattern{
	{},
	{flip: allBits},
	{flip: 0x5555555555555555},
	{flip: 0xaaaaaaaaaaaaaaaa},
	{mask: allBits},
	{mask: allBits, flip: allBits},
}

// allocate takes nearly all free memory, and returns its share of that.
func (g *gpu) allocate(shared bool) (share float64, _ error) {
	var free, total uint64
	g.do("asking for free memory", func() Status { return g.calls.MemoryInfo(&free, &total) })
	if g.err != nil {
		return 0, g.err
	}
	if free < minMemory || free < total/2 && !shared {
		return 0, fmt.Errorf("only %s of its %s of memory are free", humanize.IBytes(free), humanize.IBytes(total))
	}
	wanted := uint64(float64(free) * takenShare)
	// Equal chunks, and two at least, since a copy needs two.
	count := max(2, (wanted+maxChunk-1)/maxChunk)
	size := wanted / count &^ (threadsPerBlock*wordSize - 1)
	for range count {
		var address uint64
		if g.calls.Alloc(&address, size) != 0 {
			break // whether the rest is enough shows below
		}
		g.markAnswered()
		g.chunks = append(g.chunks, buffer{address, size})
	}
	share = float64(g.allocated()) / float64(free)
	if share < neededShare {
		return 0, fmt.Errorf("only %s of its %s of free memory could be allocated", humanize.IBytes(g.allocated()), humanize.IBytes(free))
	}
	g.do("allocating host memory", func() Status { return g.calls.AllocHost(&g.hostMemory, g.copySize(), 0) })
	return share, g.err
}

func (g *gpu) allocated() (size uint64) {
	for _, chunk := range g.chunks {
		size += chunk.size
	}
	return size
}

// copySize is that of a copy to the host or from a peer.
func (g *gpu) copySize() uint64 { return min(hostBufferSize, g.chunks[0].size) }

// blocksFor gives each thread one word, which is the fastest way through memory.
func blocksFor(b buffer) uint32 { return uint32(b.size / wordSize / threadsPerBlock) }

func (g *gpu) fill(b buffer, p pattern) {
	g.launch("fill", blocksFor(b), b.address, b.size/wordSize, b.address/wordSize+p.seed, p.mask, p.flip)
}

// check expects what fill wrote at the address origin, from which b may have been copied.
func (g *gpu) check(b buffer, origin uint64, p pattern) error {
	found := g.collect(4, func() {
		g.launch("check", blocksFor(b), b.address, b.size/wordSize, origin/wordSize+p.seed, p.mask, p.flip, g.results)
	})
	count, address, expected, actual := found[0], found[1], found[2], found[3]
	if g.err != nil || count == 0 {
		return g.err
	}
	return wrongResult(fmt.Sprintf("%s wrong; at address %#x it holds %#016x in place of %#016x",
		english.Plural(int(count), "word is", "words are"), address, actual, expected))
}

// testMemory writes all chunks before it reads any, so that no cache can answer.
func (g *gpu) testMemory(shared bool) (result, error) {
	share, err := g.allocate(shared)
	if err != nil {
		g.err = err // no other test can do without
		return result{}, err
	}
	for _, p := range patterns {
		for _, chunk := range g.chunks {
			g.fill(chunk, p)
		}
		for _, chunk := range g.chunks {
			if err := g.check(chunk, chunk.address, p); err != nil {
				return result{}, err
			}
		}
	}
	return result{detail: fmt.Sprintf("%d patterns over %s, %.0f %% of the free memory", len(patterns), humanize.IBytes(g.allocated()), 100*share)}, nil
}
