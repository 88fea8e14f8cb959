package kmsg

import (
	"regexp"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const pciAddress = `[0-9a-fA-F]+:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]`

// drivers has the rules for the lines that begin with a driver's name.
var drivers = map[string]*ruleSet{"amdgpu": amdRules, "i915": intelRules, "xe": intelRules, "nvidia": nvidiaRules}

var (
	// messagePrefixes come between the address and the message, and differ by kernel: the
	// driver's name again, DRM's tags, a RAS event's id, and a part of an Intel GPU.
	messagePrefixes = regexp.MustCompile(`^(?:amdgpu: |\[drm(?::[^\]]*)?\]+ |\*ERROR\* |\{\d+\} ?|AER: +|\[Hardware Error\]: |Tile\d+: |GT\d+:? |GUC: )*`)
	// oldProbeFailure has the address inside the message, as Linux 6.1 prints it.
	oldProbeFailure = regexp.MustCompile(`^\w+: probe of (` + pciAddress + `) (failed with error.*)`)
	driverStarted   = regexp.MustCompile(`^\[drm\] (Initialized (?:amdgpu|i915|xe) [\d. ]+for (` + pciAddress + `) on minor.*)`)
	amdWithoutGPU   = regexp.MustCompile(`^(?:amdgpu: |\[drm:\S+ \[amdgpu\]\] |\[drm:amdgpu_\S+\] |\[drm\] PCI)`)
)

const (
	// timeoutToReset is how soon a reset must follow a nameless timeout to name its GPU.
	timeoutToReset = 10 * time.Second
	// bootTime is how long after the boot a driver that starts is taken to do so for the first time.
	bootTime = 5 * time.Minute
)

// matcher turns log records into events. The first word of a line picks the driver,
// so most lines meet no pattern.
type matcher struct {
	onlyGPU func() (device.Address, bool)
	bursts  bursts
	totals  map[totalKey]bool
	// unattributed is a ring timeout that named no GPU. The reset that follows it does.
	unattributed *record
	// lastNVIDIA is the GPU that NVIDIA's driver named last, for a message of several records.
	lastNVIDIA *device.Address
}

// totalKey is a running total that has been reported.
type totalKey struct {
	gpu  device.Address
	text string
}

func newMatcher(onlyGPU func() (device.Address, bool)) *matcher {
	return &matcher{onlyGPU: onlyGPU, bursts: bursts{}, totals: map[totalKey]bool{}}
}

func (m *matcher) match(r record) []source.Event {
	first, rest, _ := strings.Cut(r.text, " ")
	switch {
	case drivers[first] != nil:
		address, text, _ := strings.Cut(rest, ": ")
		if gpu, err := device.ParseAddress(address); err == nil {
			return m.matchDevice(drivers[first], gpu, r.withText(text))
		}
	case nicDrivers[first] != nil:
		return m.matchNIC(nicDrivers[first], r.withText(rest))
	case first == "NVRM:":
		return m.matchNVIDIA(r)
	case strings.HasPrefix(first, "nvidia-nvswitch"):
		return m.matchSwitch(r)
	case strings.HasPrefix(first, "[drm"), drivers[strings.TrimSuffix(first, ":")] != nil:
		return m.matchWithoutPrefix(drivers[strings.TrimSuffix(first, ":")], r)
	}
	return nil
}

// matchWithoutPrefix is for a line that does not begin with a device's address.
func (m *matcher) matchWithoutPrefix(rules *ruleSet, r record) []source.Event {
	if found := oldProbeFailure.FindStringSubmatch(r.text); found != nil && rules != nil {
		if gpu, err := device.ParseAddress(found[1]); err == nil {
			return m.matchDevice(rules, gpu, r.withText("probe "+found[2]))
		}
	}
	if found := driverStarted.FindStringSubmatch(r.text); found != nil {
		if gpu, err := device.ParseAddress(found[2]); err == nil && (r.uptime > bootTime || m.bursts.hasAny(gpu)) {
			return m.report(resetDone.event(gpu, found[1]), r)
		}
	}
	if amdWithoutGPU.MatchString(r.text) {
		return m.matchNameless(r)
	}
	return nil
}

// matchNameless is for the messages in which amdgpu names no GPU, as older kernels have many.
func (m *matcher) matchNameless(r record) []source.Event {
	r = r.withoutPrefixes()
	found, ok := amdRules.find(r.text)
	if !ok {
		return nil
	}
	if gpu, only := m.onlyGPU(); only {
		return m.apply(found.meaning, gpu, r)
	}
	switch {
	case found.kind == source.RingTimeout:
		m.unattributed = &r
	case found.impact != "" && found.impact != source.ImpactNone && found.impact != source.ImpactProgram:
		// No recovery could be matched with it, so it asks for no remedy. If the GPU
		// is left unfit, a later line names it.
		event := disturbed.event(device.Address{}, r.text+" (amdgpu does not say on which GPU)")
		event.Device = device.Key{}
		event.NodeWide = true
		return m.report(event, r)
	}
	return nil
}

func (m *matcher) matchDevice(rules *ruleSet, gpu device.Address, r record) []source.Event {
	r = r.withoutPrefixes()
	if found, ok := rules.find(r.text); ok {
		return m.apply(found.meaning, gpu, r)
	}
	return nil
}

// apply returns a message's event. Before it come the events that the message implies:
// the timeout that led to a reset, or the beginning of a reset that has ended.
func (m *matcher) apply(what meaning, gpu device.Address, r record) (events []source.Event) {
	event := what.event(gpu, r.text)
	switch {
	case what == resetBegun:
		if m.unattributed != nil && r.uptime-m.unattributed.uptime <= timeoutToReset {
			events = append(events, ringTimeout.event(gpu, m.unattributed.text))
		}
		m.unattributed = nil
		delete(m.bursts, burstKey{gpu: gpu, kind: source.ResetFailed})
	case what == resetDone && !m.bursts.has(gpu, source.Reset):
		// A whole hive is reset together, and only one of its GPUs logs the beginning.
		events = append(events, resetBegun.event(gpu, r.text))
	case what == rasFatal:
		// Every GPU of the hive gets the interrupt, and the first to handle it prints the line.
		_, only := m.onlyGPU()
		event.HiveWide = !only
	case what.runningTotal:
		if isNew := m.addTotal(totalKey{gpu, r.text}); !isNew {
			return nil
		}
	}
	return append(events, m.report(event, r)...)
}

func (m *matcher) addTotal(key totalKey) (isNew bool) {
	if m.totals[key] {
		return false
	}
	if len(m.totals) >= maxTracked {
		clear(m.totals)
	}
	m.totals[key] = true
	return true
}

// report returns the event, unless an earlier line has told of it.
func (m *matcher) report(event source.Event, r record) []source.Event {
	if event.Recovered {
		m.bursts.forget(event.Device.PCI)
		return []source.Event{event}
	}
	if isNew := m.bursts.add(event, r.uptime); !isNew {
		return nil
	}
	return []source.Event{event}
}

func (what meaning) event(gpu device.Address, message string) source.Event {
	return source.Event{
		Device: device.GPU(gpu), Kind: what.kind, Message: message,
		Impact: what.impact, Remedy: what.remedy, Recovered: what == resetDone,
	}
}
