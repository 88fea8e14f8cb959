package telemetry

const minGrowth = 4

// budget shares the memory for history among rings. Each is guaranteed an equal
// share, so one greedy watch cannot take the history of the others.
type budget struct {
	limit, used int64
	rings       map[*ring]struct{} // those that hold memory
	evicted     uint64
	// reported is what evicted was at the last sweep.
	reported uint64
}

// grow makes room in a full ring, unless the cap forbids it.
func (b *budget) grow(r *ring) bool {
	rings := int64(len(b.rings))
	if len(r.cells) == 0 {
		rings++
	}
	share := b.limit / rings
	cost := r.bytesPerCell()
	size := len(r.cells) + max(len(r.cells)/8, minGrowth)
	extra := int64(size-len(r.cells)) * cost

	// The last quarter is kept for rings within their share, so that they
	// seldom have to take memory back.
	if b.used+extra > b.limit*3/4 {
		size = min(size, int(share/cost))
		if size <= len(r.cells) {
			return false
		}
		if b.used+int64(size-len(r.cells))*cost > b.limit {
			b.reclaim(share)
		}
	}
	b.resize(r, size)
	return true
}

func (b *budget) reclaim(share int64) {
	for r := range b.rings {
		if size := int(share / r.bytesPerCell()); len(r.cells) > size {
			b.resize(r, size)
		}
	}
}

func (b *budget) resize(r *ring, size int) {
	b.used += int64(size-len(r.cells)) * r.bytesPerCell()
	b.evicted += uint64(r.resize(size))
	if size == 0 {
		delete(b.rings, r)
	} else {
		b.rings[r] = struct{}{}
	}
}
