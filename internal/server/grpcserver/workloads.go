package grpcserver

import (
	"cmp"
	"context"
	"slices"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

func (s *service) ListWorkloads(ctx context.Context, request *rdcdv1.ListWorkloadsRequest) (*rdcdv1.ListWorkloadsResponse, error) {
	slots, err := s.selectDevices(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	var byDevice map[device.Key][]*workload.Use
	if s.workloads != nil {
		byDevice = workload.ByDevice(s.workloads(), func(gpu device.Address) bool {
			return slices.ContainsFunc(slots, func(slot device.Slot) bool { return slot.PCI == gpu && slot.Lost })
		})
	}
	reply := &rdcdv1.ListWorkloadsResponse{Simulated: s.simulated}
	for i := range slots {
		for _, use := range byDevice[slots[i].Key] {
			reply.Uses = append(reply.Uses, useMessage(&slots[i], use))
		}
	}
	return reply, nil
}

func useMessage(slot *device.Slot, use *workload.Use) *rdcdv1.Use {
	message := &rdcdv1.Use{
		Device: deviceID(slot), Workload: workloadMessage(use.Workload), Allocated: use.Allocated,
		Account: use.Details.Account, ArrayId: use.Details.ArrayID, PodUid: use.Details.PodUID, PodLabels: use.Details.Labels,
	}
	if use.JobID != "" {
		message.Scheduler = string(cmp.Or(use.Details.Scheduler, workload.Slurm))
	}
	if share, method := use.Utilization(); method != "" {
		message.Utilization = &share
		message.UtilizationMethod = string(method)
	}
	for _, p := range use.Processes {
		process := &rdcdv1.Process{Pid: uint32(p.PID), Name: p.Name, UtilizationMethod: string(p.UtilizationMethod)}
		if p.HasMemory {
			process.MemoryBytes = &p.MemoryBytes
		}
		if p.UtilizationMethod != "" {
			process.Utilization = &p.Utilization
		}
		message.Processes = append(message.Processes, process)
	}
	return message
}

func workloadMessage(w workload.Workload) *rdcdv1.Workload {
	return &rdcdv1.Workload{Namespace: w.Namespace, Pod: w.Pod, Container: w.Container, JobId: w.JobID, JobPartition: w.JobPartition, User: w.User}
}
