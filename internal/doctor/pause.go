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

// pause is an operator's wish that the GPUs be left alone.
type pause struct {
	// reason is how it shows, and end what ends it.
	reason, end string
}

func (p *pause) Error() string { return p.reason }

// followPauses ends e.unpaused at the first reason of a pause. It has polled for
// each once by the time that it returns.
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
			for tick := time.Tick(interval); ; poll() {
				select {
				case <-tick:
				case <-unpaused.Done():
					return
				}
			}
		})
	}
	follow(pausePoll, func() bool { _, err := os.Lstat(e.PauseFile); return err == nil },
		&pause{e.PauseFile + " exists", "remove " + e.PauseFile})
	polled.Wait() // a daemon is paused by this file too, and resume would not end that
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
// in the default folders of the node that is examined.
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
