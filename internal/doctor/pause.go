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
	pausePoll      = 100 * time.Millisecond
	daemonPoll     = 500 * time.Millisecond
	daemonPatience = 2 * time.Second
)

// pause is an operator's wish that the GPUs be left alone.
type pause struct {
	// sign is how it shows, and end what ends it.
	sign, end string
}

func (p *pause) Error() string { return p.sign }

// followPauses ends e.unpaused at the first sign of a pause. It has looked for
// each once by the time that it returns.
func (e *examination) followPauses(ctx context.Context) {
	unpaused, hold := context.WithCancelCause(ctx)
	e.unpaused = unpaused
	var looked sync.WaitGroup
	follow := func(interval time.Duration, isPaused func() bool, p *pause) {
		look := func() {
			if e.Bundle == "" && isPaused() {
				hold(p)
			}
		}
		looked.Add(1)
		e.running.Go(func() {
			look()
			looked.Done()
			for tick := time.Tick(interval); ; look() {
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
	looked.Wait() // a daemon is paused by this file too, and resume would not end that
	for _, socket := range e.daemonSockets() {
		follow(daemonPoll, func() bool { return daemonIsPaused(unpaused, socket) },
			&pause{"the daemon at " + socket + " is paused", "run rdcd resume"})
	}
	looked.Wait()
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
	conn, err := client.Target{Server: "unix:" + socket, Timeout: daemonPatience}.Connect(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	return conn.Status.GetPause().GetPaused() && !conn.Status.GetSimulated()
}
