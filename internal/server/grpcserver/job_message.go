package grpcserver

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/workload"
)

var energyMethods = map[job.Method]rdcdv1.EnergyMethod{
	job.FromCounter: rdcdv1.EnergyMethod_ENERGY_METHOD_COUNTER,
	job.FromPower:   rdcdv1.EnergyMethod_ENERGY_METHOD_POWER,
	job.Mixed:       rdcdv1.EnergyMethod_ENERGY_METHOD_MIXED,
}

func (s *jobService) message(j *job.Job) *rdcdv1.Job {
	m := &rdcdv1.Job{
		Id: j.ID, OwnerUid: j.Owner, StartTime: timestamppb.New(j.Start), Seconds: max(0, j.Sampled.Sub(j.Start).Seconds()),
		Abandoned: j.Abandoned, Gaps: uint32(j.Gaps), GapSeconds: j.GapSeconds, Simulated: s.node.simulated,
	}
	if j.Automatic {
		m.Workload = workloadMessage(workload.Workload(j.Workload))
	}
	if !j.Running() {
		m.EndTime = timestamppb.New(j.End)
	}
	slots := s.node.engine.Devices()
	for i := range j.Devices {
		m.Devices = append(m.Devices, usageMessage(&j.Devices[i], slots))
	}
	for _, p := range j.Processes {
		m.Processes = append(m.Processes, &rdcdv1.JobProcess{Pid: uint32(p.PID), Name: p.Name, FirstSeen: timestamppb.New(p.First), LastSeen: timestamppb.New(p.Last)})
	}
	return m
}

// storedID identifies a device that was stored, and may since have gone.
func storedID(key device.Key, slots []device.Slot) *rdcdv1.DeviceId {
	id := deviceID(&device.Slot{Device: device.Device{Key: key}})
	id.Gpu = nil
	for i := range slots {
		if slots[i].PCI == key.PCI {
			id.Gpu = new(uint32(slots[i].Index))
		}
	}
	return id
}

func usageMessage(u *job.Usage, slots []device.Slot) *rdcdv1.JobUsage {
	joules, method := u.Energy.Joules()
	return &rdcdv1.JobUsage{
		Device: storedID(u.Key(), slots), EnergyJoules: ifKnown(joules, method != job.None),
		EnergyMethod: energyMethods[method], UnmeteredSeconds: u.Energy.UnmeteredSeconds(),
		IdleSeconds:         ifKnown(u.Idle.Seconds, u.Idle.Observed > 0),
		ThrottledSeconds:    ifKnown(u.Throttled.Seconds, u.Throttled.Observed > 0),
		CorrectableErrors:   ifKnown(uint64(u.CorrectableErrors.Total), u.CorrectableErrors.Known),
		UncorrectableErrors: ifKnown(uint64(u.UncorrectableErrors.Total), u.UncorrectableErrors.Known),

		PowerWatts: statistic(u.PowerWatts), ClockHertz: statistic(u.ClockHertz), MemoryClockHertz: statistic(u.MemoryClockHertz),
		TemperatureCelsius: statistic(u.TemperatureCelsius), UtilizationRatio: statistic(u.UtilizationRatio),
		MemoryUsedBytes: statistic(u.MemoryUsedBytes), PcieBandwidthRaw: statistic(u.PCIeBandwidthRaw),
		PcieSentBytesPerSecond: statistic(u.PCIeSentRate), PcieReceivedBytesPerSecond: statistic(u.PCIeReceivedRate),
	}
}

func ifKnown[T float64 | uint64](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func statistic(s job.Stat) *rdcdv1.Statistic {
	if s.Samples == 0 {
		return nil
	}
	return &rdcdv1.Statistic{Samples: uint64(s.Samples), Min: s.Min, Max: s.Max, Mean: s.Mean, Deviation: s.Deviation()}
}
