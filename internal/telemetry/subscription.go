package telemetry

import (
	"context"
	"runtime"

	"github.com/rdcd/rdcd/internal/tick"
)

// A subscriber may fall behind by backlogPasses samples of each of its pairs,
// and by minBacklog samples in any case.
const (
	backlogPasses = 2
	minBacklog    = 256
)

func backlogSize(pairs int) int { return max(minBacklog, backlogPasses*pairs) }

// Subscription is a watch whose samples are queued for one reader.
type Subscription struct {
	*Watch
}

// Subscribe starts a watch and queues its readings, beginning with those already
// known. A constant, or a pair that no source can read, comes once and then only
// when it changes. The caller closes the result.
func (e *Engine) Subscribe(spec Spec) (*Subscription, error) {
	w, err := e.open(spec, &backlog{filled: make(chan struct{}, 1)}, func(*Watch) {})
	if err != nil {
		return nil, err
	}
	return &Subscription{w}, nil
}

// Await returns once there are readings, so that the reader needs no buffer while it waits.
func (s *Subscription) Await(ctx context.Context) error {
	e, b := s.engine, s.backlog
	for {
		e.mu.Lock()
		queued := b.count
		e.mu.Unlock()
		if queued > 0 {
			return nil
		}
		if err := e.await(ctx, b.filled); err != nil {
			return err
		}
		// A woken goroutine runs next, which would put encoding ahead of the queues that are due.
		runtime.Gosched()
	}
}

// Next waits for readings, and appends up to limit of them to dst. Dropped
// counts the older ones lost since the last call, because the reader was slow.
func (s *Subscription) Next(ctx context.Context, dst []Reading, limit int) (readings []Reading, dropped uint64, err error) {
	if err := s.Await(ctx); err != nil {
		return dst, 0, err
	}
	e, b := s.engine, s.backlog
	e.mu.Lock()
	defer e.mu.Unlock()
	for range min(b.count, limit) {
		dst = append(dst, e.reading(b.pop()))
	}
	dropped = b.dropped
	b.dropped = 0
	return dst, dropped, nil
}

// backlog is a ring that grows up to its bound, and then loses its oldest entries.
type backlog struct {
	entries     []entry
	head, count int
	dropped     uint64
	filled      chan struct{}
}

func (b *backlog) push(en entry, pairs int) (dropped bool) {
	if b.count >= backlogSize(pairs) {
		b.pop()
		b.dropped++
		dropped = true
	}
	if b.count == len(b.entries) {
		b.entries = unwrap(b.entries, b.head, b.count, min(b.count+b.count/2+8, backlogSize(pairs)))
		b.head = 0
	}
	b.entries[(b.head+b.count)%len(b.entries)] = en
	b.count++
	if b.count == 1 {
		tick.Wake(b.filled)
	}
	return dropped
}

func (b *backlog) pop() entry {
	en := b.entries[b.head]
	b.entries[b.head] = entry{}
	b.head = (b.head + 1) % len(b.entries)
	b.count--
	return en
}
