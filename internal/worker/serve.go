package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Progressive is a source whose calls are made of many slow steps. Each report
// renews the call's deadline, so a long read is not mistaken for a hang.
type Progressive interface {
	ReportProgressTo(report func())
}

// progressSpacing keeps a fast source from sending a frame for each step.
const progressSpacing = 50 * time.Millisecond

// Serve is the main function of a worker, and returns its exit status. It makes
// the source with open, and calls open and the source on one OS thread. The
// source may also be a Runner, a DeviceFollower, Progressive, or an io.Closer
// that is closed when the daemon asks for a stop.
func Serve(open func(kind string, config []byte, devices []device.Device) (source.Source, error)) int {
	if !isPipe(requestFD) || !isPipe(replyFD) {
		fmt.Fprintln(os.Stderr, "rdcd worker is started by the daemon, not by hand; run rdcd itself")
		return 2
	}
	runtime.LockOSThread()
	confine()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	requests := make(chan request, 1)
	// A blocking read would keep the runtime's monitor thread awake after every call.
	_ = unix.SetNonblock(requestFD, true) // either mode works
	go receive(os.NewFile(requestFD, "requests"), requests, stop)

	s := server{replies: os.NewFile(replyFD, "replies")}
	var o opening
	err := json.Unmarshal((<-requests).payload, &o)
	if err == nil {
		s.source, err = open(o.Kind, o.Config, o.Devices)
	}
	if err != nil {
		s.announce(source.Description{State: source.InitFailed, Detail: err.Error()})
		<-ctx.Done()
		return 0
	}
	s.serve(ctx, o.Devices, requests)
	return 0
}

func isPipe(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
}

type request struct {
	kind    frameKind
	payload []byte
}

// receive reads on while the source is busy, so that it sees a stop or the
// daemon's death even during a call that never returns.
func receive(pipe io.Reader, requests chan<- request, stop func()) {
	frames := frameReader{r: bufio.NewReader(pipe)}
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
		default:
			requests <- request{kind, payload}
		}
	}
}

// server answers the daemon's calls.
type server struct {
	source  source.Source
	pairs   []source.Pair
	samples []source.Sample
	reply   []byte

	mu           sync.Mutex // orders frames, and guards what follows
	replies      io.Writer
	announced    source.Description
	lastProgress time.Time
}

func (s *server) serve(ctx context.Context, devices []device.Device, requests <-chan request) {
	if p, ok := s.source.(Progressive); ok {
		p.ReportProgressTo(s.progress)
	}
	if n, ok := s.source.(source.Notifier); ok {
		n.SendEventsTo(s.sendEvent)
	}
	if f, ok := s.source.(source.DeviceFollower); ok {
		f.SetDevices(devices)
	}
	s.announce(s.source.Describe())
	var background sync.WaitGroup
	if r, ok := s.source.(source.Runner); ok {
		s.follow(ctx, r, &background)
	}
	for ctx.Err() == nil {
		select {
		case r := <-requests:
			s.answer(ctx, r)
		case <-ctx.Done():
		}
	}
	background.Wait()
	if c, ok := s.source.(io.Closer); ok {
		if err := c.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// follow runs a source's own work, and passes on each new description.
func (s *server) follow(ctx context.Context, r source.Runner, background *sync.WaitGroup) {
	changed := make(chan struct{}, 1)
	background.Go(func() { r.Run(ctx, func() { nudge(changed) }) })
	background.Go(func() {
		for {
			select {
			case <-changed:
				s.announce(s.source.Describe())
			case <-ctx.Done():
				return
			}
		}
	})
}

func (s *server) answer(ctx context.Context, r request) {
	if r.kind == frameProcesses {
		s.reply = jsonFrame(s.reply, frameReply, s.listProcesses(ctx))
	} else {
		s.samples = s.samples[:0]
		err := s.call(ctx, r)
		s.reply = appendReply(beginFrame(s.reply, frameReply), s.samples, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	// A source that is no Runner has no other way to tell what a call taught it.
	if _, tells := s.source.(source.Runner); !tells {
		if d := s.source.Describe(); !sameDescription(d, s.announced) {
			s.announceLocked(d)
		}
	}
	s.sendLocked(s.reply)
}

func (s *server) call(ctx context.Context, r request) (err error) {
	if r.kind == frameDevices {
		var devices []device.Device
		err = json.Unmarshal(r.payload, &devices)
		if f, ok := s.source.(source.DeviceFollower); ok && err == nil {
			f.SetDevices(devices)
		}
		return err
	}
	if s.pairs, err = decodePairs(s.pairs[:0], r.payload); err != nil {
		return err
	}
	switch r.kind {
	case frameWatch:
		return s.source.Watch(ctx, s.pairs)
	case frameUnwatch:
		return s.source.Unwatch(ctx, s.pairs)
	case frameRead:
		s.samples, err = s.source.Read(ctx, s.pairs, s.samples)
		return err
	default:
		return fmt.Errorf("no call has the number %d", r.kind)
	}
}

func (s *server) announce(d source.Description) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.announceLocked(d)
}

func (s *server) announceLocked(d source.Description) {
	s.announced = d
	s.sendLocked(jsonFrame(nil, frameDescription, d))
}

func (s *server) progress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.Sub(s.lastProgress) >= progressSpacing {
		s.lastProgress = now
		s.sendLocked(beginFrame(nil, frameProgress))
	}
}

func (s *server) sendLocked(frame []byte) {
	if writeFrame(s.replies, frame) != nil {
		killOwnGroup()
	}
}

// nudge wakes whoever waits on a channel of capacity one, and never blocks.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
