package nvml

import (
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// activities maps fields to GPM metrics, all of which are percentages.
var activities = map[field.ID]struct {
	slot   int
	metric uint32
	factor float64
}{
	field.EngineActive:         {0, 1, 0.01},
	field.MultiprocessorActive: {1, 2, 1},
	field.Occupancy:            {2, 3, 1},
	field.TensorActive:         {3, 5, 1},
	field.MemoryBandwidthUsed:  {4, 10, 1},
	field.PipeActive[2]:        {5, 11, 1},
	field.PipeActive[1]:        {6, 12, 1},
	field.PipeActive[0]:        {7, 13, 1},
}

// minSpan is the least time between two GPM samples that NVML accepts.
const minSpan = 100 * time.Millisecond

var needsSecondSample = source.Absent(source.Pending, "it is measured between two samples")

// activity holds a device's GPM counters, which cover the time between two samples.
type activity struct {
	previous, current gpmSample
	taken             time.Time // of previous; zero for none
	measured          bool
	metrics           [8]gpmMetric
	status            status
}

func (s *Source) readActivity(dev *nvmlDevice, id field.ID) source.Value {
	a := &dev.activity
	if !dev.cache.activity && time.Since(a.taken) >= minSpan {
		a.status = s.measure(dev)
		if a.status != success {
			a.taken = time.Time{}
		}
	}
	dev.cache.activity = true
	which := activities[id]
	switch metric := a.metrics[which.slot]; {
	case a.status != success:
		return s.absent(a.status)
	case !a.measured:
		return needsSecondSample
	case metric.Status != success:
		return s.absent(metric.Status)
	default:
		return source.Float(metric.Value * which.factor)
	}
}

func (s *Source) measure(dev *nvmlDevice) status {
	a := &dev.activity
	if st := s.sampleCounters(dev); st != success {
		return st
	}
	first, second := a.previous, a.current
	a.measured = !a.taken.IsZero()
	a.previous, a.current = a.current, a.previous
	a.taken = time.Now()
	if !a.measured {
		return success
	}
	if s.query == nil {
		s.query = new(gpmQuery)
	}
	q := s.query
	q.Version = 1
	q.Count = uint32(len(activities))
	q.First = first
	q.Second = second
	for _, which := range activities {
		q.Metrics[which.slot] = gpmMetric{ID: which.metric}
	}
	st := s.gpm.Metrics(q)
	copy(a.metrics[:], q.Metrics[:])
	return st
}

func (s *Source) sampleCounters(dev *nvmlDevice) status {
	if s.gpm == nil {
		return noFunction
	}
	a := &dev.activity
	gpu := dev
	if dev.parent != nil {
		gpu = dev.parent
	}
	if a.current == 0 {
		support := gpmSupport{Version: 1}
		if st := s.gpm.Support(gpu.handle, &support); st != success {
			return st
		} else if support.Supported == 0 {
			return notSupported
		}
		if st := s.gpm.Alloc(&a.current); st != success {
			return st
		}
	}
	if dev.parent != nil {
		return s.gpm.MIGSample(gpu.handle, dev.instance, a.current)
	}
	return s.gpm.Sample(gpu.handle, a.current)
}

func (s *Source) releaseActivity(dev *nvmlDevice) {
	for _, held := range []gpmSample{dev.activity.previous, dev.activity.current} {
		if held != 0 {
			s.gpm.Free(held)
		}
	}
	dev.activity = activity{}
}
