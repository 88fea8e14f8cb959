// Package group keeps the GPU groups, field groups and watches of AMD's RDC clients.
// They belong to no connection, and are stored so that they survive a restart.
package group

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
)

// Limits. All but the last are the sizes of RDC clients' arrays.
const (
	MaxGroups  = 63 // of each kind
	MaxMembers = 64
	MaxFields  = 128
	MaxWatches = 256
)

// Errors beside those of package telemetry and state.ErrWrite.
var (
	ErrUnknownField = errors.New("unknown field")
	ErrWatched      = errors.New("these groups are watched already")
)

// ID is the number of a GPU group or of a field group. None is ever used twice.
type ID uint32

func (id ID) key() string { return strconv.FormatUint(uint64(id), 10) }

// lastIDs holds the highest id given out, under the name of the groups' table.
var lastIDs = state.Table[ID]{Name: "last_ids"}

// Registry holds the groups and watches. Its methods are safe for concurrent use.
// Those that take or return devices are for use once the engine is ready.
type Registry struct {
	engine  *telemetry.Engine
	store   *state.Store
	log     *zap.Logger
	history *telemetry.Recorder
	started time.Time

	// changing is held throughout a change, and mu only while memory changes, so
	// that reads do not wait for the disk. What is stored changes under both.
	changing, mu sync.Mutex
	gpus, fields groupTable
	watches      map[watchID]*watch
	ended        []watchID // the latest, oldest first
}

// New returns the registry with what store holds. Its watches need Run.
func New(engine *telemetry.Engine, store *state.Store, log *zap.Logger) *Registry {
	r := &Registry{
		engine: engine, store: store, log: log, history: engine.NewRecorder(), started: time.Now(), watches: map[watchID]*watch{},
		gpus:   groupTable{table: state.Table[record]{Name: "gpu_groups"}, noun: "GPU group", dmonName: "rdci-dmon-group"},
		fields: groupTable{table: state.Table[record]{Name: "field_groups"}, noun: "field group", dmonName: "rdci-dmon-field-group"},
	}
	last, idsErr := lastIDs.All(store)
	stored, watchesErr := watchTable.All(store)
	for _, rec := range stored {
		w := newWatch(rec, r.started)
		w.restored = true
		w.owner = restoredOwner
		// Whoever wanted the profiler or /dev/kfd may be long gone, and a watch holds them.
		w.parts[profiler].awake = false
		w.parts[events].awake = false
		r.watches[rec.watchID] = w
	}
	if err := errors.Join(idsErr, watchesErr, r.gpus.load(store, last, r.started), r.fields.load(store, last, r.started)); err != nil {
		log.Error("ignoring stored groups and watches that cannot be read", zap.Error(err))
	}
	return r
}

// commit stores a change and then makes it in memory. The caller holds changing.
func (r *Registry) commit(write func(*state.Tx), apply func()) error {
	err := r.store.Update(func(tx *state.Tx) error {
		write(tx)
		return nil
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	return nil
}

// Run keeps the watches on their devices, lets unread ones go dormant and clears
// what clients left behind, until ctx ends.
func (r *Registry) Run(ctx context.Context) {
	if r.engine.WaitReady(ctx) != nil {
		return
	}
	cleaned := time.Now()
	for now := range tick.Every(ctx, time.Second) {
		if now.Sub(cleaned) >= time.Minute {
			cleaned = now
			r.changing.Lock()
			_ = r.removeLeftovers(nil) // the store reports a failure, and the next round tries again
			r.changing.Unlock()
		}
		r.syncWatches()
	}
}

func (r *Registry) syncWatches() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, w := range r.watches {
		w.idle(now)
		// A watch that the engine has no room for is tried again.
		_ = r.sync(w)
	}
	r.history.Expire()
}
