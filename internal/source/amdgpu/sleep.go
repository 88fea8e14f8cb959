package amdgpu

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// Every sensor read restarts the kernel's idle timer, so polling would keep an
// idle GPU awake for ever. A GPU that has been idle for a while therefore gets a
// quiet period: nothing touches its hardware for its autosuspend delay plus a margin.
const (
	idleBeforeQuiet = 2 * time.Minute
	quietMargin     = 5 * time.Second
	// If the GPU stays awake, something else is using it, and the next try backs off.
	minBackoff = time.Hour
	maxBackoff = 24 * time.Hour

	defaultIdleDelay = 5 * time.Second
	maxIdleDelay     = 10 * time.Minute
)

var (
	suspended = source.Absent(source.Suspended, "reading it would wake the GPU")
	quiet     = source.Absent(source.Suspended, "not read for a moment, so that the idle GPU can suspend")
)

// isAsleep reads the runtime power state, and returns the previous one if that fails.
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
	case ms < 0 || ms > maxIdleDelay.Milliseconds():
		return 0
	default:
		return time.Duration(max(ms, 1)) * time.Millisecond
	}
}

// sleepState is one queue's knowledge of the GPU's power state.
type sleepState struct {
	pass    uint64
	asleep  bool
	absence source.Value // the zero Value lets the pass go on

	// Only the sensor queue starts quiet periods.
	lastRead, idleSince, noQuietBefore time.Time
	backoff                            time.Duration
}

// sleepAbsence returns an absent value if the hardware must not be touched in this pass.
func (r *reader) sleepAbsence() (absence source.Value, yes bool) {
	s := &r.sleep
	if s.pass != r.tree.Pass() {
		s.pass = r.tree.Pass()
		s.absence = r.checkSleep()
	}
	return s.absence, s.absence.Reason() == source.Suspended
}

func (r *reader) checkSleep() source.Value {
	s := &r.sleep
	s.asleep = isAsleep(r.dir.Sub("power"), s.asleep || r.tree.Pass() == 1 && r.info.board.suspended)
	if s.asleep {
		s.idleSince = time.Time{}
		s.noQuietBefore = time.Time{}
		s.backoff = 0
		r.gpu.quietUntil.Store(nil)
		return suspended
	}
	if end := r.gpu.quietUntil.Load(); end != nil && r.tree.Now().Before(*end) {
		return quiet
	}
	if delay := r.info.board.idleDelay; delay > 0 && r.queue == sensorQueue && r.quietPeriodIsDue(delay+quietMargin) {
		r.gpu.quietUntil.Store(new(r.tree.Now().Add(delay + quietMargin)))
		return quiet
	}
	return source.Value{}
}

// quietPeriodIsDue reports whether the GPU has been idle long enough. It then
// raises the backoff, which checkSleep resets if the GPU does suspend.
func (r *reader) quietPeriodIsDue(period time.Duration) bool {
	s := &r.sleep
	now := r.tree.Now()
	if now.Before(s.noQuietBefore) {
		return false
	}
	quietAnyway := now.Sub(s.lastRead) >= period
	s.lastRead = now
	if utilization(r) != source.Int(0) || quietAnyway || s.idleSince.IsZero() {
		s.idleSince = now
	}
	if now.Sub(s.idleSince) < idleBeforeQuiet {
		return false
	}
	s.backoff = min(max(2*s.backoff, minBackoff), maxBackoff)
	s.noQuietBefore = now.Add(s.backoff)
	return true
}
