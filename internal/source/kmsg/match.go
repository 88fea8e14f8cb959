package kmsg

import (
	"regexp"
	"strconv"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Every pattern starts at the head of the line, since the rest can quote a
// process's name.
var (
	// amdgpuLine drops the driver's name, repeated by some kernels, and a RAS event's id.
	amdgpuLine = regexp.MustCompile(`^amdgpu ([0-9a-f]+:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]): (?:amdgpu: )?(?:\{\d+\} ?)?(.*)`)
	// Older kernels do not say on which GPU a ring timed out.
	timeoutWithoutGPU = regexp.MustCompile(`^\[drm:amdgpu_job_timedout[^\]]*\]+ \*ERROR\* (ring \S+ timeout.*)`)
	xidLine           = regexp.MustCompile(`^NVRM: Xid \(PCI:([0-9a-fA-F:]+)(?:\.0)?(?: [^)]*)?\): (\d{1,9}), (.*)`)
	resetDone         = regexp.MustCompile(`^GPU reset\(\d+\) succeeded`)
)

// rule recognises a message of amdgpu.
type rule struct {
	kind source.EventKind
	// burst is the gap below which a line belongs to the same event as the previous one.
	burst   time.Duration
	pattern *regexp.Regexp
}

var rules = []rule{
	{source.Reset, 0, regexp.MustCompile(`^GPU reset begin!`)},
	{source.ResetFailed, time.Minute, regexp.MustCompile(`^(GPU reset\(\d+\) failed|GPU reset end with ret = -|GPU Recovery Failed)`)},
	{source.RingTimeout, 0, regexp.MustCompile(`^ring \S+ timeout, `)},
	{source.PageFault, time.Second, regexp.MustCompile(`^(\[\w+\] (\S+ )?page fault \(|GPU fault detected: )`)},
	{source.RASFatal, 0, regexp.MustCompile(`^[Uu]ncorrectable hardware error ?\(ERREVENT_ATHUB_INTERRUPT\)`)},
	{source.RASPoison, 0, regexp.MustCompile(`^(Poison is created|poison is consumed by client|RAS poison consumption, )`)},
	{source.ThermalThrottle, 0, regexp.MustCompile(`^WARN: GPU thermal throttling temperature reached`)},
}

const (
	// xidBurst covers the lines that one exception prints.
	xidBurst = 100 * time.Millisecond
	// timeoutToReset is how soon a reset must follow a nameless timeout to name its GPU.
	timeoutToReset = 10 * time.Second
	// maxTracked bounds the matcher's memory.
	maxTracked = 4096
)

type eventKey struct {
	gpu  device.Address
	kind source.EventKind
	code uint64
}

// matcher turns log records into events. Several lines about one event give one event.
type matcher struct {
	onlyGPU      func() (device.Address, bool)
	lastLine     map[eventKey]time.Duration
	unattributed *record
}

func newMatcher(onlyGPU func() (device.Address, bool)) *matcher {
	return &matcher{onlyGPU: onlyGPU, lastLine: map[eventKey]time.Duration{}}
}

func (m *matcher) match(r record) []source.Event {
	if found := amdgpuLine.FindStringSubmatch(r.text); found != nil {
		if gpu, err := device.ParseAddress(found[1]); err == nil {
			r.text = found[2]
			return m.matchAMD(gpu, r)
		}
	} else if found := xidLine.FindStringSubmatch(r.text); found != nil {
		if gpu, err := device.ParseAddress(found[1] + ".0"); err == nil {
			code, _ := strconv.ParseUint(found[2], 10, 64) // nine digits at most
			r.text = "Xid " + found[2] + ": " + found[3]
			return m.deduplicate(eventKey{gpu, source.Xid, code}, xidBurst, r)
		}
	} else if found := timeoutWithoutGPU.FindStringSubmatch(r.text); found != nil {
		r.text = found[1]
		if gpu, ok := m.onlyGPU(); ok {
			return m.matchAMD(gpu, r)
		}
		m.unattributed = &r
	}
	return nil
}

func (m *matcher) matchAMD(gpu device.Address, r record) (events []source.Event) {
	reset := eventKey{gpu: gpu, kind: source.Reset}
	if resetDone.MatchString(r.text) {
		// A whole hive is reset together, and only one of its GPUs logs the beginning.
		if _, begun := m.lastLine[reset]; !begun {
			events = append(events, reset.event(r))
		}
		delete(m.lastLine, reset)
		return events
	}
	for _, rule := range rules {
		if !rule.pattern.MatchString(r.text) {
			continue
		}
		if rule.kind == source.Reset {
			if m.unattributed != nil && r.uptime-m.unattributed.uptime <= timeoutToReset {
				events = append(events, eventKey{gpu: gpu, kind: source.RingTimeout}.event(*m.unattributed))
			}
			m.unattributed = nil
			delete(m.lastLine, eventKey{gpu: gpu, kind: source.ResetFailed})
		}
		return append(events, m.deduplicate(eventKey{gpu: gpu, kind: rule.kind}, rule.burst, r)...)
	}
	return nil
}

func (m *matcher) deduplicate(c eventKey, burst time.Duration, r record) []source.Event {
	last, seen := m.lastLine[c]
	if len(m.lastLine) >= maxTracked {
		clear(m.lastLine)
	}
	m.lastLine[c] = r.uptime
	if seen && (r.uptime-last).Abs() < burst {
		return nil
	}
	return []source.Event{c.event(r)}
}

func (c eventKey) event(r record) source.Event {
	return source.Event{Device: device.GPU(c.gpu), Kind: c.kind, Code: c.code, Message: r.text}
}
