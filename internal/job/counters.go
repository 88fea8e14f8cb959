package job

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	// seriesLinger is how long an ended workload's counters stay, so that their final values are scraped.
	seriesLinger = 5 * time.Minute
	maxSeries    = 4096
)

// Totals are what a workload has had of a device.
type Totals struct{ Joules, HeldSeconds, IdleSeconds float64 }

func (u *Usage) totals() Totals { return Totals{u.Attributed.Joules, u.HeldSeconds, u.Idle.Seconds} }

// Counter has a workload's totals on a device since the daemon started. A job that
// somebody started counts under its user.
type Counter struct {
	Device   device.Key
	Workload workload.Workload
	Details  workload.Details
	Totals
	// HasEnergy and HasIdle are set once the device's energy and utilisation have been read.
	HasEnergy, HasIdle bool
}

// Unattributed is the energy of a GPU that was no workload's, since the daemon started.
type Unattributed struct {
	GPU                        device.Address
	UnheldJoules, TestedJoules float64
}

// RunningFinding is the kind of a finding about a running job.
type RunningFinding struct {
	Workload workload.Workload
	Details  workload.Details
	Kind     string
}

// Metrics is what a scrape serves.
type Metrics struct {
	Counters     []Counter
	Unattributed []Unattributed
	Findings     []RunningFinding
}

type seriesKey struct {
	device   device.Key
	workload workload.Workload
}

type series struct {
	Counter
	number  uint64 // in the order of creation
	updated time.Time
	scraped bool
}

// labels returns the workload that a job counts under.
func (j *Job) labels() workload.Workload {
	w := workload.Workload(j.Workload)
	if j.Owner != nil {
		w.User = cmp.Or(w.User, strconv.FormatUint(uint64(*j.Owner), 10))
	}
	return w
}

// updateCounters adds what a job's report has gained to its workload's counters.
func (t *Tracker) updateCounters(e *entry) {
	if e.job.Within != "" {
		return
	}
	for i := range e.holds {
		h := &e.holds[i]
		u := cmp.Or(h.frozen, &e.job.Devices[i])
		now := u.totals()
		if (h.frozen != nil || u.Released) && now.HeldSeconds <= h.counted.HeldSeconds {
			continue
		}
		s := t.seriesOf(seriesKey{h.key, e.job.labels()})
		if s == nil {
			continue
		}
		_, method := u.Energy.Joules()
		s.Details = e.job.Details
		s.HasEnergy = s.HasEnergy || method != None || u.Energy.Anchor.Known
		s.HasIdle = s.HasIdle || u.UtilizationRatio.Samples > 0
		s.updated = t.sampledAt
		addGain(&s.Joules, &h.counted.Joules, now.Joules)
		addGain(&s.HeldSeconds, &h.counted.HeldSeconds, now.HeldSeconds)
		addGain(&s.IdleSeconds, &h.counted.IdleSeconds, now.IdleSeconds)
	}
}

// addGain adds to a counter what a total has gained beyond what was counted.
func addGain(counter, counted *float64, total float64) {
	*counter += max(0, total-*counted)
	*counted = max(*counted, total)
}

func (t *Tracker) seriesOf(key seriesKey) *series {
	if s := t.series[key]; s != nil {
		return s
	}
	if len(t.series) >= maxSeries {
		t.engine.Limits().Reached(seriesLimit, "%d workloads on devices have counters, and further ones have none", maxSeries)
		return nil
	}
	t.seriesMade++
	t.series[key] = &series{Counter: Counter{Device: key.device, Workload: key.workload}, number: t.seriesMade}
	return t.series[key]
}

func (t *Tracker) expireCounters() {
	for key, s := range t.series {
		if t.sampledAt.Sub(s.updated) > seriesLinger {
			delete(t.series, key)
		}
	}
}

// Scrape returns the metrics, in an order that stays the same. A workload's counters
// are 0 in their first scrape, since Prometheus counts no increase up to a first value.
func (t *Tracker) Scrape() (m Metrics) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := make([]*series, 0, len(t.series))
	for _, s := range t.series {
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b *series) int { return cmp.Compare(a.number, b.number) })
	for _, s := range all {
		counter := s.Counter
		if !s.scraped {
			counter.Totals = Totals{}
		}
		s.scraped = true
		m.Counters = append(m.Counters, counter)
	}
	for i := range t.slots {
		gpu := t.gpus[t.slots[i].PCI]
		if gpu == nil || t.slots[i].IsPartition() {
			continue
		}
		if _, method := gpu.meter.Joules(); method != None {
			gpu.exported = Unattributed{t.slots[i].PCI, max(gpu.exported.UnheldJoules, gpu.unheld.Joules), max(gpu.exported.TestedJoules, gpu.tested.Joules)}
			m.Unattributed = append(m.Unattributed, gpu.exported)
		}
	}
	m.Findings = t.runningFindings()
	return m
}

func (t *Tracker) runningFindings() (all []RunningFinding) {
	var jobs []*Job
	for _, e := range t.entries {
		if e.job.Running() && e.frozenReport == nil && e.job.Within == "" {
			jobs = append(jobs, e.reportUnderLock())
		}
	}
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) })
	for _, j := range jobs {
		for _, f := range j.Findings(t.slots) {
			// One user's jobs have the same labels.
			if !slices.ContainsFunc(all, func(o RunningFinding) bool { return o.Kind == f.Kind && o.Workload == j.labels() }) {
				all = append(all, RunningFinding{j.labels(), j.Details, f.Kind})
			}
		}
	}
	return all
}

// reportUnderLock is report for a caller who keeps mu, and so seldom needs a copy.
func (e *entry) reportUnderLock() *Job {
	if slices.ContainsFunc(e.holds, func(h hold) bool { return h.frozen != nil }) {
		return new(e.report())
	}
	return &e.job
}
