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
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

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
	// Root, if not zero, is the process whose descendants do the job's work.
	Root int
}

// Start starts a job, in place of an ended one of the same id. After an error
// nothing has changed.
func (t *Tracker) Start(ctx context.Context, who Caller, r Request) (Job, error) {
	keys, err := t.prepare(r)
	if err != nil {
		return Job{}, err
	}
	// Refuse early, before the GPUs are read. The check that counts is the one under the lock.
	if _, err := t.admit(who, r.ID); err != nil {
		return Job{}, err
	}
	watch, err := t.watchNow(ctx, keys)
	if err != nil {
		return Job{}, err
	}
	defer watch.Close()

	t.writing.Lock()
	defer t.writing.Unlock()
	displaced, err := t.admit(who, r.ID)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return Job{}, err
	}
	t.sample(watch)
	t.mu.Lock()
	e := newEntry(Job{ID: r.ID, Owner: who.User, Lease: r.Lease, Root: r.Root}, t.sampledAt)
	for _, key := range keys {
		t.take(e, key)
	}
	started := e.report()
	put := map[string]Job{r.ID: started}
	if displaced != nil {
		moved := displaced.report()
		moved.ID = moved.datedID()
		put[moved.ID] = moved
	}
	t.mu.Unlock()
	err = t.commit(put, func() {
		if displaced != nil {
			t.renameToDated(displaced)
		}
		t.entries[r.ID] = e
	})
	if err != nil {
		return Job{}, err
	}
	return started, nil
}

// prepare checks a request, and returns the job's devices.
func (t *Tracker) prepare(r Request) (keys []device.Key, _ error) {
	switch {
	case r.ID == "" || len(r.ID) > maxIDBytes || !utf8.ValidString(r.ID) || strings.ContainsFunc(r.ID, unicode.IsControl):
		return nil, fmt.Errorf("%w: a job id is 1 to %d bytes of text without control characters", telemetry.ErrInvalid, maxIDBytes)
	case slices.ContainsFunc(automaticPrefixes, func(prefix string) bool { return strings.HasPrefix(r.ID, prefix) }):
		return nil, fmt.Errorf("%w: ids that begin with %s are those of automatic jobs; choose another", telemetry.ErrInvalid, strings.Join(automaticPrefixes, ", "))
	case r.Lease != 0 && (r.Lease < interval || r.Lease > telemetry.MaxLease):
		return nil, fmt.Errorf("%w: the lease is %v; it must be from %v to %v", telemetry.ErrInvalid, r.Lease, interval, telemetry.MaxLease)
	case len(r.Devices) == 0:
		return nil, fmt.Errorf("%w: there is no GPU for the job; `rdcd devices` lists them", telemetry.ErrNotFound)
	}
	slots := t.engine.Devices()
	for _, key := range r.Devices {
		if !slices.ContainsFunc(slots, func(s device.Slot) bool { return s.Key == key }) {
			return nil, fmt.Errorf("%w: no device %s; `rdcd devices` lists them", telemetry.ErrNotFound, key)
		}
		if !slices.Contains(keys, key) && (!key.IsPartition() || !slices.Contains(r.Devices, device.GPU(key.PCI))) {
			keys = append(keys, key)
		}
		if len(keys) > maxDevices {
			t.engine.Limits().Reached(devicesLimit, "a job with more than %d devices was refused", maxDevices)
			return nil, fmt.Errorf("%w: a job has %d devices at most", telemetry.ErrLimit, maxDevices)
		}
	}
	return keys, nil
}

// admit checks that a caller may start a job. A user cannot keep an id from an
// operator, whose job displaces theirs.
func (t *Tracker) admit(who Caller, id string) (displaced *entry, _ error) {
	old := t.lookUp(id)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case old == nil:
	case who.User == nil && old.job.Owner != nil:
		displaced = old
	case old.job.Running():
		return nil, fmt.Errorf("%w: %q; stop it or choose another id", ErrRunning, id)
	case !who.owns(&old.job):
		return nil, fmt.Errorf("%w: %q is someone else's job; choose another id", ErrNotYours, id)
	}
	return displaced, t.checkRoom(who)
}

func notFound(id string) error {
	return fmt.Errorf("%w: no job %.300q; `rdcd job list` lists them", telemetry.ErrNotFound, id)
}

// changeable returns a job that the caller may change. The check, if any, runs under mu.
func (t *Tracker) changeable(who Caller, id string, check func(*entry) error) (*entry, error) {
	e := t.lookUp(id)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case e == nil:
		return nil, notFound(id)
	case !who.owns(&e.job):
		return nil, fmt.Errorf("%w: %q is not your job", ErrNotYours, id)
	case check == nil:
		return e, nil
	}
	return e, check(e)
}

// Stop ends a job, and returns its report.
func (t *Tracker) Stop(ctx context.Context, who Caller, id string) (Job, error) {
	var keys []device.Key
	stoppable := func(e *entry) error {
		keys = e.heldKeys(nil)
		switch {
		case !e.job.Running() || e.frozenReport != nil:
			return fmt.Errorf("%w: %q", ErrEnded, id)
		case e.job.Automatic:
			return fmt.Errorf("%w: %q ends with its workload", telemetry.ErrInvalid, id)
		}
		return nil
	}
	if _, err := t.changeable(who, id, stoppable); err != nil {
		return Job{}, err
	}
	if watch, err := t.watchNow(ctx, keys); err == nil {
		watch.Close()
	}

	t.writing.Lock()
	defer t.writing.Unlock()
	e, err := t.changeable(who, id, stoppable)
	if err != nil {
		return Job{}, err
	}
	t.sample(nil)
	t.mu.Lock()
	ended := e.job.clone()
	t.mu.Unlock()
	ended.End = ended.Sampled
	return ended, t.commit(map[string]Job{id: ended}, func() {
		e.job = ended.clone()
		e.endedAt = time.Now()
		t.requestCheckpoint()
	})
}

// Sync follows the scheduler's allocations now, with fresh counters, and returns a
// job's report. A prolog and an epilog call it once they have written an allocation.
func (t *Tracker) Sync(ctx context.Context, id string) (Job, error) {
	t.opts.Refresh(ctx)
	watch, err := t.watchNow(ctx, t.devicesOf(id))
	if err != nil {
		return Job{}, err
	}
	defer watch.Close()
	t.writing.Lock()
	t.sample(watch)
	err = t.checkpoint(false)
	t.writing.Unlock()
	if err != nil {
		return Job{}, err
	}
	return t.Get(id)
}

// devicesOf returns the devices that an automatic job has or is about to get.
func (t *Tracker) devicesOf(id string) []device.Key {
	keys := t.Allocation(id)
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; e != nil {
		keys = e.heldKeys(keys)
	}
	return keys
}

// Allocation returns the devices that a scheduler has given to an automatic job, if it has told of any.
func (t *Tracker) Allocation(id string) (keys []device.Key) {
	for _, use := range t.opts.Uses() {
		if use.Allocated && id != "" && automaticID(&use) == id {
			keys = append(keys, use.Device)
		}
	}
	return keys
}

// Renew starts a job's lease afresh.
func (t *Tracker) Renew(who Caller, id string) error {
	_, err := t.changeable(who, id, func(e *entry) error {
		if e.job.Lease > 0 {
			e.expires = time.Now().Add(e.job.Lease)
		}
		return nil
	})
	return err
}

// Remove forgets a job, running or not. An automatic one begins again if its workload is still there.
func (t *Tracker) Remove(who Caller, id string) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	if _, err := t.changeable(who, id, nil); err != nil {
		return err
	}
	if err := t.history.delete(id); err != nil {
		return err
	}
	return t.commitRemoval([]string{id})
}

// RemoveStarted forgets every job that an operator started.
func (t *Tracker) RemoveStarted(ctx context.Context) error {
	if err := t.history.deleteTag(ctx, operatorTag); err != nil {
		return err
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	var ids []string
	t.mu.Lock()
	for id, e := range t.entries {
		if e.job.tag() == operatorTag {
			ids = append(ids, id)
		}
	}
	t.mu.Unlock()
	return t.commitRemoval(ids)
}

// Samples reports whether a running job that somebody started has a pair sampled.
func (t *Tracker) Samples(pair source.Pair) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if !e.job.Automatic && slices.Contains(withGPUs(e.heldKeys(nil), t.slots), pair.Device) {
			return slices.Contains(sampledFields(), pair.Field)
		}
	}
	return false
}
