package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/topology"
)

// nicErrorFields count what the port's own link or NIC got wrong. The transport's
// errors are left out, since any peer can cause them.
var nicErrorFields = []field.ID{
	field.NICSymbolErrors, field.NICReceiveErrors, field.NICIntegrityErrors, field.NICBufferOverruns, field.NICLinkRecoveries, field.NICPCIeErrors,
}

var judgedNICFields = slices.Concat(nicErrorFields, []field.ID{field.NICState, field.NICRate, field.NICLinkDowns})

// network is what is known of the node's RDMA ports and PCIe links.
type network struct {
	nics  []topology.NIC
	ports map[string]*portRecord // by portKey
	// failures has the kernel's message for each NIC that has failed and not recovered, by its address.
	failures map[string]string

	links      []topology.PCIeLink
	linkErrors map[device.Address]*linkErrors // by the link's port
}

// portRecord is what is remembered of one port.
type portRecord struct {
	savedPort
	state       topology.PortState
	brokenSince time.Time
	drops       counterRises
	errors      map[field.ID]*counterRises
}

// savedPort is also stored: its JSON names are part of the state's format.
type savedPort struct {
	// Label names the port and the GPUs that it serves.
	Label       string `json:"label"`
	WasUp       bool   `json:"was_up,omitempty"`
	ServesNoGPU bool   `json:"serves_no_gpu,omitempty"`
}

// counterRises sums the recent rises of a counter.
type counterRises struct {
	last  uint64
	known bool
	rises slidingSum
}

func (r *counterRises) take(n uint64, now time.Time, span time.Duration) {
	if r.known && n > r.last {
		r.rises = r.rises.add(now, float64(n-r.last), span)
	}
	r.last = n
	r.known = true
}

// portKey outlasts a change of name, where the address is known.
func portKey(nic *device.Slot) string {
	if nic.PCI.Known() == "" {
		return nic.PortName()
	}
	return nic.String()
}

func portLabel(nic *topology.NIC) string {
	var notes []string
	if address := nic.PCI.Known(); address != "" {
		notes = append(notes, address)
	}
	switch {
	case len(nic.GPUs) > 0:
		notes = append(notes, "serves "+nameDevices(nic.GPUs))
	case nic.GPUsKnown:
		notes = append(notes, "serves no GPU")
	default:
		notes = append(notes, "may serve any GPU")
	}
	return nic.PortName() + " (" + strings.Join(notes, ", ") + ")"
}

func nameDevices(slots []*device.Slot) string {
	names := make([]string, len(slots))
	for i, slot := range slots {
		names[i] = fmt.Sprint("GPU ", slot.Index)
		if slot.Class() == device.ClassNIC {
			names[i] = slot.PortName()
		}
	}
	return strings.Join(names, ", ")
}

// gatherNetwork takes in the ports and links.
func (m *Monitor) gatherNetwork(now time.Time) {
	if m.opts.Fabric == nil {
		return
	}
	n := &m.network
	n.nics = m.opts.Fabric.NICs()
	for i := range n.nics {
		m.takePort(&n.nics[i], now)
	}
	if len(n.ports) > len(n.nics) {
		m.followUnlistedPorts(now)
	}
	m.takeLinks(now)
}

func (m *Monitor) takePort(nic *topology.NIC, now time.Time) {
	key := portKey(nic.Slot)
	p := m.network.ports[key]
	if p == nil {
		p = &portRecord{}
		m.network.ports[key] = p
	}
	state := nic.State()
	// A port that comes back shows that its NIC works again.
	if state == topology.StateUp && !p.brokenSince.IsZero() {
		m.endNICFailure(nic.PCI)
	}
	p.setState(state, now)
	saved := savedPort{Label: portLabel(nic), WasUp: p.WasUp || state == topology.StateUp, ServesNoGPU: nic.ServesNoGPU()}
	m.node.urgent = m.node.urgent || saved.WasUp != p.WasUp
	m.node.changed = m.node.changed || saved != p.savedPort
	p.savedPort = saved

	p.drops.take(nic.Drops, now, m.opts.Thresholds.Hold)
	if p.errors == nil {
		p.errors = map[field.ID]*counterRises{}
		for _, id := range nicErrorFields {
			p.errors[id] = &counterRises{}
		}
	}
	for id, sum := range p.errors {
		if v := nic.Value(id); v.Present() {
			sum.take(uint64(v.Int()), now, m.opts.Thresholds.Window)
		}
	}
}

func (p *portRecord) setState(state topology.PortState, now time.Time) {
	p.state = state
	if state == topology.StateUp {
		p.brokenSince = time.Time{}
	} else if state.IsBroken() && p.brokenSince.IsZero() {
		p.brokenSince = now
	}
}

// followUnlistedPorts is for the ports that an earlier daemon saw, and this one has not.
func (m *Monitor) followUnlistedPorts(now time.Time) {
	looking := false
	for _, s := range m.opts.Engine.Sources() {
		looking = looking || s.Vendor == device.RDMA
	}
	for key, p := range m.network.ports {
		switch {
		case slices.ContainsFunc(m.network.nics, func(nic topology.NIC) bool { return portKey(nic.Slot) == key }):
		case looking:
			p.setState(topology.StateLost, now)
		default: // the source has been disabled
			delete(m.network.ports, key)
		}
	}
}

// takeNICEvent follows which NICs have failed. It leaves out those that have no RDMA port.
func (m *Monitor) takeNICEvent(event source.Event, at time.Time) {
	address := event.Device.PCI
	ports := m.network.portsAt(address.String())
	switch {
	case len(ports) == 0 || event.Count == 0:
	case event.Kind == source.NICRecovery:
		m.endNICFailure(address)
	default:
		if needsRemedy(event) {
			m.network.failures[address.String()] = event.Message
			m.node.urgent = true
		}
		if !event.Past {
			event.Message = ports[0].Label + ": " + event.Message
			event.Remedy = source.RemedyNone
			m.node.addEvent(ruleNamed("nic_driver_error"), event, at)
		}
	}
}

func (m *Monitor) endNICFailure(address device.Address) {
	if _, failed := m.network.failures[address.String()]; failed {
		delete(m.network.failures, address.String())
		m.node.urgent = true
	}
}

func (n *network) portsAt(address string) (ports []*portRecord) {
	for _, key := range slices.Sorted(maps.Keys(n.ports)) {
		if strings.HasPrefix(key, address+"#") {
			ports = append(ports, n.ports[key])
		}
	}
	return ports
}

func (n *network) saved() (ports map[string]savedPort, failures map[string]string) {
	ports = map[string]savedPort{}
	for key, p := range n.ports {
		if p.WasUp {
			ports[key] = p.savedPort
		}
	}
	return ports, maps.Clone(n.failures)
}

func (n *network) restore(boot savedBoot) {
	for key, saved := range boot.Ports {
		n.ports[key] = &portRecord{savedPort: saved}
	}
	maps.Copy(n.failures, boot.NICFailures)
}
