package grpcserver

import (
	"context"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/workload"
)

// healthService is rdcd.v1.HealthService.
type healthService struct {
	rdcdv1.UnimplementedHealthServiceServer
	node    *service
	monitor *health.Monitor
}

var healthStatuses = map[health.Status]rdcdv1.HealthStatus{
	health.Pass:    rdcdv1.HealthStatus_HEALTH_STATUS_PASS,
	health.Unknown: rdcdv1.HealthStatus_HEALTH_STATUS_UNKNOWN,
	health.Warn:    rdcdv1.HealthStatus_HEALTH_STATUS_WARN,
	health.Fail:    rdcdv1.HealthStatus_HEALTH_STATUS_FAIL,
}

func (s *healthService) GetHealth(ctx context.Context, _ *rdcdv1.GetHealthRequest) (*rdcdv1.GetHealthResponse, error) {
	report := s.monitor.Check(ctx)
	slots := s.node.engine.Devices()
	reply := &rdcdv1.GetHealthResponse{
		Status: healthStatuses[report.Status], Reason: report.Reason, Faults: faultMessages(report.Faults), Simulated: s.node.simulated,
	}
	for _, spot := range report.BlindSpots {
		reply.BlindSpots = append(reply.BlindSpots, text(spot))
	}
	for _, g := range report.GPUs {
		m := &rdcdv1.GpuHealth{
			Device: storedID(device.GPU(g.PCI), slots), Status: healthStatuses[g.Status], Reason: text(g.Reason), Excused: g.Excused,
			Components: map[string]rdcdv1.HealthStatus{}, Faults: faultMessages(g.Faults),
		}
		for component, status := range g.Components {
			m.Components[string(component)] = healthStatuses[status]
		}
		reply.Gpus = append(reply.Gpus, m)
	}
	return reply, nil
}

func faultMessages(faults []health.Fault) (messages []*rdcdv1.Fault) {
	for _, f := range faults {
		messages = append(messages, &rdcdv1.Fault{
			Rule: f.Rule, Component: string(f.Component), Severity: healthStatuses[f.Severity], Evidence: text(f.Evidence),
			Action: f.Action, Since: timestamppb.New(f.Since), Acknowledged: f.Acknowledged,
		})
	}
	return messages
}

func (s *healthService) Acknowledge(ctx context.Context, request *rdcdv1.AcknowledgeRequest) (*rdcdv1.AcknowledgeResponse, error) {
	var gpu *device.Address
	// An address needs no look-up, and may be that of a GPU that never came up.
	if address, err := device.ParseAddress(request.GetDevice()); err == nil {
		gpu = &address
	} else if !strings.EqualFold(request.GetDevice(), "node") {
		slots, err := s.node.selectDevices(ctx, []string{request.GetDevice()})
		if err != nil {
			return nil, err
		}
		gpu = &slots[0].PCI
	}
	by := callerOf(ctx).Name
	faults, err := s.monitor.Acknowledge(gpu, strings.ToLower(request.GetRule()), by)
	for _, f := range faults {
		s.node.log.Info("fault acknowledged", zap.String("by", by), zap.String("device", request.GetDevice()), zap.String("rule", f.Rule))
	}
	return &rdcdv1.AcknowledgeResponse{Faults: faultMessages(faults)}, err
}

func (s *healthService) ListIncidents(context.Context, *rdcdv1.ListIncidentsRequest) (*rdcdv1.ListIncidentsResponse, error) {
	reply := &rdcdv1.ListIncidentsResponse{Simulated: s.node.simulated}
	slots := s.node.engine.Devices()
	for _, incident := range s.monitor.Incidents() {
		reply.Incidents = append(reply.Incidents, incidentMessage(incident, slots))
	}
	return reply, nil
}

func incidentMessage(i *health.Incident, slots []device.Slot) *rdcdv1.Incident {
	address, _ := device.ParseAddress(i.PCI) // it was written from one
	m := &rdcdv1.Incident{Id: i.ID, Time: timestamppb.New(i.Time), Device: storedID(device.GPU(address), slots), Name: i.Name, Status: healthStatuses[health.Warn]}
	if i.Failed {
		m.Status = healthStatuses[health.Fail]
	}
	for _, f := range i.Faults {
		m.Faults = append(m.Faults, &rdcdv1.Fault{Rule: f.Rule, Evidence: text(f.Evidence), Action: f.Action})
	}
	for _, e := range i.Events {
		m.Events = append(m.Events, &rdcdv1.IncidentEvent{Time: timestamppb.New(e.Time), Kind: e.Kind, Code: e.Code, Message: e.Message})
	}
	for _, w := range i.Workloads {
		m.Workloads = append(m.Workloads, workloadMessage(workload.Workload(w)))
	}
	for _, s := range i.Series {
		series := &rdcdv1.IncidentSeries{FieldId: uint32(s.Field), FieldName: s.Field.String(), Values: s.Values}
		if f, ok := field.ByID(s.Field); ok {
			series.Unit = f.Unit.Symbol
		}
		for _, before := range s.Before {
			series.SecondsBefore = append(series.SecondsBefore, uint32(before))
		}
		m.Series = append(m.Series, series)
	}
	return m
}
