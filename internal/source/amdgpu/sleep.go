package amdgpu

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// Every sensor read restarts the kernel's idle timer, so a polled GPU suspends
// only if it is given a rest.
const (
	idleBeforeRest = 2 * time.Minute
	restMargin     = 5 * time.Second
	// Something else keeps a GPU awake that a rest did not put to sleep.
	shortestBackoff = time.Hour
	longestBackoff  = 24 * time.Hour

	defaultIdleDelay = 5 * time.Second
	longestIdleDelay = 10 * time.Minute
)

var (
	suspended = source.Absent(source.Suspended, "reading it would wake the GPU")
	resting   = source.Absent(source.Suspended, "left alone for a moment, so that the idle GPU can suspend")
)

// isAsleep reads the runtime power state, and keeps to the earlier one if that fails.
func isAsleep(power *sysfs.Dir, was bool) bool {
	status := power.Read("runtime_status", sysfs.Text)
	switch string(status.Data) {
	case "suspended", "suspending", "resuming":
		return true
	case "":
		return was && status.Errno != unix.ENOENT
	default:
		return false
	}
}

// idleDelay returns how long a GPU must be left alone to suspend, or 0 if it never does.
func idleDelay(power *sysfs.Dir) time.Duration {
	if string(power.Read("control", sysfs.Text).Data) != "auto" ||
		string(power.Read("runtime_status", sysfs.Text).Data) == "unsupported" {
		return 0
	}
	switch ms, ok := parseInt(power.Read("autosuspend_delay_ms", sysfs.Text).Data); {
	case !ok:
		return defaultIdleDelay
	case ms < 0 || ms > longestIdleDelay.Milliseconds():
		return 0
	default:
		return time.Duration(max(ms, 1)) * time.Millisecond
	}
}

// sleepState is one lane's knowledge of the GPU's power state.
type sleepState struct {
	pass    uint64
	asleep  bool
	verdict source.Value // the zero Value lets the pass go on

	// Only the sensor lane plans rests.
	lastRead, idleSince, noRestBefore time.Time
	backoff                           time.Duration
}

// leaveAlone says, once a pass, whether the hardware must not be touched.
func (r *reader) leaveAlone() (absence source.Value, yes bool) {
	s := &r.sleep
	if s.pass != r.tree.Pass() {
		s.pass, s.verdict = r.tree.Pass(), r.judgeSleep()
	}
	return s.verdict, s.verdict.Reason() == source.Suspended
}

func (r *reader) judgeSleep() source.Value {
	s := &r.sleep
	if s.asleep = isAsleep(r.dir.Sub("power"), s.asleep || r.tree.Pass() == 1 && r.facts.board.suspended); s.asleep {
		s.idleSince, s.noRestBefore, s.backoff = time.Time{}, time.Time{}, 0
		r.gpu.restUntil.Store(nil)
		return suspended
	}
	if end := r.gpu.restUntil.Load(); end != nil && r.tree.Now().Before(*end) {
		return resting
	}
	if delay := r.facts.board.idleDelay; delay > 0 && r.queue == sensorQueue && r.restIsDue(delay+restMargin) {
		r.gpu.restUntil.Store(new(r.tree.Now().Add(delay + restMargin)))
		return resting
	}
	return source.Value{}
}

// restIsDue follows the GPU's load. It assumes that a rest will fail, which
// seeing the GPU asleep undoes.
func (r *reader) restIsDue(rest time.Duration) bool {
	s, now := &r.sleep, r.tree.Now()
	if now.Before(s.noRestBefore) {
		return false
	}
	restedAnyway := now.Sub(s.lastRead) >= rest
	s.lastRead = now
	if utilization(r) != source.Int(0) || restedAnyway || s.idleSince.IsZero() {
		s.idleSince = now
	}
	if now.Sub(s.idleSince) < idleBeforeRest {
		return false
	}
	s.backoff = min(max(2*s.backoff, shortestBackoff), longestBackoff)
	s.noRestBefore = now.Add(s.backoff)
	return true
}
