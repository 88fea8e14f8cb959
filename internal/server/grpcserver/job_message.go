package grpcserver

import (
	"cmp"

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

var attributionMethods = map[job.SplitMethod]rdcdv1.AttributionMethod{
	job.Exclusive:     rdcdv1.AttributionMethod_ATTRIBUTION_METHOD_EXCLUSIVE,
	job.ByUtilization: rdcdv1.AttributionMethod_ATTRIBUTION_METHOD_UTILIZATION,
	job.ByOccupancy:   rdcdv1.AttributionMethod_ATTRIBUTION_METHOD_OCCUPANCY,
	job.Equally:       rdcdv1.AttributionMethod_ATTRIBUTION_METHOD_EQUAL,
}

func (s *jobService) message(j *job.Job) *rdcdv1.Job {
	m := s.summary(j)
	for i, usage := range m.GetDevices() {
		timeline := &j.Devices[i].Timeline
		for name, means := range timeline.Series() {
			usage.Timeline = cmp.Or(usage.Timeline, &rdcdv1.Timeline{StepSeconds: timeline.StepSeconds})
			usage.Timeline.Series = append(usage.Timeline.Series, &rdcdv1.TimelineSeries{Name: name, Means: means})
		}
	}
	return m
}

// summary is a job's report without its timelines.
func (s *jobService) summary(j *job.Job) *rdcdv1.Job {
	m := &rdcdv1.Job{
		Id: j.ID, OwnerUid: j.Owner, StartTime: timestamppb.New(j.Start), Seconds: max(0, j.Sampled.Sub(j.Start).Seconds()),
		Abandoned: j.Abandoned, Gaps: uint32(j.Gaps), GapSeconds: j.GapSeconds, Simulated: s.node.simulated,
		Account: j.Details.Account, Node: j.Details.Node, ArrayId: j.Details.ArrayID, Restarts: uint32(j.Details.Restarts),
		PodUid: j.Details.PodUID, Labels: j.Details.Labels, Within: j.Within,
	}
	if j.Workload.JobID != "" {
		m.Scheduler = string(cmp.Or(j.Details.Scheduler, workload.Slurm))
	}
	if j.Automatic {
		m.Workload = workloadMessage(workload.Workload(j.Workload))
	}
	if !j.Running() {
		m.EndTime = timestamppb.New(j.End)
	}
	slots := s.node.engine.Devices()
	for i := range j.Devices {
		m.Devices = append(m.Devices, usageMessage(j, &j.Devices[i], slots))
	}
	for _, e := range j.Events {
		m.Events = append(m.Events, &rdcdv1.JobEvent{
			Device: storedID(device.GPU(e.PCI), slots), Kind: string(e.Kind), Code: e.Code, Count: e.Count,
			Time: timestamppb.New(e.Time), Message: e.Message, Impact: string(e.Impact),
		})
	}
	for _, u := range j.NICs {
		m.Nics = append(m.Nics, &rdcdv1.JobNic{
			Id: &rdcdv1.NicId{Name: u.Name, Port: uint32(u.Port), Pci: u.PCI}, Assumed: u.Assumed, Drops: uint64(u.Drops.Total),
			ReceivedBytes: ifKnown(uint64(u.ReceivedBytes.Total), u.ReceivedBytes.Known), SentBytes: ifKnown(uint64(u.SentBytes.Total), u.SentBytes.Known),
		})
	}
	for _, f := range j.Findings(slots) {
		m.Findings = append(m.Findings, &rdcdv1.JobFinding{Kind: f.Kind, Evidence: f.Evidence, Advice: f.Advice})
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

func usageMessage(j *job.Job, u *job.Usage, slots []device.Slot) *rdcdv1.JobUsage {
	joules, method := u.Energy.Joules()
	m := &rdcdv1.JobUsage{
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
		HeldSeconds: j.Held(u), ObservedSeconds: u.Idle.Observed, OwnUtilizationRatio: statistic(u.OwnUtilization),
	}
	if u.Attributed.Known && method != job.None {
		m.AttributedEnergyJoules = new(max(0, u.Attributed.Joules))
		m.AttributionMethod = attributionMethods[u.Attributed.Method()]
	}
	return m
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
