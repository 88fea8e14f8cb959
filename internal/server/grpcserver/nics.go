package grpcserver

import (
	"context"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/topology"
)

// fabricTimeout bounds the wait for a port or a link that does not answer.
const fabricTimeout = 3 * time.Second

// nicService is rdcd.v1.NicService.
type nicService struct {
	rdcdv1.UnimplementedNicServiceServer
	node   *service
	fabric *topology.Fabric
}

var nicStates = map[topology.PortState]rdcdv1.NicState{
	topology.StateUp:         rdcdv1.NicState_NIC_STATE_UP,
	topology.StateDown:       rdcdv1.NicState_NIC_STATE_DOWN,
	topology.StateInit:       rdcdv1.NicState_NIC_STATE_INIT,
	topology.StateUnreadable: rdcdv1.NicState_NIC_STATE_UNREADABLE,
	topology.StateLost:       rdcdv1.NicState_NIC_STATE_LOST,
}

func (s *nicService) ListNics(ctx context.Context, _ *rdcdv1.ListNicsRequest) (*rdcdv1.ListNicsResponse, error) {
	if err := s.node.engine.WaitReady(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, fabricTimeout)
	defer cancel()
	s.fabric.Wait(ctx)
	reply := &rdcdv1.ListNicsResponse{Simulated: s.node.simulated}
	for _, nic := range s.fabric.NICs() {
		m := nicMessage(&nic)
		m.PciePath = pathMessages(s.fabric.Path(nic.PCI))
		reply.Ports = append(reply.Ports, m)
	}
	return reply, nil
}

func nicID(nic *device.Slot) *rdcdv1.NicId {
	return &rdcdv1.NicId{Name: nic.Name, Port: uint32(nic.Port), Pci: nic.PCI.Known()}
}

func nicMessage(nic *topology.NIC) *rdcdv1.NicPort {
	m := &rdcdv1.NicPort{
		Id: nicID(nic.Slot), State: nicStates[nic.State()], Driver: nic.NIC.Driver, Model: nic.NIC.Model, Firmware: nic.NIC.Firmware,
		LinkLayer: nic.NIC.LinkLayer, Interface: nic.NIC.Interface, GpusKnown: nic.GPUsKnown,
	}
	for _, gpu := range nic.GPUs {
		m.Gpus = append(m.Gpus, deviceID(gpu))
	}
	writer := newReadingWriter(len(nic.Readings))
	for i := range nic.Readings {
		if r := &nic.Readings[i]; r.Value.Present() || r.Value.Reason() != source.Unsupported {
			reading := writer.write(r)
			reading.Device = nil
			m.Readings = append(m.Readings, reading)
		}
	}
	return m
}

func pathMessages(path []topology.PCIeLink) (messages []*rdcdv1.PcieLink) {
	for _, l := range path {
		messages = append(messages, &rdcdv1.PcieLink{
			Upstream: l.Upstream.String(), Downstream: l.Downstream.String(),
			Current: modeMessage(l.Current), Highest: modeMessage(l.Highest), Degraded: l.Degraded.Known(),
			UpstreamErrors: errorsMessage(l.UpstreamErrors), DownstreamErrors: errorsMessage(l.DownstreamErrors),
		})
	}
	return messages
}

func modeMessage(m pci.Mode) *rdcdv1.PcieMode {
	if !m.Known() {
		return nil
	}
	return &rdcdv1.PcieMode{Lanes: m.Lanes, TransfersPerSecond: 1_000_000 * uint64(m.Megatransfers)}
}

func errorsMessage(e pci.Errors) *rdcdv1.PcieErrors {
	if !e.Known {
		return nil
	}
	return &rdcdv1.PcieErrors{Correctable: e.Counts[0], Nonfatal: e.Counts[1], Fatal: e.Counts[2]}
}

// addFabric adds what the PCI tree says of a GPU.
func addFabric(m *rdcdv1.GpuTopology, gpu device.Address, fabric *topology.Fabric) {
	layout := fabric.Layout()
	m.PciePath = pathMessages(fabric.Path(gpu))
	if m.NumaNode == nil {
		m.NumaNode = optional(layout.Position(gpu).NUMANode)
	}
	for i := range layout.NICs {
		nic := &layout.NICs[i]
		m.Nics = append(m.Nics, &rdcdv1.NicPath{
			Nic: nicID(nic), Affinity: rdcdv1.Affinity(layout.Affinity(gpu, nic.PCI)), Serves: layout.Serves(nic.PCI, gpu),
		})
	}
}
