package powercap

import (
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/state"
)

var caps = state.Table[record]{Name: "power_caps"}

// record is the stored cap of one GPU.
type record struct {
	PCI   string   `json:"pci"`
	UUID  string   `json:"uuid,omitempty"`
	Group group.ID `json:"group"`
	Watts uint64   `json:"watts"`
	// By is who asked for it.
	By string `json:"by"`
}

func (r record) key() string       { return r.PCI + " " + r.UUID }
func (r record) microwatts() int64 { return int64(r.Watts) * microwatts }

// locate finds the GPU by its UUID, and by its address alone only if it had none:
// another card in its slot does not inherit the cap.
func (r record) locate(slots []device.Slot) (device.Slot, bool) {
	same := func(s device.Slot) bool { return !s.IsPartition() && !s.Lost && (r.UUID == "" || s.UUID == r.UUID) }
	i := slices.IndexFunc(slots, func(s device.Slot) bool { return same(s) && s.PCI.String() == r.PCI })
	if i < 0 && r.UUID != "" {
		i = slices.IndexFunc(slots, same)
	}
	if i < 0 {
		return device.Slot{}, false
	}
	return slots[i], true
}

type records map[string]record

func (all records) of(id group.ID) records {
	own := records{}
	for key, r := range all {
		if r.Group == id {
			own[key] = r
		}
	}
	return own
}

func (c *Controller) stored() records {
	all, _ := caps.All(c.opts.Store) // New has reported the unreadable ones
	return all
}

func (c *Controller) replace(old, fresh records) error {
	return c.opts.Store.Update(func(tx *state.Tx) error {
		for key := range old {
			caps.Delete(tx, key)
			delete(c.lastErrors, key)
		}
		for key, r := range fresh {
			caps.Put(tx, key, r)
		}
		return nil
	})
}
