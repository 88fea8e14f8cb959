package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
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
func (e *examination) daemonSockets() (sockets []string) {
	if e.Socket != "" {
		return []string{e.Socket}
	}
	for _, dir := range grpcserver.SocketDirs() {
		if dir.Path = filepath.Join(e.HostRoot, dir.Path); dir.Check() != nil {
			continue
		}
		names, _ := fs.Glob(os.DirFS(dir.Path), "grpc*.sock") // it fails only for a malformed pattern
		for _, name := range names {
			sockets = append(sockets, filepath.Join(dir.Path, name))
		}
	}
	return sockets
}

// daemonIsPaused takes no answer for no pause. That of a demo concerns no real GPU.
func daemonIsPaused(ctx context.Context, socket string) bool {
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}))
	if err != nil {
		return false
	}
	defer conn.Close()
	status, err := rdcdv1.NewTelemetryServiceClient(conn).GetStatus(ctx, &rdcdv1.GetStatusRequest{})
	return err == nil && status.GetPause().GetPaused() && !status.GetSimulated()
}
