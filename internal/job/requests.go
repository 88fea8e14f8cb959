package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// Limits on jobs. Past those on ended jobs the oldest are removed.
const (
	MaxIDBytes      = 63
	MaxDevices      = 128
	MaxAutomatic    = 512
	MaxEnded        = 1024
	MaxEndedPerUser = 32
)

// refreshTimeout bounds the wait for fresh counters at a job's start and end.
const refreshTimeout = time.Second

// Errors beside telemetry's ErrInvalid, ErrNotFound and ErrLimit.
var (
	ErrRunning  = errors.New("a job of that id is running")
	ErrEnded    = errors.New("the job has ended already")
	ErrNotYours = errors.New("that needs an operator")
)

// Caller is who makes a request. The zero Caller is an operator.
type Caller struct {
	// User is the user id of a caller who is not an operator.
	User *uint32
}

func (c Caller) owns(j *Job) bool { return c.User == nil || j.Owner != nil && *j.Owner == *c.User }

// Request describes a job to start.
type Request struct {
	ID string
	// Devices may name a GPU and its partitions; the job then has the GPU.
	Devices []device.Key
	// Lease, if not zero, ends the job unless Renew is called that often.
	Lease time.Duration
}

// Start starts a job, in place of an ended one of the same id. After an error
// nothing has changed.
func (t *Tracker) Start(ctx context.Context, who Caller, r Request) (Job, error) {
	e, err := t.prepare(who, r)
	if err == nil {
		err = t.admit(who, r.ID)
	}
	if err != nil {
		return Job{}, err
	}
	t.syncWatch(e, t.engine.Devices())
	if e.watch == nil {
		return Job{}, fmt.Errorf("%w: the job's devices cannot be watched; end some watches", telemetry.ErrLimit)
	}
	refreshCounters(ctx, e.watch)
	now := time.Now()
	e.job.Start = now
	e.last = now
	e.expires = now.Add(r.Lease)
	e.take(&e.job, now, t.uses())
	started := e.report()

	t.writing.Lock()
	defer t.writing.Unlock()
	if err = cmp.Or(ctx.Err(), t.admit(who, r.ID)); err == nil {
		err = t.commit(map[string]Job{r.ID: started}, nil, func() { t.entries[r.ID] = e })
	}
	if err != nil {
		e.release()
		return Job{}, err
	}
	return started, nil
}

func (t *Tracker) prepare(who Caller, r Request) (*entry, error) {
	switch {
	case r.ID == "" || len(r.ID) > MaxIDBytes || !utf8.ValidString(r.ID) || strings.ContainsFunc(r.ID, unicode.IsControl):
		return nil, fmt.Errorf("%w: a job id is 1 to %d bytes of text without control characters", telemetry.ErrInvalid, MaxIDBytes)
	case strings.HasPrefix(r.ID, podPrefix) || strings.HasPrefix(r.ID, slurmPrefix):
		return nil, fmt.Errorf("%w: ids that begin with %s or %s are those of automatic jobs; choose another", telemetry.ErrInvalid, podPrefix, slurmPrefix)
	case r.Lease != 0 && (r.Lease < interval || r.Lease > telemetry.MaxLease):
		return nil, fmt.Errorf("%w: the lease is %v; it must be from %v to %v", telemetry.ErrInvalid, r.Lease, interval, telemetry.MaxLease)
	case len(r.Devices) == 0:
		return nil, fmt.Errorf("%w: there is no GPU for the job; `rdcd devices` lists them", telemetry.ErrNotFound)
	}
	e := &entry{job: Job{ID: r.ID, Owner: who.User, Lease: r.Lease}}
	slots := t.engine.Devices()
	for _, key := range r.Devices {
		if !slices.ContainsFunc(slots, func(s device.Slot) bool { return s.Key == key }) {
			return nil, fmt.Errorf("%w: no device %s; `rdcd devices` lists them", telemetry.ErrNotFound, key)
		}
		if !e.job.covers(key) && (!key.IsPartition() || !slices.Contains(r.Devices, device.GPU(key.PCI))) {
			e.job.addDevice(key, slots)
		}
		if len(e.job.Devices) > MaxDevices {
			t.engine.Limits().Reached(devicesLimit, "a job with more than %d devices was refused", MaxDevices)
			return nil, fmt.Errorf("%w: a job has %d devices at most", telemetry.ErrLimit, MaxDevices)
		}
	}
	return e, nil
}

func (t *Tracker) admit(who Caller, id string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch old := t.entries[id]; {
	case old != nil && old.job.Running():
		return fmt.Errorf("%w: %q; stop it or choose another id", ErrRunning, id)
	case old != nil && !who.owns(&old.job):
		return fmt.Errorf("%w: %q is someone else's job; choose another id", ErrNotYours, id)
	}
	return t.checkRoom(who)
}

// refreshCounters has a job's counters read now, so that its figures begin and end where it does.
func refreshCounters(ctx context.Context, watch *telemetry.Watch) {
	if watch == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	_ = watch.Refresh(ctx, 0, append([]field.ID{field.Power, field.Utilization}, counters...)...) // the latest samples will do
}

// find returns a job that the caller may change. The caller holds a lock.
func (t *Tracker) find(who Caller, id string) (*entry, error) {
	e := t.entries[id]
	switch {
	case e == nil:
		return nil, fmt.Errorf("%w: no job %.300q; `rdcd job list` lists them", telemetry.ErrNotFound, id)
	case !who.owns(&e.job):
		return nil, fmt.Errorf("%w: %q is not your job", ErrNotYours, id)
	}
	return e, nil
}

// stoppable is find for a job that can be stopped, and its watch.
func (t *Tracker) stoppable(who Caller, id string) (*entry, *telemetry.Watch, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.find(who, id)
	switch {
	case err != nil:
		return nil, nil, err
	case !e.job.Running() || e.vanished != nil:
		return nil, nil, fmt.Errorf("%w: %q", ErrEnded, id)
	case e.job.Automatic:
		return nil, nil, fmt.Errorf("%w: %q ends with its workload", telemetry.ErrInvalid, id)
	}
	return e, e.watch, nil
}

// Stop ends a job, and returns its report.
func (t *Tracker) Stop(ctx context.Context, who Caller, id string) (Job, error) {
	_, watch, err := t.stoppable(who, id)
	if err != nil {
		return Job{}, err
	}
	refreshCounters(ctx, watch)

	t.writing.Lock()
	defer t.writing.Unlock()
	e, _, err := t.stoppable(who, id)
	if err != nil {
		return Job{}, err
	}
	uses := t.uses()
	t.mu.Lock()
	e.take(&e.job, time.Now(), uses)
	ended := e.job.clone()
	t.mu.Unlock()
	ended.End = ended.Sampled
	return ended, t.commit(map[string]Job{id: ended}, nil, func() {
		e.release()
		e.job = ended.clone()
		e.values = nil
	})
}

// Renew starts a job's lease afresh.
func (t *Tracker) Renew(who Caller, id string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.find(who, id)
	if err == nil && e.job.Lease > 0 {
		e.expires = time.Now().Add(e.job.Lease)
	}
	return err
}

// Remove forgets a job, running or not. An automatic one begins again if its workload is still there.
func (t *Tracker) Remove(who Caller, id string) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	_, err := t.find(who, id)
	t.mu.Unlock()
	if err != nil {
		return err
	}
	return t.commit(nil, []string{id}, func() {})
}

// RemoveStarted forgets every job that an operator started.
func (t *Tracker) RemoveStarted() error {
	t.writing.Lock()
	defer t.writing.Unlock()
	var ids []string
	for _, job := range t.List() {
		if !job.Automatic && job.Owner == nil {
			ids = append(ids, job.ID)
		}
	}
	return t.commit(nil, ids, func() {})
}

// Get returns a job's report.
func (t *Tracker) Get(id string) (Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.find(Caller{}, id)
	if err != nil {
		return Job{}, err
	}
	return e.report(), nil
}

// List returns every job's report, in the order of their starts.
func (t *Tracker) List() []Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	jobs := make([]Job, 0, len(t.entries))
	for _, e := range t.entries {
		jobs = append(jobs, e.report())
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) })
	return jobs
}

// Samples reports whether a running job that somebody started has a pair sampled.
func (t *Tracker) Samples(pair source.Pair) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if !e.job.Automatic && slices.Contains(e.watched, pair.Device) {
			return slices.Contains(sampledFields(), pair.Field)
		}
	}
	return false
}
