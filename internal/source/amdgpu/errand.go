package amdgpu

import "context"

// errand runs a job that may block in the kernel on a goroutine of its own, so
// that its caller can stop waiting, and so that stuck runs do not pile up.
type errand[T board | topology] struct {
	stop    context.CancelFunc
	request chan struct{}
	reply   chan T

	running, overdue bool
	last             T
	answered         bool
}

// startErrand starts the goroutine, which calls release when it ends.
func startErrand[T board | topology](ctx context.Context, job func(context.Context) T, release func()) *errand[T] {
	ctx, stop := context.WithCancel(ctx)
	e := &errand[T]{stop: stop, request: make(chan struct{}, 1), reply: make(chan T, 1)}
	go func() {
		defer release()
		for {
			select {
			case <-ctx.Done():
				return
			case <-e.request:
				e.reply <- job(ctx)
			}
		}
	}()
	return e
}

// ask starts a run, unless the previous one is still out.
func (e *errand[T]) ask() {
	if e.collect(); !e.running {
		e.running = true
		e.request <- struct{}{}
	}
}

// answer returns the latest result, if there has ever been one. It waits for a
// run until ctx ends, but only once.
func (e *errand[T]) answer(ctx context.Context) (T, bool) {
	if e.running && !e.overdue {
		select {
		case result := <-e.reply:
			e.accept(result)
		case <-ctx.Done():
			e.overdue = true
		}
	}
	e.collect()
	return e.last, e.answered
}

func (e *errand[T]) collect() {
	select {
	case result := <-e.reply:
		e.accept(result)
	default:
	}
}

func (e *errand[T]) accept(result T) {
	e.last, e.answered, e.running, e.overdue = result, true, false, false
}
