package job

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/tick"
)

// checkpointInterval is the most that a crash costs a running job's figures.
const checkpointInterval = 15 * time.Second

// jobTable has the running jobs, and the ended ones until they are archived.
var jobTable = state.Table[Job]{Name: "jobs"}

// requestCheckpoint wakes checkpointLoop. It does not wait.
func (t *Tracker) requestCheckpoint() { tick.Wake(t.changed) }

func (t *Tracker) checkpointLoop(ctx context.Context) {
	failing := false
	for ctx.Err() == nil {
		saveRunning := true
		select {
		case <-time.After(tick.Until(checkpointInterval)):
		case <-t.changed:
			saveRunning = false
		case <-ctx.Done():
		}
		t.writing.Lock()
		err := t.checkpoint(saveRunning || ctx.Err() != nil)
		// Pruning can take seconds, for which no job's start should wait. Ended jobs
		// are neither archived nor dropped meanwhile.
		if t.history.writing.TryLock() {
			if err == nil {
				err = t.archiveEnded()
			}
			t.trimEnded()
			t.history.writing.Unlock()
		}
		t.writing.Unlock()
		if err != nil && !failing {
			t.opts.Log.Error("jobs cannot be saved; they go on in memory", zap.Error(err))
		}
		failing = err != nil
	}
}

// checkpoint begins and ends the jobs that nobody starts or stops, and saves them.
// It saves the other running ones if asked to. The caller holds writing.
func (t *Tracker) checkpoint(saveRunning bool) error {
	t.endAllocations()
	t.beginAutomatic()

	t.mu.Lock()
	saved := map[string]Job{}
	for id, e := range t.entries {
		if e.job.Running() && e.isOver(t.sampledAt) {
			t.finish(e)
		}
		if saveRunning && e.job.Running() || e.unsaved {
			saved[id] = e.report()
		}
	}
	t.syncWatch()
	t.mu.Unlock()

	if len(saved) == 0 {
		return nil
	}
	return t.commit(saved, func() {
		for id := range saved {
			t.entries[id].unsaved = false
		}
	})
}

// commit saves jobs, and then calls apply as write does.
func (t *Tracker) commit(jobs map[string]Job, apply func()) error {
	return t.write(func(tx *state.Tx) {
		for id, job := range jobs {
			jobTable.Put(tx, id, job)
		}
	}, func() {
		apply()
		t.syncWatch()
	})
}

// commitRemoval deletes jobs from the disk, and then from memory.
func (t *Tracker) commitRemoval(ids []string) error {
	return t.write(func(tx *state.Tx) {
		for _, id := range ids {
			jobTable.Delete(tx, id)
		}
	}, func() { t.forget(ids) })
}

// write changes the disk and then, only if that worked, calls apply under mu.
// The caller holds writing.
func (t *Tracker) write(change func(*state.Tx), apply func()) error {
	err := t.opts.Store.Update(func(tx *state.Tx) error {
		change(tx)
		return nil
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	apply()
	return nil
}

func (t *Tracker) forget(ids []string) {
	for _, id := range ids {
		delete(t.entries, id)
	}
	t.syncWatch()
}

// trimEnded bounds the ended jobs that could not be archived. The caller holds writing.
func (t *Tracker) trimEnded() {
	t.mu.Lock()
	ids := t.overLimit()
	t.forget(ids)
	t.mu.Unlock()
	if len(ids) > 0 {
		t.engine.Limits().Reached(endedLimit, "%d ended jobs were dropped, since they cannot be kept on the disk", len(ids))
		_ = t.commitRemoval(ids) // if the disk refuses, the next start finds them
	}
}

// overLimit names the ended jobs that pass the limits, the oldest first. A user's
// jobs have a limit of their own, so that nobody can push out those of others.
func (t *Tracker) overLimit() (ids []string) {
	var ended []*Job
	for _, e := range t.entries {
		if !e.job.Running() {
			ended = append(ended, &e.job)
		}
	}
	slices.SortFunc(ended, func(a, b *Job) int { return cmp.Or(b.End.Compare(a.End), cmp.Compare(a.ID, b.ID)) })
	kept := 0
	byUser := map[uint32]int{}
	for _, job := range ended {
		if job.Owner != nil {
			byUser[*job.Owner]++
		}
		if kept >= maxEnded || job.Owner != nil && byUser[*job.Owner] > maxEndedPerUser {
			ids = append(ids, job.ID)
		} else {
			kept++
		}
	}
	return ids
}
