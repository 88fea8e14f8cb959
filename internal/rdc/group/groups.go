package group

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// JobFields is the field group that AMD's RDC has built in. It is not listed.
const JobFields ID = 0

var jobFields = record{Name: "JobStatsFields", Fields: []field.ID{501, 300, 100, 500, 400, 401, 402, 101, 201}}

// record is a stored group of either kind.
type record struct {
	ID      ID         `json:"id"`
	Name    string     `json:"name"`
	Members []identity `json:"members,omitempty"`
	Fields  []field.ID `json:"fields,omitempty"`
	// Temporary is set for a group that rdci dmon made for one run.
	Temporary bool `json:"temporary,omitempty"`
}

type group struct {
	record
	claim
	// kept is set by Keep, and is not stored.
	kept bool
}

// groupTable is the groups of one kind.
type groupTable struct {
	table          state.Table[record]
	noun, dmonName string
	groups         map[ID]*group
	last           ID
}

func (t *groupTable) load(store *state.Store, last map[string]ID, now time.Time) error {
	stored, err := t.table.All(store)
	t.groups = map[ID]*group{}
	t.last = last[t.table.Name]
	for _, rec := range stored {
		t.groups[rec.ID] = &group{record: rec, claim: claim{used: now}}
		t.last = max(t.last, rec.ID)
	}
	return err
}

func (t *groupTable) find(id ID) (*group, error) {
	g := t.groups[id]
	if g == nil {
		return nil, fmt.Errorf("%w: no %s %d", telemetry.ErrNotFound, t.noun, id)
	}
	return g, nil
}

func (r *Registry) create(t *groupTable, by Client, rec record) (ID, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	rec.Temporary = rec.Name == t.dmonName
	if rec.Temporary {
		r.release(t, by)
	}
	if err := r.removeLeftovers(t); err != nil {
		return 0, err
	}
	if len(t.groups) >= MaxGroups {
		return 0, fmt.Errorf("%w: there are %d %ss already; delete some", telemetry.ErrLimit, MaxGroups, t.noun)
	}
	rec.ID = t.last + 1
	err := r.commit(func(tx *state.Tx) {
		t.table.Put(tx, rec.ID.key(), rec)
		lastIDs.Put(tx, t.table.Name, rec.ID)
	}, func() {
		t.groups[rec.ID] = &group{record: rec, claim: claim{holder: by, used: time.Now()}}
		t.last = rec.ID
	})
	if err != nil {
		return 0, err
	}
	return rec.ID, nil
}

func (r *Registry) destroy(t *groupTable, id ID) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if _, err := t.find(id); err != nil {
		return err
	}
	return r.commit(func(tx *state.Tx) { t.table.Delete(tx, id.key()) }, func() { delete(t.groups, id) })
}

// edit changes a GPU group.
func (r *Registry) edit(id ID, change func(*record) error) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	g, err := r.gpus.find(id)
	if err != nil {
		return err
	}
	rec := g.record
	if err := change(&rec); err != nil {
		return err
	}
	return r.commit(func(tx *state.Tx) { r.gpus.table.Put(tx, id.key(), rec) }, func() { g.record = rec })
}

func (r *Registry) get(t *groupTable, id ID) (record, error) {
	if t == &r.fields && id == JobFields {
		return jobFields, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	g, err := t.find(id)
	if err != nil {
		return record{}, err
	}
	return g.record, nil
}

func (r *Registry) list(t *groupTable) []ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(t.groups))
}

var errFull = fmt.Errorf("%w: a group has up to %d members", telemetry.ErrLimit, MaxMembers)

// CreateGPUGroup makes a group of whole GPUs, which may be none.
func (r *Registry) CreateGPUGroup(by Client, name string, gpus []device.Slot) (ID, error) {
	if len(gpus) > MaxMembers {
		return 0, errFull
	}
	rec := record{Name: name}
	for _, gpu := range gpus {
		rec.Members = append(rec.Members, identify(gpus, Member{gpu, device.Whole}))
	}
	return r.create(&r.gpus, by, rec)
}

// Add appends a member to a GPU group.
func (r *Registry) Add(id ID, m Member) error {
	slots := r.engine.Devices()
	return r.edit(id, func(rec *record) error {
		same := func(o Member) bool { return o.Device.Key == m.Device.Key && o.Partition == m.Partition }
		switch {
		case slices.ContainsFunc(resolve(slots, rec.Members), same):
			return fmt.Errorf("%w: %s is in group %d already", telemetry.ErrInvalid, m.Device.Key, id)
		case len(rec.Members) >= MaxMembers:
			return errFull
		}
		rec.Members = append(slices.Clone(rec.Members), identify(slots, m))
		return nil
	})
}

// GPUGroup returns a group's name and, in the order of adding, those of its
// members that the node has now.
func (r *Registry) GPUGroup(id ID) (name string, members []Member, err error) {
	rec, err := r.get(&r.gpus, id)
	return rec.Name, resolve(r.engine.Devices(), rec.Members), err
}

// Keep ensures that a GPU group is never cleared as a leftover. It is for whoever
// attaches something to the group, who calls it again after a restart.
func (r *Registry) Keep(id ID) error {
	r.mu.Lock()
	g, err := r.gpus.find(id)
	temporary := false
	if err == nil {
		g.kept = true
		temporary = g.Temporary
	}
	r.mu.Unlock()
	if !temporary {
		return err
	}
	return r.edit(id, func(rec *record) error {
		rec.Temporary = false
		return nil
	})
}

// GPUGroups lists the GPU groups, oldest first.
func (r *Registry) GPUGroups() []ID { return r.list(&r.gpus) }

// DestroyGPUGroup removes a group. Its watches go on.
func (r *Registry) DestroyGPUGroup(id ID) error { return r.destroy(&r.gpus, id) }

// rdcField finds a field that RDC clients know. Any other can crash them.
func rdcField(id field.ID) (*field.Field, error) {
	f, ok := field.ByID(id)
	if !ok || id >= field.FirstOwn {
		return nil, fmt.Errorf("%w: AMD's RDC has no field %d", ErrUnknownField, uint32(id))
	}
	return f, nil
}

// CreateFieldGroup makes a group of RDC fields, in their order and with their repeats.
func (r *Registry) CreateFieldGroup(by Client, name string, fields []field.ID) (ID, error) {
	if len(fields) > MaxFields {
		return 0, fmt.Errorf("%w: a field group has up to %d fields", telemetry.ErrLimit, MaxFields)
	}
	for _, id := range fields {
		if _, err := rdcField(id); err != nil {
			return 0, err
		}
	}
	return r.create(&r.fields, by, record{Name: name, Fields: slices.Clone(fields)})
}

// FieldGroup returns a group's name and fields.
func (r *Registry) FieldGroup(id ID) (name string, fields []field.ID, err error) {
	rec, err := r.get(&r.fields, id)
	return rec.Name, slices.Clone(rec.Fields), err
}

// FieldGroups lists the field groups, oldest first.
func (r *Registry) FieldGroups() []ID { return r.list(&r.fields) }

// DestroyFieldGroup removes a group. Its watches go on.
func (r *Registry) DestroyFieldGroup(id ID) error {
	if id == JobFields {
		return fmt.Errorf("%w: field group 0 is built in", telemetry.ErrInvalid)
	}
	return r.destroy(&r.fields, id)
}
