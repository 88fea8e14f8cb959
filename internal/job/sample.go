package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	// idleBelow is the utilisation under which a device counts as idle.
	idleBelow = 0.05
	// No GPU draws more than this, or than twice its power cap.
	maxWatts     = 5000
	maxProcesses = 64
	// processLag is how long the list of processes can still show the previous job's.
	processLag = 2 * time.Second
)

var statistics = []struct {
	field field.ID
	of    func(*Usage) *Stat
}{
	{field.GPUClock, func(u *Usage) *Stat { return &u.ClockHertz }},
	{field.MemoryClock, func(u *Usage) *Stat { return &u.MemoryClockHertz }},
	{field.Temperature, func(u *Usage) *Stat { return &u.TemperatureCelsius }},
	{field.Utilization, func(u *Usage) *Stat { return &u.UtilizationRatio }},
	{field.PCIeSent, func(u *Usage) *Stat { return &u.PCIeSentRate }},
	{field.PCIeReceived, func(u *Usage) *Stat { return &u.PCIeReceivedRate }},
	{field.PCIeBandwidth, func(u *Usage) *Stat { return &u.PCIeBandwidthRaw }},
}

var (
	// counters are read once more at a job's start and end, to have their exact rise.
	counters = []field.ID{field.Energy, field.ECCCorrectable, field.ECCUncorrectable}
	// throttling gives shares of time where a GPU has them, and else flags.
	throttling = [][]field.ID{
		{field.PowerShare, field.ThermalShare, field.ProchotShare, field.RegulatorShare, field.HBMShare},
		{field.ThrottledPower, field.ThrottledThermal, field.ThrottledCurrent, field.ThrottledOther},
	}
)

func sampledFields() []field.ID {
	ids := slices.Concat(counters, throttling[0], throttling[1], []field.ID{
		field.Power, field.PowerCap, field.PowerCapDefault, field.PowerCapMax, field.ThrottledBrake,
		field.MemoryUsed, field.MemoryTotal, field.MemoryActivity,
	})
	for _, s := range statistics {
		ids = append(ids, s.field)
	}
	return ids
}

// sampler has the latest readings of the tracker's watches.
type sampler struct {
	readings         []telemetry.Reading
	values, previous map[source.Pair]value
	// allFresh is set for a device's first sample, to which every reading is new.
	allFresh bool
}

// value is a present reading in base units. It is fresh if no earlier sample has counted it.
type value struct {
	number float64
	time   time.Time
	source string
	fresh  bool
}

func (s *sampler) refresh(watches ...*telemetry.Watch) {
	s.readings = s.readings[:0]
	for _, watch := range watches {
		if watch != nil {
			s.readings = watch.Latest(s.readings)
		}
	}
	s.values, s.previous = s.previous, s.values
	clear(s.values)
	for i := range s.readings {
		r := &s.readings[i]
		pair := source.Pair{Device: r.Device.Key, Field: r.Field.ID}
		if n, ok := r.Value.Number(); ok {
			s.values[pair] = value{number: r.Field.Unit.Base(n), time: r.Time, source: r.Source, fresh: !r.Time.Equal(s.previous[pair].time)}
		}
	}
}

// begin takes a device's first sample, which sets where its counters start.
func (s sampler) begin(u *Usage) {
	s.allFresh = true
	s.addStatistics(u, 0)
	s.meter(&u.Energy, &u.PowerWatts, u.Key(), 0)
}

// get reads a field of a device or, if only whole GPUs have it, of its GPU.
func (s *sampler) get(key device.Key, id field.ID) (value, bool) {
	if f, _ := field.ByID(id); !f.PerPartition {
		key = device.GPU(key.PCI)
	}
	v, ok := s.values[source.Pair{Device: key, Field: id}]
	v.fresh = v.fresh || ok && s.allFresh
	return v, ok
}

// addStatistics adds a sample to all of a usage's statistics but its power.
func (s *sampler) addStatistics(u *Usage, seconds float64) {
	key := u.Key()
	for _, stat := range statistics {
		if v, _ := s.get(key, stat.field); v.fresh {
			stat.of(u).add(v.number)
		}
	}
	if used, _ := s.get(key, field.MemoryUsed); used.fresh {
		u.MemoryUsedBytes.add(used.number)
		if total, _ := s.get(key, field.MemoryTotal); total.number > 0 {
			u.MemoryUsedRatio.add(used.number / total.number)
		}
	}
	if v, _ := s.get(key, field.ECCCorrectable); v.fresh {
		u.CorrectableErrors.add(int64(v.number), v.source)
	}
	if v, _ := s.get(key, field.ECCUncorrectable); v.fresh {
		u.UncorrectableErrors.add(int64(v.number), v.source)
	}
	if busy, ok := s.get(key, field.Utilization); ok && busy.number < idleBelow {
		u.Idle.add(1, seconds)
	} else if ok {
		u.Idle.add(0, seconds)
	}
	if share, ok := s.throttled(key); ok {
		u.Throttled.add(share, seconds)
	}
}

func (s *sampler) throttled(key device.Key) (share float64, known bool) {
	for _, ids := range throttling {
		for _, id := range ids {
			v, ok := s.get(key, id)
			share = max(share, v.number)
			known = known || ok
		}
		if known {
			break
		}
	}
	return share, known
}

// meter adds a sample to a meter and a statistic of power. It reports whether the
// counter has just covered a gap.
func (s *sampler) meter(m *Meter, watts *Stat, key device.Key, seconds float64) (coveredGap bool) {
	highestCap, _ := s.get(key, field.PowerCapMax)
	limit := cmp.Or(2*highestCap.number, maxWatts)
	power, known := s.get(key, field.Power)
	if power.number > limit {
		// The mean stands in for a wild reading, so that its second is still billed.
		power = value{number: watts.Mean}
		known = watts.Samples > 0
	}
	if power.fresh {
		watts.add(power.number)
	}
	m.pass(seconds, power.number, known)
	wasInGap := m.inGap()
	if counter, _ := s.get(key, field.Energy); counter.fresh {
		m.setSource(counter.source)
		m.read(counter.number, limit)
	}
	return wasInGap && !m.inGap()
}

// recordProcesses records the first processes that are seen on the job's devices.
// An automatic job gets only its own. It reports whether all had room.
func (j *Job) recordProcesses(uses []workload.Use, now time.Time) (complete bool) {
	complete = true
	for _, use := range uses {
		if len(use.Processes) == 0 || j.Automatic && automaticID(&use) != j.ID || !j.covers(use.Device) {
			continue
		}
		for _, p := range use.Processes {
			if at := slices.IndexFunc(j.Processes, func(o Process) bool { return o.PID == p.PID && o.Name == p.Name }); at >= 0 {
				j.Processes[at].Last = now
			} else if len(j.Processes) < maxProcesses {
				j.Processes = append(j.Processes, Process{PID: p.PID, Name: p.Name, First: now, Last: now})
			} else {
				complete = false
			}
		}
	}
	return complete
}
