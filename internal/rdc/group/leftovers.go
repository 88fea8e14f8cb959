package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// Each run of rdci dmon makes groups under fixed names, and leaves them behind
// when it is killed. A run is one connection, so a group is in use while that is open.
//
// AMD's RdcReader.py means to reuse its groups, but never recognises their names. So
// it makes and watches the same groups again at each start, and every second while no
// read succeeds. The earlier copies are leftovers too, whatever their names.

const (
	// Up to maxLeftovers groups of each kind stay for leftoverTTL, in case their client comes back.
	maxLeftovers = 8
	leftoverTTL  = time.Hour
	// reconnectTime covers gRPC's longest pause between attempts to connect.
	reconnectTime = 3 * time.Minute
	// idleConnection is less than the time for which the server keeps one.
	idleConnection = 10 * time.Minute
)

// Client is a connection, as a channel that closes when it ends. Nil is no client.
type Client <-chan struct{}

func (c Client) connected() bool {
	select {
	case <-c:
		return false
	default:
		return c != nil
	}
}

// claim says who uses a group or watch, and when it was last seen in use.
type claim struct {
	holder Client
	used   time.Time
}

// release ends a client's claims on an earlier run's group and watch, as it starts another.
func (r *Registry) release(t *groupTable, by Client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range t.groups {
		if g.holder == by {
			g.holder = nil
		}
	}
	for _, w := range r.watches {
		if w.Temporary && w.holder == by {
			w.holder = nil
		}
	}
}

// leftovers is what one cleanup removes.
type leftovers struct {
	groups  map[*groupTable][]ID
	watches []watchID
}

// uses reports whether w was made with a group of a table.
func (r *Registry) uses(w *watch, t *groupTable, id ID) bool {
	return t == &r.gpus && w.GPUGroup == id || t == &r.fields && w.FieldGroup == id
}

// mayReconnect reports whether the client of w may be yet to notice the restart, or
// reads so seldom that its connection was closed as idle.
func (r *Registry) mayReconnect(w *watch, now time.Time) bool {
	return w.restored && w.holder == nil && now.Sub(r.started) < reconnectTime ||
		w.Interval >= idleConnection && now.Sub(w.used) < w.Interval+reconnectTime
}

// unusedGroups returns the temporary and replaced groups that nobody uses, oldest
// first, and separately those whose client may reconnect.
func (r *Registry) unusedGroups(t *groupTable, replaced map[watchID]bool, now time.Time) (unused, reserved []ID) {
	for _, id := range slices.Sorted(maps.Keys(t.groups)) {
		g := t.groups[id]
		if !g.Temporary && r.onlyUsedBy(replaced, t, id) {
			unused = append(unused, id)
			continue
		}
		inUse := !g.Temporary || g.holder.connected()
		expected := false
		for _, w := range r.watches {
			if r.uses(w, t, id) {
				inUse = inUse || w.holder.connected()
				expected = expected || r.mayReconnect(w, now)
			}
		}
		switch {
		case inUse:
			g.used = now
		case expected:
			reserved = append(reserved, id)
		default:
			unused = append(unused, id)
		}
	}
	return unused, reserved
}

func (r *Registry) findLeftovers(needsRoom *groupTable, now time.Time) leftovers {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := leftovers{groups: map[*groupTable][]ID{}}
	replaced := r.replacedWatches()
	for _, t := range []*groupTable{&r.gpus, &r.fields} {
		unused, reserved := r.unusedGroups(t, replaced, now)
		for i, id := range unused {
			if i < len(unused)-maxLeftovers || now.Sub(t.groups[id].used) >= leftoverTTL {
				found.groups[t] = append(found.groups[t], id)
			}
		}
		spare := slices.Concat(unused, reserved)
		if t == needsRoom && len(t.groups)-len(found.groups[t]) >= MaxGroups && len(spare) > 0 {
			found.groups[t] = spare[:1]
		}
	}
	for id, w := range r.watches {
		cleared := slices.Contains(found.groups[&r.gpus], w.GPUGroup) || slices.Contains(found.groups[&r.fields], w.FieldGroup)
		abandoned := w.Temporary && !w.holder.connected() && (cleared || now.Sub(w.used) >= max(leftoverTTL, w.KeepAge))
		if abandoned || replaced[id] && cleared {
			found.watches = append(found.watches, id)
		}
	}
	// Once its watch is gone, nothing would mark a replaced group as a leftover.
	for _, id := range found.watches {
		for t, group := range map[*groupTable]ID{&r.gpus: id.GPUGroup, &r.fields: id.FieldGroup} {
			if r.onlyUsedBy(replaced, t, group) && !slices.Contains(found.groups[t], group) {
				found.groups[t] = append(found.groups[t], group)
			}
		}
	}
	return found
}

// removeLeftovers removes leftovers, and one more if that makes room in a full table. The
// caller holds changing.
func (r *Registry) removeLeftovers(needsRoom *groupTable) error {
	return r.remove(r.findLeftovers(needsRoom, time.Now()))
}

func (r *Registry) remove(l leftovers) error {
	return r.commit(func(tx *state.Tx) {
		for t, ids := range l.groups {
			for _, id := range ids {
				t.table.Delete(tx, id.key())
			}
		}
		for _, id := range l.watches {
			watchTable.Delete(tx, id.key())
		}
	}, func() {
		for t, ids := range l.groups {
			for _, id := range ids {
				delete(t.groups, id)
				r.log.Debug("cleared a leftover group", zap.String("kind", t.noun), zap.Uint32("id", uint32(id)))
			}
		}
		for _, id := range l.watches {
			r.end(id)
		}
	})
}

// makeRoomForWatch removes a watch if there are MaxWatches: of those whose client
// and one of whose groups are gone, the one unread for longest. The caller holds changing.
func (r *Registry) makeRoomForWatch() error {
	if len(r.watches) < MaxWatches {
		return nil
	}
	r.mu.Lock()
	spare := slices.DeleteFunc(slices.Collect(maps.Values(r.watches)), func(w *watch) bool {
		hasGroups := r.gpus.groups[w.GPUGroup] != nil && (w.FieldGroup == JobFields || r.fields.groups[w.FieldGroup] != nil)
		return w.holder.connected() || hasGroups
	})
	slices.SortFunc(spare, func(a, b *watch) int { return cmp.Or(a.used.Compare(b.used), a.Created.Compare(b.Created)) })
	r.mu.Unlock()
	if len(spare) == 0 {
		return fmt.Errorf("%w: there are %d RDC watches already; end some", telemetry.ErrLimit, MaxWatches)
	}
	return r.remove(leftovers{watches: []watchID{spare[0].watchID}})
}
