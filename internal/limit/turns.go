package limit

import (
	"context"
	"sync"
)

// Turns lets only a few of each caller's requests run at once. The rest wait in a
// queue of that caller's own, so that a flood delays nobody else.
type Turns struct {
	perCaller int

	mu     sync.Mutex
	queues map[Caller]*queue
}

type queue struct {
	running chan struct{}
	// requests counts those that run or wait.
	requests int
}

// NewTurns returns Turns that run perCaller requests of each caller at once.
func NewTurns(perCaller int) *Turns {
	return &Turns{perCaller: perCaller, queues: map[Caller]*queue{}}
}

// Wait returns when it is who's turn, which lasts until Done. It fails if ctx ends first.
func (t *Turns) Wait(ctx context.Context, who Caller) error {
	t.mu.Lock()
	q := t.queues[who]
	if q == nil {
		q = &queue{running: make(chan struct{}, t.perCaller)}
		t.queues[who] = q
	}
	q.requests++
	t.mu.Unlock()
	select {
	case q.running <- struct{}{}:
		return nil
	case <-ctx.Done():
		t.leave(who)
		return ctx.Err()
	}
}

// Done ends one of who's turns.
func (t *Turns) Done(who Caller) {
	q := t.leave(who)
	<-q.running
}

func (t *Turns) leave(who Caller) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[who]
	q.requests--
	if q.requests == 0 {
		delete(t.queues, who)
	}
	return q
}
