package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

func nicsCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "nics",
		Short: "List the RDMA ports, their traffic and the GPUs that they serve",
		Args:  cobra.NoArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		reply, err := rdcdv1.NewNicServiceClient(in.GRPC).ListNics(ctx, &rdcdv1.ListNicsRequest{})
		if err != nil {
			return err
		}
		reports := make([]nicReport, len(reply.GetPorts()))
		for i, port := range reply.GetPorts() {
			reports[i] = newNICReport(port, reply.GetSimulated())
		}
		if in.format == formatTable {
			return writeNICs(in.cmd.OutOrStdout(), reports, reply.GetSimulated())
		}
		return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
	})
}

type nicName struct {
	NIC  string `json:"nic"`
	Port uint32 `json:"port"`
	PCI  string `json:"pci,omitempty"`
}

func newNICName(id *rdcdv1.NicId) nicName { return nicName{id.GetName(), id.GetPort(), id.GetPci()} }

func (n nicName) label() string { return fmt.Sprintf("%s/%d", n.NIC, n.Port) }

type nicReport struct {
	nicName
	State     string `json:"state"`
	Driver    string `json:"driver,omitempty"`
	Model     string `json:"model,omitempty"`
	Firmware  string `json:"firmware,omitempty"`
	LinkLayer string `json:"link_layer,omitempty"`
	Interface string `json:"interface,omitempty"`
	// GPUs is null if they are not known.
	GPUs []uint32 `json:"gpus"`
	// Values and Absent are keyed by the field's name, and in its unit.
	Values    map[string]int64  `json:"values"`
	Absent    map[string]string `json:"absent,omitempty"`
	PCIePath  []pcieLinkReport  `json:"pcie_path,omitempty"`
	Simulated bool              `json:"simulated,omitempty"`
}

func newNICReport(port *rdcdv1.NicPort, simulated bool) nicReport {
	r := nicReport{
		nicName: newNICName(port.GetId()), State: "unknown", Driver: port.GetDriver(), Model: port.GetModel(), Firmware: port.GetFirmware(),
		LinkLayer: port.GetLinkLayer(), Interface: port.GetInterface(), Values: map[string]int64{}, Absent: map[string]string{},
		PCIePath: newPathReport(port.GetPciePath()), Simulated: simulated,
	}
	if port.GetState() != rdcdv1.NicState_NIC_STATE_UNSPECIFIED {
		r.State = enumWord(port.GetState(), "NIC_STATE_")
	}
	if port.GetGpusKnown() {
		r.GPUs = []uint32{}
	}
	for _, gpu := range port.GetGpus() {
		r.GPUs = append(r.GPUs, gpu.GetGpu())
	}
	for _, reading := range port.GetReadings() {
		if absent := reading.GetAbsent(); absent != nil {
			r.Absent[reading.GetFieldName()] = strings.TrimSuffix(enumWord(absent.GetReason(), "ABSENCE_REASON_")+": "+absent.GetDetail(), ": ")
		} else {
			r.Values[reading.GetFieldName()] = reading.GetIntValue()
		}
	}
	return r
}

func writeNICs(w io.Writer, nics []nicReport, simulated bool) error {
	p := newPage(simulated)
	if len(nics) == 0 {
		p.row("No RDMA port was found; `rdcd status` shows the state of the source rdma.")
		return p.write(w)
	}
	count := func(n int64) string { return fmt.Sprint(n) }
	size := func(n int64) string { return humanize.Bytes(uint64(n)) }
	rate := func(megabits int64) string { return fmt.Sprintf("%g Gb/s", float64(megabits)/1000) }
	p.row("PORT", "PCI", "LAYER", "STATE", "RATE", "GPUS", "RECEIVED", "SENT", "DOWNS", "SYMBOL ERRORS", "RECEIVE ERRORS")
	for _, n := range nics {
		p.row(n.label(), n.PCI, n.LinkLayer, n.State, n.cell(field.NICRate, rate), n.gpuList(),
			n.cell(field.NICReceiveBytes, size), n.cell(field.NICTransmitBytes, size),
			n.cell(field.NICLinkDowns, count), n.cell(field.NICSymbolErrors, count), n.cell(field.NICReceiveErrors, count))
	}
	for _, n := range nics {
		addDegradedLinks(p, n.label(), n.PCIePath)
	}
	return p.write(w)
}

func (n nicReport) cell(id field.ID, format func(int64) string) string {
	if value, present := n.Values[id.String()]; present {
		return format(value)
	}
	return ""
}

func (n nicReport) gpuList() string {
	if n.GPUs == nil {
		return "unknown"
	}
	if len(n.GPUs) == 0 {
		return "none"
	}
	indexes := make([]string, len(n.GPUs))
	for i, gpu := range n.GPUs {
		indexes[i] = fmt.Sprint(gpu)
	}
	return strings.Join(indexes, ",")
}
