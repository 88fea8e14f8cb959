package grpcserver

import (
	"context"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

func (s *service) ListWorkloads(ctx context.Context, request *rdcdv1.ListWorkloadsRequest) (*rdcdv1.ListWorkloadsResponse, error) {
	slots, err := s.selectDevices(ctx, request.GetDevices())
	if err != nil {
		return nil, err
	}
	byDevice := map[device.Key][]workload.Use{}
	if s.workloads != nil {
		for _, use := range s.workloads() {
			byDevice[use.Device] = append(byDevice[use.Device], use)
		}
	}
	reply := &rdcdv1.ListWorkloadsResponse{Simulated: s.simulated}
	for i := range slots {
		for _, use := range byDevice[slots[i].Key] {
			message := &rdcdv1.Use{Device: deviceID(&slots[i]), Workload: workloadMessage(use.Workload), Allocated: use.Allocated}
			for _, p := range use.Processes {
				process := &rdcdv1.Process{Pid: uint32(p.PID), Name: p.Name}
				if p.HasMemory {
					process.MemoryBytes = &p.MemoryBytes
				}
				message.Processes = append(message.Processes, process)
			}
			reply.Uses = append(reply.Uses, message)
		}
	}
	return reply, nil
}

func workloadMessage(w workload.Workload) *rdcdv1.Workload {
	return &rdcdv1.Workload{Namespace: w.Namespace, Pod: w.Pod, Container: w.Container, JobId: w.JobID, JobPartition: w.JobPartition, User: w.User}
}
