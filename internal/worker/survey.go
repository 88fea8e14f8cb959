package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Survey is a source without fields, whose worker is asked once and ends. It is
// asked at start, on request, and once changed GPUs have been still; whatever
// the outcome, it is not asked again for any other reason.
type Survey struct {
	source.Report // supplies the calls on fields
	spec          Spec
	log           *zap.Logger
	ask           func(context.Context, []device.Device) (source.Description, <-chan struct{})
	turn          chan struct{} // shared, so that one survey runs at a time

	mu        sync.Mutex
	news      chan struct{} // closed and replaced whenever anything below changes
	changed   func()
	gpus      fleet
	paused    bool
	outdated  bool               // known is no answer about the present GPUs
	requested bool               // an operator waits for an answer
	answers   uint64             // how many there have been
	occupied  bool               // a process exists, or is being started
	interrupt func()             // ends that process
	known     source.Description // the last answer
	shown     source.Description
}

var errPaused = errors.New("the daemon is paused; `rdcd resume` first")

// NewSurveys returns a source for each spec. They take turns.
func NewSurveys(specs []Spec, log *zap.Logger) []*Survey {
	turn := make(chan struct{}, 1)
	surveys := make([]*Survey, len(specs))
	for i, spec := range specs {
		spec, log := spec.withDefaults(), log.With(zap.String("source", spec.Name))
		output := newOutputLog(log)
		surveys[i] = &Survey{
			spec: spec, log: log, turn: turn,
			ask: func(ctx context.Context, devices []device.Device) (source.Description, <-chan struct{}) {
				return ask(ctx, spec, devices, output)
			},
			news: make(chan struct{}), changed: func() {}, interrupt: func() {}, outdated: true,
			gpus:  fleet{vendor: spec.Vendor},
			known: source.Description{Name: spec.Name}, shown: source.Description{Name: spec.Name},
		}
	}
	return surveys
}

// Describe reports the last answer. While another is due the state is Starting.
func (s *Survey) Describe() source.Description {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown
}

// SetDevices takes the devices of the sources that follow theirs. What the last
// answer said of a GPU that has since changed is forgotten at once.
func (s *Survey) SetDevices(devices []device.Device) {
	s.update(func() {
		moved := s.gpus.follow(devices)
		if len(moved) == 0 {
			return
		}
		s.outdated = true
		s.interrupt() // its open /dev/kfd would fail the next GPU's repartition
		s.known.Devices = slices.DeleteFunc(slices.Clone(s.known.Devices), func(d device.Device) bool { return slices.Contains(moved, d.PCI) })
	})
}

// Survey asks now, even if that wakes a GPU, and returns once Describe has the answer.
func (s *Survey) Survey(ctx context.Context) (err error) {
	var before uint64
	s.update(func() { before, s.requested = s.answers, !s.paused })
	waited := s.await(ctx, func() bool {
		if s.answers == before && !s.requested {
			err = errPaused
		}
		return err != nil || s.answers != before
	})
	return errors.Join(err, waited)
}

// Pause ends the worker, and returns once it is gone.
func (s *Survey) Pause(ctx context.Context) error {
	s.update(func() {
		s.paused, s.requested = true, false
		s.interrupt()
	})
	if err := s.await(ctx, func() bool { return !s.occupied }); err != nil {
		return fmt.Errorf("the worker of %s still holds its GPUs: %w", s.spec.Name, err)
	}
	return nil
}

// Resume undoes Pause.
func (s *Survey) Resume() { s.update(func() { s.paused = false }) }

// Run asks whenever that is due, until ctx ends.
func (s *Survey) Run(ctx context.Context, changed func()) {
	s.update(func() { s.changed = changed })
	for ctx.Err() == nil {
		s.mu.Lock()
		news := s.news
		wait, allowed := s.due()
		s.mu.Unlock()

		var later <-chan time.Time
		var turn chan<- struct{}
		if allowed && wait > 0 {
			later = time.After(wait)
		} else if allowed {
			turn = s.turn
		}
		select {
		case turn <- struct{}{}:
			s.takeTurn(ctx)
		case <-later:
		case <-news:
		case <-ctx.Done():
		}
	}
}

// due says whether a worker is to run, and after how long. The caller holds the lock.
func (s *Survey) due() (wait time.Duration, allowed bool) {
	if s.paused || s.requested {
		return 0, !s.paused
	}
	return s.gpus.untilStill(s.spec.Timings.Still), s.outdated && s.gpus.known && !s.gpus.asleep()
}

func (s *Survey) takeTurn(ctx context.Context) {
	asking, interrupt := context.WithCancel(ctx)
	defer interrupt()
	var devices []device.Device
	var starts bool
	s.update(func() {
		wait, allowed := s.due()
		starts = allowed && wait <= 0
		devices, s.occupied, s.interrupt = s.gpus.devices, starts, interrupt
	})
	if !starts {
		<-s.turn
		return
	}
	d, gone := s.ask(asking, devices)
	<-s.turn
	s.update(func() {
		if asking.Err() == nil {
			s.learn(d)
		}
	})
	select {
	case <-gone: // no other starts behind one that is stuck in the kernel
		s.update(func() { s.occupied, s.known.PID = false, 0 })
	case <-ctx.Done():
	}
}

// learn takes an answer. A worker that failed has not shown any GPU to be lost.
func (s *Survey) learn(d source.Description) {
	if d.State != source.Ready {
		d.Devices = s.known.Devices
	}
	s.known, s.outdated, s.requested = d, false, false
	s.answers++
}

func (s *Survey) update(change func()) {
	s.mu.Lock()
	change()
	close(s.news)
	s.news = make(chan struct{})

	before, after := s.shown, s.known
	if s.outdated && !slices.Contains(idleStates, after.State) {
		after.State, after.Detail, after.Findings = source.Starting, s.gpus.whyDeferred(s.spec.Timings.Still), nil
		if s.paused {
			after.State, after.Detail = source.Paused, "not asked while the daemon is paused"
		}
	}
	s.shown = after
	logChange(s.log, before, after)
	changed := s.changed
	s.mu.Unlock()

	if !sameDescription(before, after) {
		changed()
	}
}

// await waits for a condition, which is checked under the lock.
func (s *Survey) await(ctx context.Context, holds func() bool) error {
	for {
		s.mu.Lock()
		news, done := s.news, holds()
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
