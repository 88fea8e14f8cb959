package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// Open makes the component of a kind, inside a worker.
type Open func(kind string, config []byte, devices []device.Device) (source.Component, error)

// progressDelay keeps a fast source from sending a frame for each small step.
const progressDelay = 50 * time.Millisecond

// Serve is the main function of a worker, and returns its exit status. It calls
// open and the component on one OS thread; only the component's Run is on another.
func Serve(open Open) int {
	if !isPipe(requestFD) || !isPipe(replyFD) {
		fmt.Fprintln(os.Stderr, "rdcd worker is started by the daemon, not by hand; run rdcd itself")
		return 2
	}
	runtime.LockOSThread()
	confine()

	s := &server{replies: os.NewFile(replyFD, "replies")}
	s.progressTimer = time.AfterFunc(progressDelay, s.flushProgress)
	ctx, stop := context.WithCancel(source.WithProgress(context.Background(), s.sendProgress))
	defer stop()
	requests := make(chan request, 1)
	// A blocking read would keep the runtime's monitor thread awake after every call.
	_ = unix.SetNonblock(requestFD, true) // either mode works
	go receive(ctx, os.NewFile(requestFD, "requests"), requests, stop)

	var first openRequest
	err := json.Unmarshal((<-requests).payload, &first)
	if err == nil {
		s.component, err = open(first.Kind, first.Config, first.Devices)
	}
	if err != nil {
		s.component = source.Report{State: source.InitFailed, Detail: err.Error()}
	}
	s.serve(ctx, first.Devices, requests)
	return 0
}

func isPipe(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
}

type request struct {
	ctx     context.Context
	kind    frameKind
	payload []byte
}

// receive reads on while the source is busy, so that it sees a cancellation, a stop
// or the daemon's death even during a call that never returns.
func receive(ctx context.Context, pipe io.Reader, requests chan<- request, stop func()) {
	frames := frameReader{r: bufio.NewReader(pipe)}
	cancelCall := func() {}
	for {
		kind, err := frames.next()
		var payload []byte
		if err == nil {
			payload, err = frames.payload(nil)
		}
		switch {
		case err != nil:
			killOwnGroup()
		case kind == frameStop:
			stop()
		case kind == frameCancel:
			cancelCall()
		case kind == frameCall:
			cancelCall() // the last one has been answered
			callCtx, cancel := context.WithCancel(ctx)
			cancelCall = cancel
			requests <- request{callCtx, kind, payload}
		default:
			requests <- request{ctx, kind, payload}
		}
	}
}

// server answers the daemon's requests.
type server struct {
	component    source.Component
	capabilities source.Capabilities
	pairs        []source.Pair
	samples      []source.Sample
	reply        []byte

	mu              sync.Mutex // orders frames, and guards what follows
	replies         io.Writer
	announced       *source.Description
	progress        source.Progress // the latest
	progressPending bool
	progressTimer   *time.Timer
}

func (s *server) serve(ctx context.Context, devices []device.Device, requests <-chan request) {
	s.capabilities = s.component.Capabilities()
	can := s.capabilities
	if can.SendEventsTo != nil {
		can.SendEventsTo(s.sendEvent)
	}
	if can.SetDevices != nil {
		can.SetDevices(devices)
	}
	if can.Start != nil {
		can.Start(ctx)
	}
	s.announce()
	var background sync.WaitGroup
	if can.Run != nil {
		s.runInBackground(ctx, &background)
	}
	for ctx.Err() == nil {
		select {
		case r := <-requests:
			s.answer(r)
		case <-ctx.Done():
		}
	}
	background.Wait()
	if can.Close != nil {
		if err := can.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// runInBackground runs the component's own work, and announces each new description.
func (s *server) runInBackground(ctx context.Context, background *sync.WaitGroup) {
	changed := make(chan struct{}, 1)
	background.Go(func() {
		s.capabilities.Run(ctx, func() { tick.Wake(changed) })
	})
	background.Go(func() {
		for {
			select {
			case <-changed:
				s.announce()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (s *server) answer(r request) {
	if r.kind == frameCall {
		s.reply = jsonFrame(s.reply, frameReply, answerCall(r.ctx, s.capabilities.Calls, r.payload))
	} else {
		s.samples = s.samples[:0]
		err := s.dispatch(r)
		s.reply = appendReply(beginFrame(s.reply, frameReply), s.samples, err)
	}
	s.announce() // the request may have changed the description

	s.mu.Lock()
	defer s.mu.Unlock()
	s.clearProgress()
	s.sendLocked(s.reply)
}

func (s *server) dispatch(r request) (err error) {
	if r.kind == frameDevices {
		var devices []device.Device
		err = json.Unmarshal(r.payload, &devices)
		if err == nil && s.capabilities.SetDevices != nil {
			s.capabilities.SetDevices(devices)
		}
		return err
	}
	src := s.capabilities.Source
	if src == nil {
		return errors.New("this source has no fields")
	}
	s.pairs, err = decodePairs(s.pairs[:0], r.payload)
	if err != nil {
		return err
	}
	switch r.kind {
	case frameWatch:
		return src.Watch(r.ctx, s.pairs)
	case frameUnwatch:
		return src.Unwatch(r.ctx, s.pairs)
	case frameRead:
		s.samples, err = src.Read(r.ctx, s.pairs, s.samples)
		return err
	default:
		return fmt.Errorf("no request has the number %d", r.kind)
	}
}

// announce sends the description, unless the daemon has it already.
func (s *server) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.component.Describe()
	if s.announced != nil && s.announced.Equal(d) {
		return
	}
	a := announcement{Description: d, Calls: slices.Sorted(maps.Keys(s.capabilities.Calls))}
	s.announced = &a.Description
	s.sendLocked(jsonFrame(nil, frameDescription, a))
}

func (s *server) sendEvent(event source.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendLocked(jsonFrame(nil, frameEvent, event))
}

// sendProgress sends a new step at once. Any other report waits for progressDelay,
// so that a quick request costs no frame and a hang still names its GPU.
func (s *server) sendProgress(p source.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	newStep := p.Step != s.progress.Step
	s.progress = p
	if newStep {
		s.sendLocked(jsonFrame(nil, frameProgress, p))
	} else if !s.progressPending {
		s.progressPending = true
		s.progressTimer.Reset(progressDelay)
	}
}

func (s *server) flushProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progressPending {
		s.progressPending = false
		s.sendLocked(jsonFrame(nil, frameProgress, s.progress))
	}
}

// clearProgress ends the reports of a request. The caller holds the lock.
func (s *server) clearProgress() {
	s.progress = source.Progress{}
	s.progressPending = false
	s.progressTimer.Stop()
}

func (s *server) sendLocked(frame []byte) {
	if writeFrame(s.replies, frame) != nil {
		killOwnGroup()
	}
}
