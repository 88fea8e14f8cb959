package sim

import (
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// NICsName is the name of the source of the simulated RDMA ports.
const NICsName = "sim-rdma"

// nicFunction tells a NIC's address from that of its GPU, whose bus it has.
const nicFunction = 1

// NICs returns the source of one InfiniBand port for each GPU, whose traffic follows the GPU's load.
func NICs(boot time.Time) source.Component {
	const fullBytes, packetBytes = 31e9, 4096
	s := &Source{boot: boot, formulas: map[field.ID]formula{
		field.NICState:           fixed(field.PortActive),
		field.NICPhysicalState:   fixed(5),
		field.NICRate:            fixed(400_000),
		field.NICReceiveBytes:    summed(0, fullBytes),
		field.NICTransmitBytes:   summed(0, 0.98*fullBytes),
		field.NICReceivePackets:  summed(0, fullBytes/packetBytes),
		field.NICTransmitPackets: summed(0, 0.98*fullBytes/packetBytes),
		field.NICTransmitWait:    summed(0, 9000),
	}}
	for _, id := range []field.ID{
		field.NICLinkDowns, field.NICLinkRecoveries, field.NICSymbolErrors, field.NICReceiveErrors, field.NICTransmitDiscards,
		field.NICRetransmits, field.NICAckTimeouts, field.NICSequenceErrors, field.NICECNMarked, field.NICCNPSent, field.NICCNPReceived,
	} {
		s.formulas[id] = fixed(0)
	}
	s.description = source.Description{Name: NICsName, State: source.Ready, Vendor: device.RDMA, Fields: field.NICIDs(), Detail: "simulated: no value comes from hardware"}
	for i, bus := range buses {
		s.description.Devices = append(s.description.Devices, device.Device{
			Key: device.NICPort(device.Address{Bus: bus, Function: nicFunction}, 1), Vendor: device.RDMA, Name: fmt.Sprint("sim_", i),
			NIC: device.NIC{Driver: "simulated", Model: "400G NIC (simulated)", Firmware: "simulated", LinkLayer: "infiniband"},
		})
	}
	return nicSource{s}
}

// nicSource only reads fields.
type nicSource struct{ *Source }

func (s nicSource) Capabilities() source.Capabilities { return source.Capabilities{Source: s} }

// Tree is the simulated PCI tree. Each GPU shares a switch with its NIC, and every link is sound.
type Tree struct{}

// Locate implements topology.Bus.
func (Tree) Locate(a device.Address) (pci.Position, bool) {
	root := device.Address{Bus: a.Bus - 3, Device: 1}
	upstream := device.Address{Bus: a.Bus - 2}
	downstream := device.Address{Bus: a.Bus - 1, Device: a.Function}
	return pci.Position{
		Address: a, Bridges: []device.Address{root, upstream, downstream}, Switches: []device.Address{upstream},
		NUMANode: device.Some(uint32(a.Bus / 0x80)),
	}, true
}

// Asleep implements topology.Bus.
func (Tree) Asleep(device.Address) bool { return false }

// Highest implements topology.Bus.
func (Tree) Highest(pci.Link) pci.Mode { return pci.Mode{Lanes: 16, Megatransfers: 32_000} }

// Current implements topology.Bus.
func (t Tree) Current(l pci.Link) pci.Mode { return t.Highest(l) }

// Errors implements topology.Bus.
func (Tree) Errors(device.Address) pci.Errors { return pci.Errors{Known: true} }
