package cli

import (
	"fmt"
	"io"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

type pcieLinkReport struct {
	Upstream         string      `json:"upstream"`
	Downstream       string      `json:"downstream"`
	Current          *pcieMode   `json:"current,omitempty"`
	Highest          *pcieMode   `json:"highest,omitempty"`
	Degraded         bool        `json:"degraded"`
	UpstreamErrors   *pcieErrors `json:"upstream_errors,omitempty"`
	DownstreamErrors *pcieErrors `json:"downstream_errors,omitempty"`
}

type pcieMode struct {
	Lanes uint32 `json:"lanes"`
	Speed uint64 `json:"transfers_per_second"`
}

type pcieErrors struct {
	Correctable uint64 `json:"correctable"`
	NonFatal    uint64 `json:"nonfatal"`
	Fatal       uint64 `json:"fatal"`
}

func newPathReport(path []*rdcdv1.PcieLink) (links []pcieLinkReport) {
	for _, l := range path {
		links = append(links, pcieLinkReport{
			Upstream: l.GetUpstream(), Downstream: l.GetDownstream(), Current: newPCIeMode(l.GetCurrent()), Highest: newPCIeMode(l.GetHighest()),
			Degraded: l.GetDegraded(), UpstreamErrors: newPCIeErrors(l.GetUpstreamErrors()), DownstreamErrors: newPCIeErrors(l.GetDownstreamErrors()),
		})
	}
	return links
}

func newPCIeMode(m *rdcdv1.PcieMode) *pcieMode {
	if m == nil {
		return nil
	}
	return &pcieMode{m.GetLanes(), m.GetTransfersPerSecond()}
}

func newPCIeErrors(e *rdcdv1.PcieErrors) *pcieErrors {
	if e == nil {
		return nil
	}
	return &pcieErrors{e.GetCorrectable(), e.GetNonfatal(), e.GetFatal()}
}

func (m *pcieMode) cell() string {
	if m == nil {
		return ""
	}
	return fmt.Sprintf("x%d %g GT/s", m.Lanes, float64(m.Speed)/1e9)
}

func (e *pcieErrors) cell() string {
	if e == nil {
		return ""
	}
	return fmt.Sprintf("%d/%d/%d", e.Correctable, e.NonFatal, e.Fatal)
}

func addDegradedLinks(p *page, owner string, path []pcieLinkReport) {
	for _, l := range path {
		if l.Degraded {
			p.row(fmt.Sprintf("%s: the PCIe link %s to %s runs below %s under load.", owner, l.Upstream, l.Downstream, l.Highest.cell()))
		}
	}
}

// writePaths prints every link from the root port to each GPU and each port.
func writePaths(w io.Writer, gpus []topologyReport, nics []*rdcdv1.NicPort, simulated bool) error {
	p := newPage(simulated)
	p.row("DEVICE", "UPSTREAM", "DOWNSTREAM", "NOW", "HIGHEST", "DEGRADED", "ERRORS UPSTREAM", "ERRORS DOWNSTREAM")
	add := func(owner string, path []pcieLinkReport) {
		if len(path) == 0 {
			p.row(owner, "", "", "", "", "", "", "")
		}
		for _, l := range path {
			degraded := ""
			if l.Degraded {
				degraded = "yes"
			}
			p.row(owner, l.Upstream, l.Downstream, l.Current.cell(), l.Highest.cell(), degraded, l.UpstreamErrors.cell(), l.DownstreamErrors.cell())
		}
	}
	for _, gpu := range gpus {
		add(fmt.Sprint("GPU ", gpu.GPU), gpu.PCIePath)
	}
	for _, nic := range nics {
		add(newNICName(nic.GetId()).label(), newPathReport(nic.GetPciePath()))
	}
	p.row()
	p.row("Errors are correctable/non-fatal/fatal. An idle GPU may lower its link, and that is not degraded.")
	return p.write(w)
}
