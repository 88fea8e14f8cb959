package worker

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// pipes are the daemon's ends of a worker's descriptors.
type pipes struct {
	requests, replies, output *os.File
	// lifeline carries nothing. When it closes, the kernel kills the worker's
	// whole process group, which the parent-death signal cannot do.
	lifeline *os.File
}

// spawn starts a worker in a process group of its own.
func spawn(name string) (*exec.Cmd, pipes, error) {
	var failure error
	pipe := func() (r, w *os.File) {
		r, w, err := os.Pipe()
		failure = errors.Join(failure, err)
		return r, w
	}
	var ours, theirs pipes
	theirs.requests, ours.requests = pipe()
	ours.replies, theirs.replies = pipe()
	ours.output, theirs.output = pipe()
	theirs.lifeline, ours.lifeline = pipe()
	defer theirs.close()

	cmd := &exec.Cmd{
		Path:        "/proc/self/exe", // still this very program after a package upgrade
		Args:        []string{os.Args[0], Command, name},
		Env:         scrub(os.Environ()),
		Stdout:      theirs.output,
		Stderr:      theirs.output,
		ExtraFiles:  []*os.File{theirs.requests, theirs.replies, theirs.lifeline},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	if failure == nil {
		done := make(chan error)
		parentThread() <- func() { done <- cmd.Start() }
		failure = <-done
	}
	if failure != nil {
		ours.close()
		return nil, pipes{}, failure
	}
	arm(theirs.lifeline, cmd.Process.Pid)
	return cmd, ours, nil
}

func (p pipes) close() {
	for _, f := range [...]*os.File{p.requests, p.replies, p.output, p.lifeline} {
		f.Close()
	}
}

// arm makes SIGKILL to a process group the pipe's notice of end of file. Where
// the kernel refuses, the worker still kills its group when its requests end.
func arm(lifeline *os.File, group int) {
	for _, step := range [...][2]int{{unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETOWN, -group}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(lifeline.Fd(), step[0], step[1]); err != nil {
			return
		}
	}
}

// parentThread runs functions on a thread that lives as long as the daemon,
// because the parent-death signal comes when the starting thread ends.
var parentThread = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		// Only the daemon reads the kernel log. Capabilities are per thread, and workers inherit this one's.
		_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER, unix.CAP_SYSLOG, 0, 0)
		for job := range jobs {
			job()
		}
	}()
	return jobs
})
