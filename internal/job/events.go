package job

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	maxEvents       = 32
	maxEventMessage = 300
)

// Event stands for the events of one kind and code on one of a job's GPUs.
type Event struct {
	PCI   device.Address   `json:"pci"`
	Kind  source.EventKind `json:"kind"`
	Code  uint64           `json:"code,omitempty"`
	Count uint64           `json:"count"`
	// Time and Message are those of the first.
	Time    time.Time     `json:"time"`
	Message string        `json:"message,omitempty"`
	Impact  source.Impact `json:"impact,omitempty"`
	Remedy  source.Remedy `json:"remedy,omitempty"`
	// Own is set if one of them was a fault of the job's own process.
	Own bool `json:"own,omitempty"`
}

func (t *Tracker) newEvents() []telemetry.Event {
	events := t.engine.Events(t.lastEvent)
	if len(events) > 0 {
		t.lastEvent = events[len(events)-1].Sequence
	}
	return events
}

func (e *entry) recordEvents(events []telemetry.Event, tested []device.Address) {
	for i := range e.holds {
		if h := &e.holds[i]; len(h.processes) > 0 {
			h.pids = h.pids[:0]
			for _, p := range h.processes {
				h.pids = append(h.pids, p.PID)
			}
		}
	}
	for i := range events {
		event := &events[i].Event
		if event.Past && !event.Time.After(e.eventsFrom) || slices.Contains(tested, event.Device.PCI) {
			continue
		}
		for at := range e.holds {
			h := &e.holds[at]
			// A device in its grace period counts only while the whole report is frozen. The
			// event then shows only if the workload returns.
			if overlap(h.key, event.Device) && !e.job.Devices[at].Released && (h.frozen == nil || e.frozenReport != nil) {
				e.recordEvent(event, event.Impact == source.ImpactProgram && h.caused(event))
				break
			}
		}
	}
}

// Drivers name the process as "pid=123" or "pid 123".
var pidInMessage = regexp.MustCompile(`\bpid[= ](\d+)`)

// caused reports whether a program's fault names one of the job's processes, or
// came while nobody else used the GPU.
func (h *hold) caused(event *source.Event) bool {
	if match := pidInMessage.FindStringSubmatch(event.Message); match != nil {
		if pid, err := strconv.Atoi(match[1]); err == nil && slices.Contains(h.pids, pid) {
			return true
		}
	}
	return h.share > 0 && h.method == Exclusive && !h.key.IsPartition()
}

func (e *entry) recordEvent(event *source.Event, own bool) {
	j := &e.job
	at := slices.IndexFunc(j.Events, func(o Event) bool {
		return o.PCI == event.Device.PCI && o.Kind == event.Kind && o.Code == event.Code && o.Impact == event.Impact
	})
	if at < 0 && len(j.Events) >= maxEvents {
		e.omitted.events = true
		return
	}
	if at < 0 {
		at = len(j.Events)
		message := strings.ToValidUTF8(event.Message[:min(len(event.Message), maxEventMessage)], "")
		j.Events = append(j.Events, Event{
			PCI: event.Device.PCI, Kind: event.Kind, Code: event.Code, Time: event.Time, Message: message, Impact: event.Impact, Remedy: event.Remedy,
		})
	}
	j.Events[at].Count += max(1, event.Count)
	j.Events[at].Own = j.Events[at].Own || own
}
