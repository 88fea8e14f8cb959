package group

import "slices"

// replacedWatches finds the lasting watches that have a newer copy, made by the same
// client or since theirs has gone. A read names no watch, so the copy serves it.
// The caller holds mu.
func (r *Registry) replacedWatches() map[watchID]bool {
	replaced := map[watchID]bool{}
	for id, old := range r.watches {
		for _, w := range r.watches {
			if r.isNewerCopy(w, old) && (w.holder == old.holder || !old.holder.connected()) {
				replaced[id] = true
				break
			}
		}
	}
	return replaced
}

func (r *Registry) isNewerCopy(w, old *watch) bool {
	return w.GPUGroup > old.GPUGroup && w.FieldGroup > old.FieldGroup && !old.Temporary &&
		w.Schedule == old.Schedule && slices.Equal(w.Members, old.Members) &&
		r.gpus.isCopy(w.GPUGroup, old.GPUGroup) && r.fields.isCopy(w.FieldGroup, old.FieldGroup)
}

// isCopy reports whether one group can stand in for an old one: they have the
// same name and contents, and nothing is attached to the old one.
func (t *groupTable) isCopy(id, oldID ID) bool {
	g := t.groups[id]
	old := t.groups[oldID]
	return g != nil && old != nil && !old.kept &&
		g.Name == old.Name && slices.Equal(g.Members, old.Members) && slices.Equal(g.Fields, old.Fields)
}

// onlyUsedBy reports whether a group is watched, and by none but these watches.
func (r *Registry) onlyUsedBy(watches map[watchID]bool, t *groupTable, id ID) bool {
	watched := false
	for _, w := range r.watches {
		if !r.uses(w, t, id) {
			continue
		}
		if !watches[w.watchID] {
			return false
		}
		watched = true
	}
	return watched
}
