package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/tick"
)

const (
	// Ended jobs are archived in batches: after archiveDelay, or once archiveBatch are waiting.
	archiveDelay = time.Minute
	archiveBatch = maxEndedPerUser
	// The archive is pruned this long after the start, and then at each interval.
	firstPrune    = time.Minute
	pruneInterval = 6 * time.Hour
	// userParts limits the jobs that one user started to a part of the storage.
	userParts = 64
)

// The tags of archived jobs. A user's jobs have userTag and the user's id.
const (
	automaticTag = "automatic"
	operatorTag  = "operator"
	userTag      = "uid"
)

func (j *Job) tag() string {
	switch {
	case j.Automatic:
		return automaticTag
	case j.Owner == nil:
		return operatorTag
	default:
		return fmt.Sprint(userTag, *j.Owner)
	}
}

// history keeps the ended jobs on the disk.
type history struct {
	opts Options
	// archive is nil if the state lives in memory.
	archive *state.Archive[Job]
	full    chan struct{}

	// writing is held while the archive changes.
	writing sync.Mutex
	added   int64 // bytes since it was pruned
}

func newHistory(opts Options) *history {
	opts.StorageBytes = cmp.Or(opts.StorageBytes, math.MaxInt64)
	opts.Retention = cmp.Or(opts.Retention, math.MaxInt64)
	return &history{opts: opts, archive: state.OpenArchive[Job](opts.Store, "jobs"), full: make(chan struct{}, 1)}
}

func (h *history) isTooOld(end time.Time) bool { return time.Since(end) > h.opts.Retention }

// get finds a job by its id or its alias.
func (h *history) get(id string) (Job, bool) {
	if h.archive == nil {
		return Job{}, false
	}
	job, err := h.archive.Get(id)
	h.logUnreadable(err)
	return job, err == nil
}

func (h *history) logUnreadable(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.opts.Log.Error("an ended job cannot be read, and is left as it is", zap.Error(err))
	}
}

func (h *history) delete(id string) error {
	return h.change(func() error { return h.archive.Delete(id) })
}

func (h *history) deleteTag(ctx context.Context, tag string) error {
	return h.change(func() error { return h.archive.DeleteTag(ctx, tag) })
}

func (h *history) change(change func() error) error {
	if h.archive == nil {
		return nil
	}
	h.writing.Lock()
	defer h.writing.Unlock()
	if err := change(); err != nil {
		return fmt.Errorf("%w: %w", state.ErrWrite, err)
	}
	return nil
}

// archiveEnded moves the ended jobs out of memory. After a crash a job may be in
// both places, and then the one in memory counts. The caller holds writing, and the history's too.
func (t *Tracker) archiveEnded() error {
	h := t.history
	if h.archive == nil {
		return nil
	}
	var ids []string
	var records []state.Archived[Job]
	due := false
	t.mu.Lock()
	for id, e := range t.entries {
		if j := &e.job; !j.Running() {
			ids = append(ids, id)
			records = append(records, state.Archived[Job]{Record: j.clone(), Name: id, Alias: j.alias(), Start: j.Start, End: j.End, Tag: j.tag()})
			due = due || time.Since(e.endedAt) >= archiveDelay
		}
	}
	t.mu.Unlock()
	if !due && len(ids) < archiveBatch {
		return nil
	}
	size, err := h.archive.Put(records)
	if err != nil {
		return err
	}
	h.added += size
	if h.added > h.opts.StorageBytes/userParts {
		tick.Wake(h.full)
	}
	return t.commitRemoval(ids)
}

func (h *history) pruneLoop(ctx context.Context) {
	for wait := firstPrune; h.archive != nil; wait = pruneInterval {
		select {
		case <-time.After(wait):
		case <-h.full:
		case <-ctx.Done():
			return
		}
		if err := h.change(func() error { return h.prune(ctx) }); err != nil && ctx.Err() == nil {
			h.opts.Log.Error("old jobs cannot be removed", zap.Error(err))
		}
	}
}

func (h *history) prune(ctx context.Context) error {
	h.added = 0
	room := h.opts.StorageBytes
	early, err := h.archive.Prune(ctx, state.Retention{
		EndedAfter: time.Now().Add(-h.opts.Retention),
		Bytes:      room,
		TagBytes: func(tag string) int64 {
			if strings.HasPrefix(tag, userTag) {
				return room / userParts
			}
			return room
		},
	})
	if early > 0 {
		h.opts.Engine.Limits().Reached(storageLimit, "%d ended jobs were removed before their time", early)
	}
	return err
}
