package job

import (
	"cmp"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// minClockStep is well above the error of reading two clocks one after the other.
const minClockStep = time.Second

// Boot is one run of the machine. Its Time moves only when the wall clock is
// stepped, and by as much, whether or not a daemon is there to see it.
type Boot struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

// bootID is the kernel's boot id or, if that cannot be read, a random one.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return cmp.Or(strings.TrimSpace(string(id)), rand.Text())
})

func currentBoot() Boot {
	var wall, uptime unix.Timespec
	// Neither clock can fail.
	_ = unix.ClockGettime(unix.CLOCK_REALTIME, &wall)
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	return Boot{bootID(), time.Unix(0, wall.Nano()-uptime.Nano()).UTC()}
}

// followClock moves a running job's times along with a wall clock that was
// stepped, so that the lengths between them stay true.
func (j *Job) followClock() {
	boot := currentBoot()
	if step := boot.Time.Sub(j.Boot.Time); boot.ID == j.Boot.ID {
		if step.Abs() < minClockStep {
			return
		}
		j.shift(step)
	}
	j.Boot = boot
}

func (j *Job) shift(step time.Duration) {
	// Add would move the monotonic reading too, so Round drops it.
	move := func(t *time.Time) { *t = t.Round(0).Add(step) }
	move(&j.Start)
	move(&j.Sampled)
	for i := range j.Processes {
		move(&j.Processes[i].First)
		move(&j.Processes[i].Last)
	}
}

// markGap records the time from the last sample until a later time as a gap.
// Only the energy counter can still cover it.
func (j *Job) markGap(until time.Time) {
	j.Gaps++
	j.GapSeconds += max(0, until.Sub(j.Sampled).Seconds())
	j.skipTo(until)
}

// skipTo adds time in which the job held its devices and nothing was read.
func (j *Job) skipTo(until time.Time) {
	seconds := max(0, until.Sub(j.Sampled).Seconds())
	j.Sampled = until
	for i := range j.Devices {
		if u := &j.Devices[i]; !u.Released {
			u.HeldSeconds += seconds
			u.Energy.pass(seconds, 0, false)
		}
	}
}
