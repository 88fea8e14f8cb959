package doctor

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/client"
)

const (
	pausePoll     = 100 * time.Millisecond
	daemonPoll    = 500 * time.Millisecond
	daemonTimeout = 2 * time.Second
)

// pause is an operator's request that nothing opens the GPUs.
type pause struct {
	// reason says how it was detected, and end how to end it.
	reason, end string
}

func (p *pause) Error() string { return p.reason }

// followPauses cancels e.unpaused as soon as the pause file exists or a daemon is
// paused. It returns once it has polled each of them for the first time.
func (e *examination) followPauses(ctx context.Context) {
	unpaused, hold := context.WithCancelCause(ctx)
	e.unpaused = unpaused
	var polled sync.WaitGroup
	follow := func(interval time.Duration, isPaused func() bool, p *pause) {
		poll := func() {
			if e.Bundle == "" && isPaused() {
				hold(p)
			}
		}
		polled.Add(1)
		e.running.Go(func() {
			poll()
			polled.Done()
			tick := time.Tick(interval)
			for {
				select {
				case <-tick:
					poll()
				case <-unpaused.Done():
					return
				}
			}
		})
	}
	follow(pausePoll, func() bool { _, err := os.Lstat(e.PauseFile); return err == nil },
		&pause{e.PauseFile + " exists", "remove " + e.PauseFile})
	polled.Wait() // check the file first: it pauses a daemon too, and `rdcd resume` would be the wrong fix
	for _, socket := range e.daemonSockets() {
		follow(daemonPoll, func() bool { return daemonIsPaused(unpaused, socket) },
			&pause{"the daemon at " + socket + " is paused", "run rdcd resume"})
	}
	polled.Wait()
}

// pause returns the pause that was seen, or nil.
func (e *examination) pause() *pause {
	p, _ := errors.AsType[*pause](context.Cause(e.unpaused))
	return p
}

func (e *examination) paused() bool { return e.pause() != nil }

// daemonSockets gives the socket that was named, or else those of every daemon
// in the default directories of the node that is examined.
func (e *examination) daemonSockets() []string {
	if e.Socket != "" {
		return []string{e.Socket}
	}
	return client.FindSockets(e.HostRoot)
}

// daemonIsPaused is false for a daemon that does not answer, and for a demo,
// whose pause concerns no real GPU.
func daemonIsPaused(ctx context.Context, socket string) bool {
	conn, err := client.Target{Server: "unix:" + socket, Timeout: daemonTimeout}.Connect(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	return conn.Status.GetPause().GetPaused() && !conn.Status.GetSimulated()
}
