package cli

import (
	"cmp"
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
	cmd := &cobra.Command{
		Use:   "topology [GPU...]",
		Short: "Show how the GPUs are connected, to each other and to the NICs",
		Args:  cobra.ArbitraryArgs,
	}
	pcie := cmd.Flags().Bool("pcie", false, "show each PCIe link from the root port to the GPUs and NICs")
	return clientCommand(cmd, tableOrJSON, func(ctx context.Context, in invocation) error {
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
		if in.format != formatTable {
			return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
		}
		if !*pcie {
			return writeMatrix(in.cmd.OutOrStdout(), reports, reply.GetSimulated())
		}
		nics, err := rdcdv1.NewNicServiceClient(in.GRPC).ListNics(ctx, &rdcdv1.ListNicsRequest{})
		if err != nil {
			return err
		}
		return writePaths(in.cmd.OutOrStdout(), reports, nics.GetPorts(), reply.GetSimulated())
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
	addNICMatrix(p, gpus)
	for _, gpu := range gpus {
		addDegradedLinks(p, fmt.Sprint("GPU ", gpu.GPU), gpu.PCIePath)
	}
	return p.write(w)
}

// addNICMatrix has a row for each port, since their names are long.
func addNICMatrix(p *page, gpus []topologyReport) {
	if len(gpus) == 0 || len(gpus[0].NICs) == 0 {
		return
	}
	head := []string{"NIC"}
	rows := map[nicName][]string{}
	for _, gpu := range gpus {
		head = append(head, fmt.Sprint(gpu.GPU))
		for _, nic := range gpu.NICs {
			cell := nic.Affinity
			if nic.Serves {
				cell = "[" + cell + "]"
			}
			rows[nic.nicName] = append(rows[nic.nicName], cell)
		}
	}
	p.row()
	p.row(head...)
	for _, nic := range gpus[0].NICs {
		p.row(append([]string{nic.label()}, rows[nic.nicName]...)...)
	}
	p.row()
	p.row("Brackets mark a GPU's own NICs. PIX is one PCIe switch, PXB several, PHB a host bridge, and SYS another NUMA node.")
}

func portSummary(ports []string) string {
	if len(ports) == 0 {
		return ""
	}
	up := 0
	var down strings.Builder
	for number, state := range ports {
		switch state {
		case "up":
			up++
		case "down":
			fmt.Fprintf(&down, ", port %d down", number)
		}
	}
	return fmt.Sprintf("%d up%s", up, down.String())
}

type topologyReport struct {
	GPU       uint32           `json:"gpu"`
	PCI       string           `json:"pci"`
	NUMANode  *uint32          `json:"numa_node,omitempty"`
	HiveID    string           `json:"hive_id,omitempty"`
	Links     []linkReport     `json:"links"`
	Ports     []string         `json:"ports,omitempty"`
	NICs      []nicPathReport  `json:"nics,omitempty"`
	PCIePath  []pcieLinkReport `json:"pcie_path,omitempty"`
	Simulated bool             `json:"simulated,omitempty"`
}

type nicPathReport struct {
	nicName
	Affinity string `json:"affinity,omitempty"`
	Serves   bool   `json:"serves"`
}

func affinityName(a rdcdv1.Affinity) string {
	if a == rdcdv1.Affinity_AFFINITY_UNSPECIFIED {
		return ""
	}
	return strings.TrimPrefix(a.String(), "AFFINITY_")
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
	NVLinks      *uint32 `json:"nvlinks,omitempty"`
	Affinity     string  `json:"affinity,omitempty"`
}

func (l linkReport) cell() string {
	cell := cmp.Or(l.Type, l.Affinity)
	if l.NVLinks != nil {
		cell += fmt.Sprint(" x", *l.NVLinks)
	}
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
			NVLinks: l.Nvlinks, Affinity: affinityName(l.GetAffinity()),
		}
		if l.GetType() != rdcdv1.LinkType_LINK_TYPE_UNSPECIFIED {
			link.Type = enumWord(l.GetType(), "LINK_TYPE_")
		}
		report.Links = append(report.Links, link)
	}
	for _, port := range gpu.GetPorts() {
		report.Ports = append(report.Ports, enumWord(port, "PORT_STATE_"))
	}
	for _, nic := range gpu.GetNics() {
		report.NICs = append(report.NICs, nicPathReport{newNICName(nic.GetNic()), affinityName(nic.GetAffinity()), nic.GetServes()})
	}
	report.PCIePath = newPathReport(gpu.GetPciePath())
	return report
}
