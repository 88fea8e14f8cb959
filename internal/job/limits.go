package job

import (
	"fmt"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// Limits on jobs. Those on ended jobs hold for the ones in memory, and so matter
// only without an archive. Past them the oldest are removed.
const (
	maxIDBytes      = 63
	maxDevices      = 128
	maxAutomatic    = 512
	maxEnded        = 1024
	maxEndedPerUser = 32
)

// Limits on running jobs that somebody started.
const (
	// maxRunning holds for operators together, and again for users together.
	maxRunning        = 256
	maxRunningPerUser = 16
	// Once users hold half of their room, the rest is kept for those who have
	// fewer than reservedPerUser.
	reservedPerUser = 2
)

var (
	runningLimit   = limit.Limit{Name: "running_jobs", Fix: "stop the forgotten ones in `rdcd job list`"}
	automaticLimit = limit.Limit{Name: "automatic_jobs", Fix: "let fewer workloads share the node's GPUs"}
	devicesLimit   = limit.Limit{Name: "job_devices", Fix: "give a job whole GPUs rather than all their partitions"}
	eventsLimit    = limit.Limit{Name: "job_events", Fix: "see the rest in `rdcd events`"}
	seriesLimit    = limit.Limit{Name: "workload_counters", Fix: "take the figures of so many short jobs from `rdcd job list`"}
	storageLimit   = limit.Limit{Name: "job_storage", Fix: "raise --job-storage, or shorten --job-retention"}
	endedLimit     = limit.Limit{Name: "ended_jobs", Fix: "give the daemon a --state-dir with free space"}
	processesLimit = limit.Limit{Name: "job_processes", Fix: "nothing, unless the list matters: the job's figures do not depend on it"}
)

// checkRoom refuses a caller who may not start another job. The caller holds mu.
func (t *Tracker) checkRoom(who Caller) error {
	isUser := who.User != nil
	ofKind := t.count(func(j *Job) bool { return j.Running() && !j.Automatic && (j.Owner != nil) == isUser })
	own := t.count(func(j *Job) bool { return j.Running() && who.owns(j) })
	var cause string
	switch {
	case !isUser && ofKind >= maxRunning:
		cause = fmt.Sprintf("operators have %d running jobs", ofKind)
	case !isUser:
		return nil
	case own >= maxRunningPerUser:
		cause = fmt.Sprintf("uid %d has %d running jobs", *who.User, own)
	case ofKind >= maxRunning, ofKind >= maxRunning/2 && own >= reservedPerUser:
		cause = fmt.Sprintf("uid %d has %d of the %d jobs that users are running", *who.User, own, ofKind)
	default:
		return nil
	}
	t.engine.Limits().Reached(runningLimit, "a job was refused: %s", cause)
	return fmt.Errorf("%w: %s; stop some", telemetry.ErrLimit, cause)
}

// omissions are the things that a job had no room to record.
type omissions struct{ devices, processes, events bool }

// reportOmissions reports each kind once for a job.
func (t *Tracker) reportOmissions(e *entry) {
	if e.omitted.devices && !e.reported.devices {
		t.engine.Limits().Reached(devicesLimit, "the report of job %q covers only its first %d devices", e.job.ID, maxDevices)
	}
	if e.omitted.processes && !e.reported.processes {
		t.engine.Limits().Reached(processesLimit, "the report of job %q lists only its first %d processes", e.job.ID, maxProcesses)
	}
	if e.omitted.events && !e.reported.events {
		t.engine.Limits().Reached(eventsLimit, "the report of job %q lists only %d kinds of event", e.job.ID, maxEvents)
	}
	e.reported = e.omitted
}

func (t *Tracker) count(matches func(*Job) bool) (n int) {
	for _, e := range t.entries {
		if matches(&e.job) {
			n++
		}
	}
	return n
}
