package sysfs

import (
	"context"
	"errors"
	"io/fs"
	"sync"
)

// ErrBlocked says that a read has not returned in time.
var ErrBlocked = errors.New("the read is blocked")

// abandoned holds the paths of the reads that timed out and have not returned.
// It is global because each one pins a thread of the process.
var abandoned sync.Map

// ReadFileContext is ReadFile, but gives ErrBlocked when ctx ends. Until that
// read returns, further calls for the path give ErrBlocked at once.
func ReadFileContext(ctx context.Context, path string) ([]byte, error) {
	if _, blocked := abandoned.Load(path); !blocked {
		var data []byte
		var err error
		done := make(chan struct{})
		go func() {
			defer close(done)
			data, err = ReadFile(path)
		}()
		select {
		case <-done:
			return data, err
		case <-ctx.Done():
			abandoned.Store(path, nil)
			go func() {
				<-done
				abandoned.Delete(path)
			}()
		}
	}
	return nil, &fs.PathError{Op: "read", Path: path, Err: ErrBlocked}
}

// ReadTextContext is ReadText, but gives up as ReadFileContext does.
func ReadTextContext(ctx context.Context, path string) (string, error) {
	data, err := ReadFileContext(ctx, path)
	return string(trim(data)), err
}

// AsyncCall runs a function that may block in the kernel on a goroutine of its
// own, one call at a time. Its caller can stop waiting, and blocked calls do not
// pile up. It is not safe for concurrent use.
type AsyncCall[T any] struct {
	stop    context.CancelFunc
	request chan struct{}
	reply   chan T

	running   bool
	timedOut  bool // a Wait has given up on the running call
	result    T
	hasResult bool
}

// NewAsyncCall starts the goroutine. It ends after Stop or with ctx, once no
// call is running, and then runs cleanup.
func NewAsyncCall[T any](ctx context.Context, call func() T, cleanup func()) *AsyncCall[T] {
	ctx, stop := context.WithCancel(ctx)
	a := &AsyncCall[T]{stop: stop, request: make(chan struct{}, 1), reply: make(chan T, 1)}
	go func() {
		defer cleanup()
		for {
			select {
			case <-ctx.Done():
				return
			case <-a.request:
				a.reply <- call()
			}
		}
	}()
	return a
}

// Start begins a call, unless the previous one is still running.
func (a *AsyncCall[T]) Start() {
	a.poll()
	if !a.running {
		a.running = true
		a.request <- struct{}{}
	}
}

// Wait waits for the running call until ctx ends, and returns the latest result
// if there has ever been one. It does not wait twice for the same call.
func (a *AsyncCall[T]) Wait(ctx context.Context) (T, bool) {
	if a.running && !a.timedOut {
		select {
		case result := <-a.reply:
			a.finish(result)
		case <-ctx.Done():
			a.timedOut = true
		}
	}
	a.poll()
	return a.result, a.hasResult
}

// HasResult reports whether any call has returned.
func (a *AsyncCall[T]) HasResult() bool { return a.hasResult }

// Stop ends the goroutine, without waiting for it.
func (a *AsyncCall[T]) Stop() { a.stop() }

func (a *AsyncCall[T]) poll() {
	select {
	case result := <-a.reply:
		a.finish(result)
	default:
	}
}

func (a *AsyncCall[T]) finish(result T) {
	a.result = result
	a.hasResult = true
	a.running = false
	a.timedOut = false
}
