package rdc

import (
	"context"
	"errors"
	"math"
	"time"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// maxJobGPUs is the length of a client's array. The summary covers the rest too.
const maxJobGPUs = 16

func (s *service) StartJobStats(ctx context.Context, request *rdcpb.StartJobStatsRequest) (*rdcpb.StartJobStatsResponse, error) {
	devices, err := s.groupDevices(request.GetGroupId())
	if err == nil {
		r := job.Request{ID: request.GetJobId()}
		for _, d := range devices {
			r.Devices = append(r.Devices, d.Key)
		}
		_, err = s.Jobs.Start(ctx, job.Caller{}, r)
	}
	return &rdcpb.StartJobStatsResponse{Status: s.status(err)}, nil
}

func (s *service) StopJobStats(ctx context.Context, request *rdcpb.StopJobStatsRequest) (*rdcpb.StopJobStatsResponse, error) {
	_, err := s.Jobs.Stop(ctx, job.Caller{}, request.GetJobId())
	return &rdcpb.StopJobStatsResponse{Status: s.status(err)}, nil
}

func (s *service) RemoveJob(_ context.Context, request *rdcpb.RemoveJobRequest) (*rdcpb.RemoveJobResponse, error) {
	err := s.Jobs.Remove(job.Caller{}, request.GetJobId())
	if errors.Is(err, telemetry.ErrNotFound) {
		err = nil // epilogs rely on it
	}
	return &rdcpb.RemoveJobResponse{Status: s.status(err)}, nil
}

func (s *service) RemoveAllJob(ctx context.Context, _ *rdcpb.Empty) (*rdcpb.RemoveAllJobResponse, error) {
	return &rdcpb.RemoveAllJobResponse{Status: s.status(s.Jobs.RemoveStarted(ctx))}, nil
}

func (s *service) GetJobStats(_ context.Context, request *rdcpb.GetJobStatsRequest) (*rdcpb.GetJobStatsResponse, error) {
	j, err := s.Jobs.Get(request.GetJobId())
	if err != nil {
		return &rdcpb.GetJobStatsResponse{Status: s.status(err)}, nil
	}
	reply := &rdcpb.GetJobStatsResponse{Summary: usageInfo(&j, j.Devices)}
	for i := range fit(s, j.Devices, maxJobGPUs, "GPUs of a job") {
		info := usageInfo(&j, j.Devices[i:i+1])
		info.GpuId = s.storedIndex(&j.Devices[i])
		reply.Gpus = append(reply.Gpus, info)
	}
	for _, p := range j.Processes {
		info := &rdcpb.RdcProcessStatsInfo{Pid: uint32(p.PID), ProcessName: truncate(p.Name, maxString), StartTime: uint64(p.First.UnixMicro())}
		if p.Last.Before(j.Sampled) {
			info.StopTime = uint64(p.Last.UnixMicro())
		}
		reply.Processes = append(reply.Processes, info)
	}
	reply.NumGpus = uint32(len(reply.Gpus))
	reply.NumProcesses = uint32(len(reply.Processes))
	return reply, nil
}

// storedIndex is all ones for a GPU that the node no longer lists.
func (s *service) storedIndex(u *job.Usage) uint32 {
	key := u.Key()
	for _, gpu := range s.gpus() {
		if gpu.PCI == key.PCI {
			return encodeIndex(gpu.Index, key.Partition)
		}
	}
	return math.MaxUint32
}

// usageInfo sums up some of a job's devices, in RDC's units.
func usageInfo(j *job.Job, devices []job.Usage) *rdcpb.GpuUsageInfo {
	const percent, megahertz, mebibytes = 100, 1e-6, 1.0 / (1 << 20)
	end := j.End
	if j.Running() {
		end = time.Now()
	}
	of := func(scale float64, stat func(*job.Usage) job.Stat) *rdcpb.JobStatsSummary {
		return summary(devices, scale, stat)
	}
	info := &rdcpb.GpuUsageInfo{
		StartTime: uint64(j.Start.Unix()), EndTime: uint64(end.Unix()),
		PowerUsage:        of(1, func(u *job.Usage) job.Stat { return u.PowerWatts }),
		GpuClock:          of(megahertz, func(u *job.Usage) job.Stat { return u.ClockHertz }),
		MemoryClock:       of(megahertz, func(u *job.Usage) job.Stat { return u.MemoryClockHertz }),
		GpuUtilization:    of(percent, func(u *job.Usage) job.Stat { return u.UtilizationRatio }),
		MemoryUtilization: of(percent, func(u *job.Usage) job.Stat { return u.MemoryUsedRatio }),
		GpuTemperature:    of(1, func(u *job.Usage) job.Stat { return u.TemperatureCelsius }),
		PcieTx:            of(mebibytes, func(u *job.Usage) job.Stat { return u.PCIeSentRate }),
		PcieRx:            of(mebibytes, func(u *job.Usage) job.Stat { return u.PCIeReceivedRate }),
		PcieTotal:         of(1, func(u *job.Usage) job.Stat { return u.PCIeBandwidthRaw }),
	}
	var energy float64
	counted := map[string]bool{}
	for i := range devices {
		u := &devices[i]
		joules, _ := u.Energy.Joules()
		energy += joules
		info.MaxGpuMemoryUsed = max(info.MaxGpuMemoryUsed, uint64(u.MemoryUsedBytes.Max))
		if !counted[u.PCI] { // partitions repeat their GPU's errors
			counted[u.PCI] = true
			info.EccCorrect += uint64(u.CorrectableErrors.Total)
			info.EccUncorrect += uint64(u.UncorrectableErrors.Total)
		}
	}
	info.EnergyConsumed = uint64(math.Round(energy))
	return info
}

// summary gives the overall extremes and the means of the devices' means and
// deviations. With no samples there is no message.
func summary(devices []job.Usage, scale float64, of func(*job.Usage) job.Stat) *rdcpb.JobStatsSummary {
	var n, mean, deviation float64
	low, high := math.Inf(1), math.Inf(-1)
	for i := range devices {
		if s := of(&devices[i]); s.Samples > 0 {
			n++
			mean += s.Mean
			deviation += s.Deviation()
			low = min(low, s.Min)
			high = max(high, s.Max)
		}
	}
	if n == 0 {
		return nil
	}
	whole := func(x float64) uint64 { return uint64(math.Round(max(0, x*scale))) }
	return &rdcpb.JobStatsSummary{MinValue: whole(low), MaxValue: whole(high), Average: whole(mean / n), StandardDeviation: deviation / n * scale}
}
