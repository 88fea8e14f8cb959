package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

func topologyCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "topology [GPU...]",
		Short: "Show how the GPUs are connected",
		Args:  cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		reply, err := rdcdv1.NewTopologyServiceClient(in.GRPC).GetTopology(ctx, &rdcdv1.GetTopologyRequest{Devices: in.args})
		if status.Code(err) == codes.Unimplemented {
			reason := strings.TrimPrefix(status.Convert(err).Message(), errors.ErrUnsupported.Error()+": ")
			return errors.New("topology is not supported here: " + terminal.Printable(reason))
		}
		if err != nil {
			return err
		}
		reports := make([]topologyReport, len(reply.GetGpus()))
		for i, gpu := range reply.GetGpus() {
			reports[i] = newTopologyReport(gpu, reply.GetSimulated())
		}
		if in.format == formatTable {
			return writeMatrix(in.cmd.OutOrStdout(), reports, reply.GetSimulated())
		}
		return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
	})
}

func writeMatrix(w io.Writer, gpus []topologyReport, simulated bool) error {
	p := newPage(simulated)
	head := []string{"GPU"}
	for _, gpu := range gpus {
		head = append(head, fmt.Sprint(gpu.GPU))
	}
	p.row(append(head, "NUMA", "HIVE", "PORTS")...)
	for i, gpu := range gpus {
		var cells []string
		for _, link := range gpu.Links {
			cells = append(cells, link.cell())
		}
		numa := ""
		if gpu.NUMANode != nil {
			numa = fmt.Sprint(*gpu.NUMANode)
		}
		cells = slices.Insert(cells, min(i, len(cells)), ".") // the GPU itself
		p.row(slices.Concat([]string{fmt.Sprint(gpu.GPU)}, cells, []string{numa, gpu.HiveID, portSummary(gpu.Ports)})...)
	}
	p.row()
	p.row("A cell is the link's type and weight; lower is nearer. * means no peer access, and - not known.")
	return p.write(w)
}

func portSummary(ports []string) string {
	if len(ports) == 0 {
		return ""
	}
	up, down := 0, ""
	for number, state := range ports {
		switch state {
		case "up":
			up++
		case "down":
			down += fmt.Sprintf(", port %d down", number)
		}
	}
	return fmt.Sprintf("%d up%s", up, down)
}

type topologyReport struct {
	GPU       uint32       `json:"gpu"`
	PCI       string       `json:"pci"`
	NUMANode  *uint32      `json:"numa_node,omitempty"`
	HiveID    string       `json:"hive_id,omitempty"`
	Links     []linkReport `json:"links"`
	Ports     []string     `json:"ports,omitempty"`
	Simulated bool         `json:"simulated,omitempty"`
}

type linkReport struct {
	GPU          uint32  `json:"gpu"`
	PCI          string  `json:"pci"`
	Type         string  `json:"type,omitempty"`
	Weight       *uint32 `json:"weight,omitempty"`
	Hops         *uint32 `json:"hops,omitempty"`
	MinBandwidth *uint64 `json:"min_bytes_per_second,omitempty"`
	MaxBandwidth *uint64 `json:"max_bytes_per_second,omitempty"`
	PeerAccess   *bool   `json:"peer_access,omitempty"`
}

func (l linkReport) cell() string {
	cell := l.Type
	if l.Weight != nil {
		cell += fmt.Sprint("/", *l.Weight)
	}
	if l.PeerAccess != nil && !*l.PeerAccess {
		cell += "*"
	}
	return cell
}

func newTopologyReport(gpu *rdcdv1.GpuTopology, simulated bool) topologyReport {
	report := topologyReport{
		GPU: gpu.GetId().GetGpu(), PCI: gpu.GetId().GetPci(), NUMANode: gpu.NumaNode, HiveID: gpu.GetHiveId(), Links: []linkReport{}, Simulated: simulated,
	}
	for _, l := range gpu.GetLinks() {
		link := linkReport{
			GPU: l.GetPeer().GetGpu(), PCI: l.GetPeer().GetPci(), Weight: l.Weight, Hops: l.Hops,
			MinBandwidth: l.MinBytesPerSecond, MaxBandwidth: l.MaxBytesPerSecond, PeerAccess: l.PeerAccess,
		}
		if l.GetType() != rdcdv1.LinkType_LINK_TYPE_UNSPECIFIED {
			link.Type = enumWord(l.GetType(), "LINK_TYPE_")
		}
		report.Links = append(report.Links, link)
	}
	for _, port := range gpu.GetPorts() {
		report.Ports = append(report.Ports, enumWord(port, "PORT_STATE_"))
	}
	return report
}
