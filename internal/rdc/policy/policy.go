// Package policy holds the thresholds that AMD's RDC clients set on a group of
// GPUs, and notifies each registered client once when one is exceeded.
package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// Condition is what a threshold is on, numbered as on the wire.
type Condition uint32

const (
	retiredPages Condition = iota
	temperature
	power
)

var conditionFields = []field.ID{retiredPages: field.RetiredPagesAlias, temperature: field.Temperature, power: field.Power}

// Settings are all that RDC clients have set on one group. They are also the
// stored record, under the group's id: the JSON names are part of the state's format.
type Settings struct {
	// Thresholds are in each field's RDC unit. They are nil if none was ever set.
	Thresholds map[Condition]int64 `json:"thresholds"`
	// HealthComponents is RDC's mask of the components that a health check covers.
	HealthComponents uint32 `json:"health_components,omitempty"`
}

var table = state.Table[Settings]{Name: "group_settings"}

// Registry holds the settings of groups. Its methods are safe for concurrent use.
type Registry struct {
	engine *telemetry.Engine
	groups *group.Registry
	store  *state.Store

	writing   sync.Mutex // held while the disk is written
	mu        sync.Mutex
	settings  map[group.ID]Settings
	listeners map[*listener]struct{}
}

// New returns a registry with the stored settings.
func New(engine *telemetry.Engine, groups *group.Registry, store *state.Store, log *zap.Logger) *Registry {
	r := &Registry{engine: engine, groups: groups, store: store, settings: map[group.ID]Settings{}, listeners: map[*listener]struct{}{}}
	stored, err := table.All(store)
	if err != nil {
		log.Error("some stored policies cannot be read", zap.Error(err))
	}
	for key, s := range stored {
		if id, err := strconv.ParseUint(key, 10, 32); err == nil {
			r.settings[group.ID(id)] = s
			_ = groups.Keep(group.ID(id)) // the group may have been destroyed
		}
	}
	return r
}

// Get returns a group's settings, which callers do not modify. The error is
// telemetry.ErrNotFound if there is no such group.
func (r *Registry) Get(id group.ID) (Settings, error) {
	if _, _, err := r.groups.GPUGroup(id); err != nil {
		return Settings{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.settings[id], nil
}

// change edits a group's settings on the disk and then in memory. It also forgets
// those of destroyed groups, so there are never more than there are groups.
func (r *Registry) change(id group.ID, edit func(*Settings) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	s, err := r.Get(id)
	if err != nil {
		return err
	}
	s.Thresholds = maps.Clone(s.Thresholds)
	if err := edit(&s); err != nil {
		return err
	}
	if err := r.groups.Keep(id); err != nil {
		return err
	}
	r.mu.Lock()
	gone := slices.Collect(maps.Keys(r.settings))
	r.mu.Unlock()
	gone = slices.DeleteFunc(gone, func(other group.ID) bool {
		_, _, err := r.groups.GPUGroup(other)
		return err == nil
	})
	err = r.store.Update(func(tx *state.Tx) error {
		for _, other := range gone {
			table.Delete(tx, fmt.Sprint(uint32(other)))
		}
		table.Put(tx, fmt.Sprint(uint32(id)), s)
		return nil
	})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.settings[id] = s
		maps.DeleteFunc(r.settings, func(other group.ID, _ Settings) bool { return slices.Contains(gone, other) })
	}
	return err
}

// SetThreshold sets or replaces a group's threshold. It is errors.ErrUnsupported
// for retired pages where none of the group's GPUs counts them.
func (r *Registry) SetThreshold(ctx context.Context, id group.ID, c Condition, threshold int64) error {
	if int(c) >= len(conditionFields) {
		return fmt.Errorf("%w: there is no condition %d", telemetry.ErrInvalid, c)
	}
	gpus, err := r.gpusOf(id)
	if err != nil {
		return err
	}
	if c == retiredPages && len(gpus) > 0 {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		readings, err := r.engine.Get(ctx, gpus, []field.ID{conditionFields[c]})
		if err == nil && !slices.ContainsFunc(readings, canBeRead) {
			return errors.ErrUnsupported
		}
	}
	return r.change(id, func(s *Settings) error {
		if s.Thresholds == nil {
			s.Thresholds = map[Condition]int64{}
		}
		s.Thresholds[c] = threshold
		return nil
	})
}

// DeleteThreshold removes a threshold that is set.
func (r *Registry) DeleteThreshold(id group.ID, c Condition) error {
	return r.change(id, func(s *Settings) error {
		if _, ok := s.Thresholds[c]; !ok {
			return fmt.Errorf("%w: the group has no such policy", telemetry.ErrNotFound)
		}
		delete(s.Thresholds, c)
		return nil
	})
}

// SetHealthComponents sets a group's mask. Zero clears one that is set.
func (r *Registry) SetHealthComponents(id group.ID, mask uint32) error {
	return r.change(id, func(s *Settings) error {
		if mask == 0 && s.HealthComponents == 0 {
			return fmt.Errorf("%w: the group has no health watch", telemetry.ErrNotFound)
		}
		s.HealthComponents = mask
		return nil
	})
}
