package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// minEvidence is the seconds of samples that a finding needs, a fault aside.
	minEvidence = 60.0
	// A stretch of idling or spinning matters if it has notableShare of the job's time, or
	// lasts longStretch seconds and has longStretchShare of it.
	notableShare     = 0.25
	longStretch      = 600.0
	longStretchShare = 0.1
	// starvedBelow is the mean utilisation under which a working GPU mostly waits.
	starvedBelow = 0.5
	// slowedShare is the part of its working time for which a GPU must be slowed.
	slowedShare = 0.1
	// A straggler's clock is under this part of the others' median.
	stragglerClock = 0.85
	// quarterGPU is the part of a GPU that a job must stay within to fit a partition.
	quarterGPU = 0.25
	// sharedShare is the part of the time with others above which a GPU's figures do not describe the job.
	sharedShare = 0.1
)

// Finding is a reason for which a job was slow, failed or wasted GPUs, in words for its owner.
type Finding struct{ Kind, Evidence, Advice string }

// findingRules are in the order of gravity. Each returns a sentence of evidence for each case that it finds.
var findingRules = []struct {
	kind   string
	find   func(*subject) []string
	advice string
}{
	{"gpu_fault", gpuFaults, "The hardware is at fault, and not your program. Distrust results from after the fault, run the job again, and tell the operators."},
	{"nic_fault", nicFaults, "The network is at fault, and not your program. Collectives stall or fail while a port is down; tell the operators."},
	{"program_fault", programFaults, "Your program did something illegal on the GPU, such as an access out of bounds. Run it under compute-sanitizer or rocgdb."},
	{"hung", eachGPU(hung), "A kernel is probably waiting for a peer that has died. Look at the logs of the other ranks, and set a timeout on collectives."},
	{"idle", eachGPU(idle), "Hold GPUs only while they work: do set-up and post-processing in a job without them, and check that the program finds each one."},
	{"starved", starved, "The GPU waits for the CPU, the disk or the network. Use more data loader workers, prefetching or larger batches."},
	{"straggler", stragglers, "The other GPUs wait for this one. Balance the work among the ranks or, if the GPU is the cause, tell the operators."},
	{"throttled", eachGPU(throttled), "The node is the cause, and not your program. Tell the operators."},
	{"oversized", oversized, "Ask for a partition or for fewer GPUs, or give each GPU more work."},
}

// subject is a job under judgement.
type subject struct {
	*Job
	slots []device.Slot
}

// Findings says why the job was slow, the worst reason first. The slots give its GPUs their numbers.
func (j *Job) Findings(slots []device.Slot) (findings []Finding) {
	const maxCases = 8
	for _, rule := range findingRules {
		cases := rule.find(&subject{j, slots})
		if len(cases) > maxCases {
			cases = append(cases[:maxCases], fmt.Sprintf("There are %d more such cases.", len(cases)-maxCases))
		}
		if len(cases) > 0 {
			findings = append(findings, Finding{rule.kind, strings.Join(cases, " "), rule.advice})
		}
	}
	return findings
}

func (s *subject) name(key device.Key) string {
	at := slices.IndexFunc(s.slots, func(slot device.Slot) bool { return slot.PCI == key.PCI })
	switch {
	case at < 0:
		return "GPU " + key.String()
	case key.IsPartition():
		return fmt.Sprintf("GPU %d.%d", s.slots[at].Index, key.Partition)
	default:
		return fmt.Sprint("GPU ", s.slots[at].Index)
	}
}

// eachGPU makes a rule of a check that says what one device did, or nothing.
func eachGPU(check func(*Usage) string) func(*subject) []string {
	return func(s *subject) (cases []string) {
		for i := range s.Devices {
			u := &s.Devices[i]
			if u.Idle.Observed < minEvidence {
				continue
			}
			if text := check(u); text != "" {
				cases = append(cases, s.name(u.Key())+" "+text+".")
			}
		}
		return cases
	}
}

// working returns the devices that worked for the job alone, for long enough to be judged.
func (s *subject) working() (working []*Usage) {
	for i := range s.Devices {
		u := &s.Devices[i]
		if _, seconds := u.Activity.meanUtilization(); seconds >= minEvidence && u.isOwn() {
			working = append(working, u)
		}
	}
	return working
}

// isOwn reports whether the device's figures are those of the job's work.
func (u *Usage) isOwn() bool {
	shared := u.Attributed.MethodSeconds[ByUtilization] + u.Attributed.MethodSeconds[ByOccupancy] + u.Attributed.MethodSeconds[Equally]
	joules, _ := u.Energy.Joules()
	return shared <= sharedShare*u.Idle.Observed && u.Attributed.Joules >= joules/2
}

func (u *Usage) neverWorked() bool {
	return u.Idle.Observed >= minEvidence && u.Attributed.Known && u.Activity.Working == 0
}

func (u *Usage) isNotable(seconds float64) bool {
	isLong := seconds >= longStretch && seconds >= longStretchShare*u.Idle.Observed
	return seconds >= minEvidence && (seconds >= notableShare*u.Idle.Observed || isLong)
}

func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Second)
}

func (s *subject) describe(e *Event) string {
	what := string(e.Kind)
	if e.Code != 0 {
		what += fmt.Sprint(" ", e.Code)
	}
	return fmt.Sprintf("%s had %s, %v into the job.", s.name(device.GPU(e.PCI)), what, duration(max(0, e.Time.Sub(s.Start).Seconds())))
}

// failures are the impacts that cost a job its work or its results.
var failures = []source.Impact{source.ImpactHang, source.ImpactFatal, source.ImpactPoison, source.ImpactUncontained, source.ImpactLinkFatal}

func gpuFaults(s *subject) (cases []string) {
	for i := range s.Events {
		if e := &s.Events[i]; slices.Contains(failures, e.Impact) || e.Remedy != "" && e.Remedy != source.RemedyNone {
			cases = append(cases, s.describe(e))
		}
	}
	for i := range s.Devices {
		u := &s.Devices[i]
		if u.Activity.Lost {
			cases = append(cases, s.name(u.Key())+" disappeared from the node.")
		}
		if n := u.UncorrectableErrors.Total; n > 0 {
			cases = append(cases, fmt.Sprintf("%s counted uncorrectable errors: %d.", s.name(u.Key()), n))
		}
	}
	return cases
}

func programFaults(s *subject) (cases []string) {
	for i := range s.Events {
		if s.Events[i].Own {
			cases = append(cases, s.describe(&s.Events[i]))
		}
	}
	return cases
}

func hung(u *Usage) string {
	a := &u.Activity
	if a.Spinning < minEvidence && !u.isNotable(a.LongestSpin) || !u.isOwn() {
		return ""
	}
	return fmt.Sprintf("was busy for %v at only %.0f W, with no memory traffic", duration(a.LongestSpin), a.SpinWatts)
}

func idle(u *Usage) string {
	a := &u.Activity
	switch own := u.OwnUtilization; {
	case u.neverWorked():
		return fmt.Sprintf("was never used in %v", duration(u.Idle.Observed))
	case !u.isOwn() && own.Samples >= minEvidence && own.Max == 0:
		return fmt.Sprintf("worked only for others in %v", duration(u.Idle.Observed))
	case u.isNotable(a.IdleAtStart):
		return fmt.Sprintf("sat idle for the first %v", duration(a.IdleAtStart))
	case u.isNotable(a.IdleAtEnd) || a.IdleAtEnd >= longStretch:
		return fmt.Sprintf("sat idle for the last %v", duration(a.IdleAtEnd))
	case u.isNotable(a.LongestWait):
		return fmt.Sprintf("sat idle for %v at a stretch", duration(a.LongestWait))
	}
	return ""
}

// starved holds only if all the job's GPUs wait. If one does not, the others wait for that one.
func starved(s *subject) (cases []string) {
	for _, u := range s.working() {
		mean, seconds := u.Activity.meanUtilization()
		if mean >= starvedBelow {
			return nil
		}
		if !u.fitsPartition() {
			cases = append(cases, fmt.Sprintf("%s worked in bursts for %v: %.0f %% busy on average, with peaks of %.0f %%.",
				s.name(u.Key()), duration(seconds), 100*mean, 100*u.UtilizationRatio.Max))
		}
	}
	return cases
}

func stragglers(s *subject) (cases []string) {
	const alwaysBusy, oftenWaiting = 0.9, 0.7
	working := s.working()
	if len(working) < 2 {
		return nil
	}
	for _, u := range working {
		var clocks, loads []float64
		for _, other := range working {
			if other != u {
				load, _ := other.Activity.meanUtilization()
				loads = append(loads, load)
				clocks = append(clocks, other.Activity.WorkingClock.Mean)
			}
		}
		load, _ := u.Activity.meanUtilization()
		var text string
		switch clock := u.Activity.WorkingClock.Mean; {
		case clock > 0 && clock < stragglerClock*median(clocks) && load >= starvedBelow:
			text = fmt.Sprintf("ran at %.0f MHz, and the others at %.0f", clock/1e6, median(clocks)/1e6)
		case load >= alwaysBusy && slices.Max(loads) <= oftenWaiting:
			text = fmt.Sprintf("was %.0f %% busy, and the others %.0f %%", 100*load, 100*median(loads))
		default:
			continue
		}
		if cause := throttled(u); cause != "" {
			text += "; it " + cause
		}
		cases = append(cases, s.name(u.Key())+" "+text+".")
	}
	return cases
}

// median sorts values, and returns the upper of two middle ones.
func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func throttled(u *Usage) string {
	const minSeconds = 10
	a := &u.Activity
	seconds := max(a.Hot, a.Braked, a.Capped)
	if seconds < max(minSeconds, slowedShare*a.Working) {
		return ""
	}
	cause := "a lowered power cap"
	switch seconds {
	case a.Braked:
		cause = "the power brake"
	case a.Hot:
		cause = "heat"
	}
	return fmt.Sprintf("was slowed by %s for %v, %.0f %% of its working time", cause, duration(seconds), 100*seconds/a.Working)
}

// fitsPartition reports whether a whole GPU had a steady, light load.
func (u *Usage) fitsPartition() bool {
	mean, _ := u.Activity.meanUtilization()
	memory := u.MemoryUsedRatio
	return u.Partition == device.Whole && mean < quarterGPU && u.UtilizationRatio.Max < 2*mean && memory.Samples > 0 && memory.Max < quarterGPU
}

func oversized(s *subject) (cases []string) {
	working := s.working()
	unused := 0
	for i := range s.Devices {
		if s.Devices[i].neverWorked() {
			unused++
		}
	}
	if unused > 0 && len(working) > 0 {
		cases = append(cases, fmt.Sprintf("It used %d of its %d GPUs.", len(s.Devices)-unused, len(s.Devices)))
	}
	for _, u := range working {
		if u.fitsPartition() {
			cases = append(cases, fmt.Sprintf("%s was at most %.0f %% busy, with %.0f %% of its memory in use.",
				s.name(u.Key()), 100*u.UtilizationRatio.Max, 100*u.MemoryUsedRatio.Max))
		}
	}
	return cases
}
