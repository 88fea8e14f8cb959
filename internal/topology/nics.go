package topology

import (
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

var nicFields = field.NICIDs()

// NIC is an RDMA port with its latest readings.
type NIC struct {
	*device.Slot
	// Readings has one for each of field.NIC.
	Readings []telemetry.Reading
	// GPUs are those that it serves. Without GPUsKnown it may serve any.
	GPUs      []*device.Slot
	GPUsKnown bool
	// Drops counts the times that it has gone down since the daemon started.
	Drops uint64
}

// Reading returns the latest reading of one of field.NIC.
func (n *NIC) Reading(id field.ID) *telemetry.Reading {
	return &n.Readings[slices.Index(nicFields, id)]
}

// Value returns the value of that reading.
func (n *NIC) Value(id field.ID) source.Value { return n.Reading(id).Value }

// ServesNoGPU reports whether the port is known to be for something else, such as storage.
func (n *NIC) ServesNoGPU() bool { return n.GPUsKnown && len(n.GPUs) == 0 }

// PortState is the condition of an RDMA port.
type PortState string

// The conditions of an RDMA port.
const (
	StateUnknown PortState = "unknown"
	StateUp      PortState = "up"
	StateDown    PortState = "down"
	// StateInit has a link, and waits for the subnet manager.
	StateInit PortState = "init"
	// StateUnreadable is a port whose driver fails or blocks when it is asked.
	StateUnreadable PortState = "unreadable"
	StateLost       PortState = "lost"
)

// IsBroken reports whether a port is known to carry no traffic.
func (s PortState) IsBroken() bool { return s != StateUp && s != StateUnknown }

// State returns the condition of the port.
func (n *NIC) State() PortState {
	switch v := n.Value(field.NICState); {
	case n.Lost:
		return StateLost
	case v == source.Int(field.PortDown):
		return StateDown
	case v == source.Int(field.PortInit), v == source.Int(field.PortArmed):
		return StateInit
	case v.Present() && v.Int() >= field.PortActive:
		return StateUp
	case !v.Present() && (v.Reason() == source.Failed || v.Reason() == source.Stale):
		return StateUnreadable
	default:
		return StateUnknown
	}
}

// dropCounter counts a port's drops in two ways. The NIC's counter sees those between
// two reads of the state, but may be missing or stuck at its maximum.
type dropCounter struct {
	up            bool
	seen, counted uint64
	linkDowns     source.Value
}

func (c *dropCounter) update(n *NIC) uint64 {
	state := n.State()
	// A read that fails or is late does not show that the link went down.
	if state != StateUnknown && state != StateUnreadable {
		if c.up && state != StateUp {
			c.seen++
		}
		c.up = state == StateUp
	}
	if v := n.Value(field.NICLinkDowns); v.Present() {
		if c.linkDowns.Present() {
			c.counted += uint64(max(0, v.Int()-c.linkDowns.Int()))
		}
		c.linkDowns = v
	}
	return max(c.seen, c.counted)
}

// NICs returns every RDMA port. It touches memory only.
func (f *Fabric) NICs() []NIC {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.nicWatch == nil {
		return nil
	}
	var nics []NIC
	for row := range slices.Chunk(f.nicWatch.Latest(nil), len(nicFields)) {
		n := NIC{Slot: row[0].Device, Readings: row}
		n.GPUs, n.GPUsKnown = f.layout.GPUsOf(n.PCI)
		drops := f.drops[n.Key]
		n.Drops = drops.update(&n)
		f.drops[n.Key] = drops
		nics = append(nics, n)
	}
	return nics
}
