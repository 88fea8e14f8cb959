package job

import (
	"cmp"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
)

// SplitMethod says how a device's energy was split among those who held it.
type SplitMethod int

// The methods, the most exact first.
const (
	Exclusive SplitMethod = iota
	ByUtilization
	ByOccupancy
	Equally
)

func (m SplitMethod) isByProcess() bool { return m == ByUtilization || m == ByOccupancy }

// Attribution is one party's part of a meter's energy.
type Attribution struct {
	// Known is unset in a job that an earlier release began, whose Joules are not whole.
	Known  bool    `json:"known"`
	Joules float64 `json:"joules"`
	// Billed is the meter's total when Joules was last brought up to date.
	Billed float64 `json:"billed"`
	// GapShare is its share at the last sample before a gap, which holds through the gap.
	GapShare float64 `json:"gap_share"`
	// MethodSeconds has the time under each SplitMethod.
	MethodSeconds [Equally + 1]float64 `json:"method_seconds"`
}

// bill adds a share of what the meter has gained. If that gain covers a gap, the share
// from before the gap applies.
func (a *Attribution) bill(m *Meter, share float64, coveredGap bool) {
	total, _ := m.Joules()
	billedShare := share
	if coveredGap {
		billedShare = a.GapShare
	}
	a.Joules += billedShare * (total - a.Billed)
	a.Billed = total
	if !m.inGap() {
		a.GapShare = share
	}
}

// Method returns the method for most of the time that the device was shared.
func (a *Attribution) Method() SplitMethod {
	shared := a.MethodSeconds[ByUtilization:]
	if longest := slices.Max(shared); longest > 0 {
		return ByUtilization + SplitMethod(slices.Index(shared, longest))
	}
	return Exclusive
}

// gpuAccount has the part of a GPU's energy that is no job's, since the daemon started.
type gpuAccount struct {
	meter          Meter
	watts          Stat
	unheld, tested Attribution
	// idleWatts is the lowest power that was read while it idled, or 0.
	idleWatts float64
	lost      bool
	// exported never falls, although a counter can correct an estimate from power.
	exported Unattributed
}

func (t *Tracker) gpu(address device.Address) *gpuAccount {
	if t.gpus[address] == nil {
		t.gpus[address] = &gpuAccount{meter: Meter{Share: 1}}
	}
	return t.gpus[address]
}

// holder is a job's hold on a device.
type holder struct {
	*hold
	entry *entry
}

// splitGPUs sets each hold's share of its device, and books the rest of each GPU's energy.
func (t *Tracker) splitGPUs(running []*entry, tested []device.Address, seconds float64) {
	holders := map[device.Address][]holder{}
	for _, e := range running {
		for i := range e.holds {
			if h := &e.holds[i]; !e.job.Devices[i].Released {
				holders[h.key.PCI] = append(holders[h.key.PCI], holder{h, e})
			}
		}
	}
	for i := range t.slots {
		slot := &t.slots[i]
		if slot.IsPartition() {
			continue
		}
		gpu := t.gpu(slot.PCI)
		gpu.lost = slot.Lost
		unheld := splitGPU(holders[slot.PCI], t.partsOf(slot.PCI, holders[slot.PCI]), t.idleShare(gpu, slot.Key))
		testedShare := 0.0
		if slices.Contains(tested, slot.PCI) {
			unheld = 0
			testedShare = 1
		}
		coveredGap := t.sampler.meter(&gpu.meter, &gpu.watts, slot.Key, seconds)
		gpu.unheld.bill(&gpu.meter, unheld, coveredGap)
		gpu.tested.bill(&gpu.meter, testedShare, coveredGap)
	}
}

// partsOf returns a GPU's partitions or, if it has none, the GPU.
func (t *Tracker) partsOf(address device.Address, holders []holder) (parts []device.Key) {
	if slices.ContainsFunc(holders, func(h holder) bool { return h.key.IsPartition() }) {
		for i := range t.slots {
			if key := t.slots[i].Key; key.PCI == address && key.IsPartition() {
				parts = append(parts, key)
			}
		}
	}
	if len(parts) == 0 {
		return []device.Key{device.GPU(address)}
	}
	return parts
}

// idleShare returns the part of a GPU's present power that it would draw if it idled.
func (t *Tracker) idleShare(gpu *gpuAccount, key device.Key) float64 {
	power, _ := t.sampler.get(key, field.Power)
	if power.number <= 0 {
		return 0
	}
	if busy, known := t.sampler.get(key, field.Utilization); known && busy.number < idleBelow {
		gpu.idleWatts = min(cmp.Or(gpu.idleWatts, power.number), power.number)
	}
	return min(1, gpu.idleWatts/power.number)
}

// splitGPU splits each of a GPU's equal parts, and returns the share that nobody held.
func splitGPU(holders []holder, parts []device.Key, idleShare float64) (unheld float64) {
	for _, part := range parts {
		payers := payersOf(holders, part)
		if len(payers) == 0 {
			unheld += 1 / float64(len(parts))
		}
		shares, method := split(payers, idleShare)
		for i, h := range payers {
			h.method = max(h.method, method)
			if h.key == part {
				h.share = shares[i]
			} else {
				h.share += shares[i] / float64(len(parts))
			}
		}
	}
	for _, h := range holders {
		h.takeShareOfParent()
	}
	return unheld
}

// payersOf returns the holders of a device who have the highest priority.
func payersOf(holders []holder, part device.Key) (payers []holder) {
	highest := neverPays
	for _, h := range holders {
		if h.key != part && h.key.IsPartition() {
			continue
		}
		switch priority := h.priority(); {
		case priority > highest:
			highest = priority
			payers = []holder{h}
		case priority == highest && priority != neverPays:
			payers = append(payers, h)
		}
	}
	return payers
}

// Only the holders with the highest priority pay for a device. A job that somebody started
// ranks low until it has a process, so that nobody can take energy off a scheduler's job by asking.
const (
	neverPays = iota
	withoutProcess
	inGracePeriod
	active
)

func (h holder) priority() int {
	switch job := &h.entry.job; {
	case h.frozen != nil:
		return inGracePeriod
	case job.Automatic:
		return active
	case job.Within != "": // the job around it pays
		return neverPays
	case len(h.processes) > 0:
		return active
	default:
		return withoutProcess
	}
}

// split divides idle power equally, and the rest by utilisation.
func split(payers []holder, idleShare float64) (shares []float64, method SplitMethod) {
	if len(payers) == 1 {
		return []float64{1}, Exclusive
	}
	var total float64
	for _, h := range payers {
		busy, how := h.utilization()
		shares = append(shares, busy)
		total += busy
		method = max(method, how)
	}
	equal := 1 / float64(len(payers))
	for i, busy := range shares {
		if method == Equally || total == 0 {
			shares[i] = equal
		} else {
			shares[i] = idleShare*equal + (1-idleShare)*busy/total
		}
	}
	return shares, method
}

// takeShareOfParent gives a job that runs within another its processes' part of that one's share.
func (h holder) takeShareOfParent() {
	parent := h.parent
	if parent == nil {
		return
	}
	own, _ := h.utilization()
	all, method := parent.utilization()
	part := float64(len(h.processes)) / float64(len(parent.processes))
	h.method = parent.method
	if part < 1 {
		h.method = max(h.method, method)
	}
	if method != Equally && all > 0 {
		part = own / all
	}
	h.share = parent.share * part
}
