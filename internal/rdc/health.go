package rdc

import (
	"context"
	"slices"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/rdc/group"
)

const (
	maxIncidents = 64
	maxMessage   = 4095

	healthWarn, healthFail uint32 = 1, 2
	severalLinkErrors      uint32 = 1008
)

var componentBits = map[health.Component]uint32{health.PCIe: 0x1, health.Links: 0x2, health.Memory: 0x4, health.Thermal: 0x10, health.Power: 0x20}

func (s *service) SetHealth(_ context.Context, request *rdcpb.SetHealthRequest) (*rdcpb.SetHealthResponse, error) {
	id := group.ID(request.GetGroupId())
	if _, err := s.Policies.Get(id); err == nil && request.GetComponents() == 0 {
		return &rdcpb.SetHealthResponse{Status: statusBadParameter}, nil
	}
	return &rdcpb.SetHealthResponse{Status: s.status(s.Policies.SetHealthComponents(id, request.GetComponents()))}, nil
}

func (s *service) GetHealth(_ context.Context, request *rdcpb.GetHealthRequest) (*rdcpb.GetHealthResponse, error) {
	settings, err := s.Policies.Get(group.ID(request.GetGroupId()))
	return &rdcpb.GetHealthResponse{Status: s.status(err), Components: settings.HealthComponents}, nil
}

func (s *service) ClearHealth(_ context.Context, request *rdcpb.ClearHealthRequest) (*rdcpb.ClearHealthResponse, error) {
	return &rdcpb.ClearHealthResponse{Status: s.status(s.Policies.SetHealthComponents(group.ID(request.GetGroupId()), 0))}, nil
}

func (s *service) CheckHealth(ctx context.Context, request *rdcpb.CheckHealthRequest) (*rdcpb.CheckHealthResponse, error) {
	settings, err := s.Policies.Get(group.ID(request.GetGroupId()))
	if err != nil || settings.HealthComponents == 0 {
		return &rdcpb.CheckHealthResponse{Status: statusNotFound}, nil
	}
	devices, err := s.groupDevices(request.GetGroupId())
	if err != nil {
		return &rdcpb.CheckHealthResponse{Status: s.status(err)}, nil
	}
	report := s.Health.Check(ctx)
	result := new(rdcpb.HealthResponse)
	for i, d := range devices {
		if slices.ContainsFunc(devices[:i], func(o device.Slot) bool { return o.PCI == d.PCI }) {
			continue // its GPU is listed already
		}
		for _, incident := range incidents(report.Of(d.PCI), settings.HealthComponents) {
			incident.GpuIndex = indexOf(d)
			result.OverallHealth = max(result.OverallHealth, incident.Health)
			result.Incidents = append(result.Incidents, incident)
		}
	}
	result.Incidents = fit(s, result.Incidents, maxIncidents, "health incidents")
	result.IncidentsCount = uint32(len(result.Incidents))
	return &rdcpb.CheckHealthResponse{Response: result}, nil
}

// incidents puts what concerns the whole GPU under the first watched component.
// AMD's RDC has no "unknown", so a GPU that cannot be read is a warning.
func incidents(g *health.GPU, watched uint32) (all []*rdcpb.HealthIncidents) {
	first := watched & -watched // the lowest bit that is set
	add := func(bit, result, code uint32, message string) {
		all = append(all, &rdcpb.HealthIncidents{Component: bit, Health: result, Error: &rdcpb.HealthDetail{Msg: truncate(message, maxMessage), Code: code}})
	}
	for _, f := range g.Faults {
		bit := componentBits[f.Component]
		result := healthWarn
		code := f.RDCCode
		if f.Component == health.Device {
			bit = first
		}
		if f.Severity == health.Fail {
			result = healthFail
		}
		if f.Rule == "link_errors" && f.Level > 1 {
			code = severalLinkErrors
		}
		if bit&watched != 0 && !f.Acknowledged && (f.Counts() || code != 0) {
			add(bit, result, code, f.Rule+": "+f.Evidence+". What to do: "+f.Action+".")
		}
	}
	if g.Status == health.Unknown && !g.Excused {
		add(first, healthWarn, 0, "health is unknown: "+g.Reason)
	}
	return all
}
