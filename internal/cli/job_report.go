package cli

import (
	"io"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// statistics names a device's statistics in JSON and CSV.
var statistics = []struct {
	name string
	of   func(*rdcdv1.JobUsage) *rdcdv1.Statistic
}{
	{"power_watts", (*rdcdv1.JobUsage).GetPowerWatts},
	{"utilization_ratio", (*rdcdv1.JobUsage).GetUtilizationRatio},
	{"memory_used_bytes", (*rdcdv1.JobUsage).GetMemoryUsedBytes},
	{"temperature_celsius", (*rdcdv1.JobUsage).GetTemperatureCelsius},
	{"clock_hertz", (*rdcdv1.JobUsage).GetClockHertz},
	{"memory_clock_hertz", (*rdcdv1.JobUsage).GetMemoryClockHertz},
	{"pcie_sent_bytes_per_second", (*rdcdv1.JobUsage).GetPcieSentBytesPerSecond},
	{"pcie_received_bytes_per_second", (*rdcdv1.JobUsage).GetPcieReceivedBytesPerSecond},
	{"pcie_bandwidth_raw", (*rdcdv1.JobUsage).GetPcieBandwidthRaw},
}

type jobReport struct {
	ID string `json:"id"`
	workloadReport
	Scheduler        string             `json:"scheduler,omitempty"`
	Account          string             `json:"account,omitempty"`
	Node             string             `json:"node,omitempty"`
	ArrayID          string             `json:"array_id,omitempty"`
	Restarts         uint32             `json:"restarts,omitempty"`
	PodUID           string             `json:"pod_uid,omitempty"`
	Labels           map[string]string  `json:"labels,omitempty"`
	Within           string             `json:"within,omitempty"`
	OwnerUID         *uint32            `json:"owner_uid,omitempty"`
	State            string             `json:"state"`
	Start            time.Time          `json:"start"`
	End              time.Time          `json:"end,omitzero"`
	Seconds          float64            `json:"seconds"`
	Gaps             uint32             `json:"gaps,omitempty"`
	GapSeconds       float64            `json:"gap_seconds,omitempty"`
	EnergyJoules     *float64           `json:"energy_joules,omitempty"`
	IdleSeconds      *float64           `json:"idle_gpu_seconds,omitempty"`
	AttributedJoules *float64           `json:"attributed_energy_joules,omitempty"`
	HeldSeconds      float64            `json:"held_gpu_seconds"`
	Findings         []jobFindingReport `json:"findings"`
	Events           []jobEventReport   `json:"events,omitempty"`
	Devices          []usageReport      `json:"devices"`
	NICs             []jobNICReport     `json:"nics,omitempty"`
	Processes        []jobProcessReport `json:"processes,omitempty"`
	Simulated        bool               `json:"simulated,omitempty"`
}

type usageReport struct {
	GPU              *uint32                    `json:"gpu,omitempty"`
	PCI              string                     `json:"pci"`
	Partition        *uint32                    `json:"partition,omitempty"`
	EnergyJoules     *float64                   `json:"energy_joules,omitempty"`
	EnergyMethod     string                     `json:"energy_method"`
	UnmeteredSeconds float64                    `json:"unmetered_seconds,omitempty"`
	IdleSeconds      *float64                   `json:"idle_seconds,omitempty"`
	ThrottledSeconds *float64                   `json:"throttled_seconds,omitempty"`
	Correctable      *uint64                    `json:"correctable_errors,omitempty"`
	Uncorrectable    *uint64                    `json:"uncorrectable_errors,omitempty"`
	Statistics       map[string]statisticReport `json:"statistics"`

	AttributedJoules  *float64         `json:"attributed_energy_joules,omitempty"`
	AttributionMethod string           `json:"attribution_method,omitempty"`
	HeldSeconds       float64          `json:"held_seconds"`
	ObservedSeconds   float64          `json:"observed_seconds"`
	OwnUtilization    *statisticReport `json:"own_utilization_ratio,omitempty"`
	Timeline          *timelineReport  `json:"timeline,omitempty"`
}

type jobFindingReport struct {
	Kind     string `json:"kind"`
	Evidence string `json:"evidence"`
	Advice   string `json:"advice"`
}

type jobEventReport struct {
	GPU     *uint32   `json:"gpu,omitempty"`
	PCI     string    `json:"pci"`
	Kind    string    `json:"kind"`
	Code    uint64    `json:"code,omitempty"`
	Count   uint64    `json:"count"`
	Time    time.Time `json:"time"`
	Message string    `json:"message,omitempty"`
	Impact  string    `json:"impact,omitempty"`
}

type statisticReport struct {
	Samples   uint64  `json:"samples"`
	Mean      float64 `json:"mean"`
	Min       float64 `json:"min"`
	Max       float64 `json:"max"`
	Deviation float64 `json:"deviation"`
}

type jobProcessReport struct {
	PID       uint32    `json:"pid"`
	Name      string    `json:"name,omitempty"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
}

func newJobReport(j *rdcdv1.Job) jobReport {
	r := jobReport{
		ID: j.GetId(), workloadReport: newWorkloadReport(j.GetWorkload()), OwnerUID: j.OwnerUid, State: "running",
		Start: j.GetStartTime().AsTime(), Seconds: j.GetSeconds(), Gaps: j.GetGaps(), GapSeconds: j.GetGapSeconds(), Simulated: j.GetSimulated(),
		Scheduler: j.GetScheduler(), Account: j.GetAccount(), Node: j.GetNode(), ArrayID: j.GetArrayId(), Restarts: j.GetRestarts(),
		PodUID: j.GetPodUid(), Labels: j.GetLabels(), Within: j.GetWithin(), Findings: []jobFindingReport{}, NICs: newJobNICReports(j.GetNics()),
	}
	if j.GetEndTime() != nil {
		r.State = "ended"
		r.End = j.GetEndTime().AsTime()
	}
	if j.GetAbandoned() {
		r.State = "abandoned"
	}
	for _, u := range j.GetDevices() {
		r.Devices = append(r.Devices, newUsageReport(u))
		r.EnergyJoules = addKnown(r.EnergyJoules, u.EnergyJoules)
		r.IdleSeconds = addKnown(r.IdleSeconds, u.IdleSeconds)
		r.AttributedJoules = addKnown(r.AttributedJoules, u.AttributedEnergyJoules)
		r.HeldSeconds += u.GetHeldSeconds()
	}
	for _, f := range j.GetFindings() {
		r.Findings = append(r.Findings, jobFindingReport{f.GetKind(), f.GetEvidence(), f.GetAdvice()})
	}
	for _, e := range j.GetEvents() {
		r.Events = append(r.Events, jobEventReport{
			indexOf(e.GetDevice()), e.GetDevice().GetPci(), e.GetKind(), e.GetCode(), e.GetCount(), e.GetTime().AsTime(), e.GetMessage(), e.GetImpact(),
		})
	}
	for _, p := range j.GetProcesses() {
		r.Processes = append(r.Processes, jobProcessReport{p.GetPid(), p.GetName(), p.GetFirstSeen().AsTime(), p.GetLastSeen().AsTime()})
	}
	return r
}

// addKnown adds two optional values. The sum is nil only if both are.
func addKnown(sum, more *float64) *float64 {
	if sum == nil {
		return more
	}
	if more == nil {
		return sum
	}
	return new(*sum + *more)
}

func newUsageReport(u *rdcdv1.JobUsage) usageReport {
	r := usageReport{
		GPU: indexOf(u.GetDevice()), PCI: u.GetDevice().GetPci(), Partition: partitionOf(u.GetDevice()),
		EnergyJoules: u.EnergyJoules, EnergyMethod: "none", UnmeteredSeconds: u.GetUnmeteredSeconds(),
		IdleSeconds: u.IdleSeconds, ThrottledSeconds: u.ThrottledSeconds,
		Correctable: u.CorrectableErrors, Uncorrectable: u.UncorrectableErrors, Statistics: map[string]statisticReport{},
		AttributedJoules: u.AttributedEnergyJoules, HeldSeconds: u.GetHeldSeconds(), ObservedSeconds: u.GetObservedSeconds(),
		Timeline: newTimelineReport(u.GetTimeline()),
	}
	if u.AttributedEnergyJoules != nil {
		r.AttributionMethod = enumWord(u.GetAttributionMethod(), "ATTRIBUTION_METHOD_")
	}
	if own := u.GetOwnUtilizationRatio(); own != nil {
		r.OwnUtilization = new(newStatisticReport(own))
	}
	if u.EnergyJoules != nil {
		r.EnergyMethod = enumWord(u.GetEnergyMethod(), "ENERGY_METHOD_")
	}
	for _, statistic := range statistics {
		if s := statistic.of(u); s != nil {
			r.Statistics[statistic.name] = newStatisticReport(s)
		}
	}
	return r
}

func newStatisticReport(s *rdcdv1.Statistic) statisticReport {
	return statisticReport{s.GetSamples(), s.GetMean(), s.GetMin(), s.GetMax(), s.GetDeviation()}
}

func writeJob(w io.Writer, f format, j *rdcdv1.Job) error {
	switch r := newJobReport(j); f {
	case formatJSON:
		return writeJSON(w, r, "  ")
	case formatCSV:
		return writeJobCSV(w, []jobReport{r})
	default:
		return writeJobPage(w, &r)
	}
}

func writeJobs(w io.Writer, f format, jobs []*rdcdv1.Job, simulated bool) error {
	reports := make([]jobReport, len(jobs))
	for i, j := range jobs {
		reports[i] = newJobReport(j)
	}
	switch f {
	case formatJSON:
		return writeJSON(w, reports, "  ")
	case formatCSV:
		return writeJobCSV(w, reports)
	default:
		return writeJobTable(w, reports, simulated)
	}
}
