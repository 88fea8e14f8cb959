package metrics

import (
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"

	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/topology"
)

var (
	nicInfo    = gauge("rdcd_nic_info", "Identity of an RDMA port; always 1.")
	nicUp      = gauge("rdcd_nic_up", "1 if an RDMA port is active; 0 if it is down, waits for the subnet manager, does not answer or is gone.")
	gpuNICInfo = gauge("rdcd_gpu_nic_info", "An RDMA port that serves a GPU, with NCCL's class of the path between them; always 1.")

	linkInfo         = gauge("rdcd_pcie_link_info", "A GPU or an RDMA port that is behind a PCIe link; always 1.")
	linkWidth        = gauge("rdcd_pcie_link_width_lanes", "Present width of a PCIe link.")
	linkSpeed        = gauge("rdcd_pcie_link_speed_transfers_per_second", "Present speed of a PCIe link.")
	linkHighestWidth = gauge("rdcd_pcie_link_highest_width_lanes", "Highest width that both ends of a PCIe link support.")
	linkHighestSpeed = gauge("rdcd_pcie_link_highest_speed_transfers_per_second", "Highest speed that both ends of a PCIe link support.")
	linkDegraded     = gauge("rdcd_pcie_link_degraded", "1 if a PCIe link ran below its highest width or speed under load, and has not been seen at them since.")
	linkErrors       = counter("rdcd_pcie_link_errors_total", "AER errors that one end of a PCIe link has reported.")
)

// nicMetrics has one for each of field.NIC.
var nicMetrics = func() (all []*fieldMetric) {
	for _, f := range field.NIC() {
		all = append(all, describeField(f))
	}
	return all
}()

// fabricLabels are newer than the setting labels, which therefore may use their names.
var fabricLabels = []string{"nic", "port", "model", "firmware", "link_layer", "interface", "affinity", "upstream", "downstream", "end"}

// fabricBase is base without the operator's labels that these series set themselves.
func (x *Exporter) fabricBase() *labels {
	base := x.base()
	isTaken := func(pair *dto.LabelPair) bool { return slices.Contains(fabricLabels, pair.GetName()) }
	if !slices.ContainsFunc(base.pairs, isTaken) {
		return base
	}
	return &labels{pairs: slices.DeleteFunc(slices.Clone(base.pairs), isTaken)}
}

func (x *Exporter) addFabric(p *page, fabric *topology.Fabric) {
	base := x.fabricBase()
	layout := fabric.Layout()
	for _, nic := range fabric.NICs() {
		named := base.with("nic", nic.Name).with("port", strconv.Itoa(int(nic.Port)))
		for _, gpu := range nic.GPUs {
			affinity := layout.Affinity(gpu.PCI, nic.PCI).String()
			p.add(gpuNICInfo, named.with("gpu", strconv.Itoa(gpu.Index)).with("pci", gpu.PCI.String()).with("affinity", affinity), 1)
		}
		addNIC(p, named.with("pci", nic.PCI.Known()), &nic)
	}
	links := fabric.Links()
	for i := range links {
		addLink(p, base, &links[i])
	}
}

func addNIC(p *page, l *labels, nic *topology.NIC) {
	p.add(nicInfo, l.with("driver", nic.NIC.Driver).with("model", nic.NIC.Model).with("firmware", nic.NIC.Firmware).
		with("link_layer", nic.NIC.LinkLayer).with("interface", nic.NIC.Interface), 1)
	if state := nic.State(); state != topology.StateUnknown {
		p.addFlag(nicUp, l, state == topology.StateUp)
	}
	for i := range nic.Readings {
		if r := &nic.Readings[i]; r.Value.Present() {
			nicMetrics[i].add(p, l, r)
		}
	}
}

func addLink(p *page, base *labels, link *topology.PCIeLink) {
	l := base.with("upstream", link.Upstream.String()).with("downstream", link.Downstream.String())
	for _, d := range link.Devices {
		behind := l.with("pci", d.PCI.String())
		if d.Port == 0 {
			p.add(linkInfo, behind.with("gpu", strconv.Itoa(d.Index)), 1)
		} else {
			p.add(linkInfo, behind.with("nic", d.Name).with("port", strconv.Itoa(int(d.Port))), 1)
		}
	}
	if link.Current.Known() {
		p.add(linkWidth, l, float64(link.Current.Lanes))
		p.add(linkSpeed, l, 1e6*float64(link.Current.Megatransfers))
	}
	if link.Highest.Known() {
		p.add(linkHighestWidth, l, float64(link.Highest.Lanes))
		p.add(linkHighestSpeed, l, 1e6*float64(link.Highest.Megatransfers))
		p.addFlag(linkDegraded, l, link.Degraded.Known())
	}
	addLinkErrors(p, l.with("end", "upstream"), link.UpstreamErrors)
	addLinkErrors(p, l.with("end", "downstream"), link.DownstreamErrors)
}

func addLinkErrors(p *page, l *labels, errors pci.Errors) {
	if !errors.Known {
		return
	}
	for i, severity := range pci.Severities {
		p.add(linkErrors, l.with("severity", severity), float64(errors.Counts[i]))
	}
}
