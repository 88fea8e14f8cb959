package telemetry

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// ErrPauseFile is why Resume fails while the pause file exists.
var ErrPauseFile = errors.New("the pause file exists")

// releaseTimeout bounds the wait for a source to release its GPUs.
const releaseTimeout = 10 * time.Second

// PauseState says whether the sources that hold GPUs are paused, and why.
type PauseState struct {
	Paused bool
	// Requested is set by Pause; Until is its end, or zero for none.
	Requested bool
	Until     time.Time
	// File is the pause file, while it exists.
	File string
}

// Pause makes every source release its GPUs, and returns once they have. The
// pause lasts for d or, if d is zero, until Resume. It replaces an earlier one.
func (e *Engine) Pause(ctx context.Context, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("%w: a pause cannot last %v", ErrInvalid, d)
	}
	return e.pause.update(ctx, func(s *PauseState) {
		s.Requested = true
		s.Until = time.Time{}
		if d > 0 {
			s.Until = time.Now().Add(d)
		}
	})
}

// Resume ends what Pause began. It cannot end the pause of a pause file.
func (e *Engine) Resume(ctx context.Context) error {
	if err := e.pause.update(ctx, func(s *PauseState) {
		s.Requested = false
		s.Until = time.Time{}
	}); err != nil {
		return err
	}
	if file := e.PauseState().File; file != "" {
		return fmt.Errorf("%w: remove %s to resume", ErrPauseFile, file)
	}
	return nil
}

// PauseState reports on the pause.
func (e *Engine) PauseState() PauseState { return e.pause.get() }

type pauseControl struct {
	file    string
	log     *zap.Logger
	workers []source.Worker

	// turn is held while workers are paused or resumed, which is slow; mu only guards state.
	turn  chan struct{}
	mu    sync.Mutex
	state PauseState
}

func (p *pauseControl) init(opts Options, workers []source.Worker) {
	p.file = opts.PauseFile
	p.log = opts.Log
	p.workers = workers
	p.turn = make(chan struct{}, 1)
}

func (p *pauseControl) get() PauseState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *pauseControl) run(ctx context.Context) {
	for range tick.Every(ctx, sweepInterval) {
		p.poll(ctx)
	}
}

func (p *pauseControl) poll(ctx context.Context) {
	if err := p.update(ctx, nil); err != nil && ctx.Err() == nil {
		p.log.Error("could not release every GPU", zap.Error(err))
	}
}

// update applies a request, if any, the file and the clock, and tells the sources.
func (p *pauseControl) update(ctx context.Context, request func(*PauseState)) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	before := p.get()
	s := before
	if request != nil {
		request(&s)
	}
	if !s.Until.IsZero() && !time.Now().Before(s.Until) {
		s.Requested = false
		s.Until = time.Time{}
	}
	s.File = ""
	if _, err := os.Lstat(p.file); err == nil {
		s.File = p.file
	}
	s.Paused = s.Requested || s.File != ""
	p.mu.Lock()
	p.state = s
	p.mu.Unlock()

	switch {
	case s.Paused && !before.Paused:
		p.log.Info("paused: releasing every GPU", zap.Bool("by_file", s.File != ""))
		return p.release(ctx)
	case s.Paused && request != nil:
		return p.release(ctx) // a caller relies on the GPUs being free when this returns
	case !s.Paused && before.Paused:
		p.log.Info("resumed")
		for _, worker := range p.workers {
			worker.Resume()
		}
	}
	return nil
}

func (p *pauseControl) release(ctx context.Context) error {
	// A caller that leaves must not leave the pause half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	errs := make([]error, len(p.workers))
	var all sync.WaitGroup
	for i, worker := range p.workers {
		all.Go(func() { errs[i] = worker.Pause(ctx) })
	}
	all.Wait()
	return errors.Join(errs...)
}
