package worker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/tick"
)

// outputDrainTimeout is how long the output of a dead worker is read, in case a program
// that it started has left its group and holds the pipe open.
const outputDrainTimeout = 500 * time.Millisecond

var errStopped = errors.New("was stopped")

// process is one run of a worker. Its goroutines end when it is reaped.
type process struct {
	*conn
	pid int
	// reaped is closed once the process is gone, and has released its GPUs.
	reaped chan struct{}

	mu     sync.Mutex
	exited bool // its id may be another's by now
}

func (p *Proxy) startProcess(open openRequest) (*process, error) {
	cmd, pipes, err := spawn(p.spec.Name)
	if err != nil {
		return nil, err
	}
	w := &process{conn: newConn(pipes, p.spec.Timings), pid: cmd.Process.Pid, reaped: make(chan struct{})}
	w.sendEvent = p.sendEvent

	signal := make(chan string, 1)
	go func() { signal <- p.output.drain(pipes.output) }()
	go w.listen()
	go w.capMemory(p.spec.MemoryLimit)
	go w.open(open)
	go func() {
		w.reap(cmd)
		_ = pipes.output.SetReadDeadline(time.Now().Add(outputDrainTimeout))
		w.end(exitCause(cmd.ProcessState, <-signal))
		pipes.close()
		close(w.reaped)
	}()
	return w, nil
}

// reap waits for the worker to exit, and kills the rest of its group while the
// zombie still reserves the group's id.
func (p *process) reap(cmd *exec.Cmd) {
	var info unix.Siginfo
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, p.pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
	p.kill()
	p.mu.Lock()
	p.exited = true
	p.mu.Unlock()
	_ = cmd.Wait() // exitCause tells how it ended
}

func (p *process) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.exited {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
		_ = unix.Kill(p.pid, unix.SIGKILL) // its library may have left the group
	}
}

// stop asks a healthy worker to finish, kills it in any case, and reports whether
// it is gone. One that is stuck in the kernel is not waited for.
func (p *process) stop() (gone bool) {
	if p.alive.Err() == nil {
		p.end(errStopped)
		if p.askToStop() && p.goneWithin(p.timings.Grace) {
			return true
		}
	}
	p.kill()
	return p.goneWithin(p.timings.Grace)
}

func (p *process) goneWithin(d time.Duration) bool {
	select {
	case <-p.reaped:
		return true
	case <-time.After(d):
		return false
	}
}

func exitCause(state *os.ProcessState, reported string) error {
	if state == nil {
		return errors.New("vanished")
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	switch {
	case reported != "":
		return fmt.Errorf("crashed with %s", reported)
	case status.Signaled():
		return fmt.Errorf("was killed by %s", unix.SignalName(status.Signal()))
	default:
		return fmt.Errorf("exited with status %d", state.ExitCode())
	}
}

// capMemory polls, because GPU runtimes reserve too much address space for RLIMIT_AS.
func (p *process) capMemory(limit uint64) {
	statm, err := os.Open(fmt.Sprintf("/proc/%d/statm", p.pid))
	if err != nil {
		return // it has already gone
	}
	defer statm.Close()
	timer := time.NewTimer(p.timings.MemoryPoll)
	defer timer.Stop()
	buf := make([]byte, 128)
	for {
		select {
		case <-p.alive.Done():
			return
		case <-timer.C:
		}
		n, _ := statm.ReadAt(buf, 0)
		if resident := residentPages(buf[:n]) * uint64(os.Getpagesize()); resident > limit {
			p.end(fmt.Errorf("outgrew its memory cap of %d MiB", limit>>20))
		}
		timer.Reset(p.nextMemoryPoll())
	}
}

// nextMemoryPoll is short while the worker starts or has a long call in flight.
func (c *conn) nextMemoryPoll() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calling && time.Since(c.began) >= c.timings.MemoryPoll || !c.described {
		return c.timings.MemoryPoll
	}
	return tick.Until(c.timings.IdlePoll)
}

// residentPages returns the second number of /proc/PID/statm.
func residentPages(statm []byte) (pages uint64) {
	column := 0
	for _, c := range statm {
		if c == ' ' {
			column++
		} else if column == 1 {
			pages = pages*10 + uint64(c-'0')
		}
	}
	return pages
}
