package nvml

import (
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	xidEvent = 0x8
	// maxEventsPerRead keeps a storm of events from starving the samples.
	maxEventsPerRead = 256
)

// xidMeanings has the codes that operators meet most. The driver names them in nverror.h, but for 109.
var xidMeanings = map[uint64]string{
	13:  "a kernel raised an exception, as a rule the program's fault",
	31:  "memory page fault, as a rule the program's fault",
	32:  "corrupt command stream",
	43:  "a program was stopped after its own fault",
	45:  "a program's work was cancelled, after a kill or an earlier error",
	48:  "uncorrectable ECC error",
	61:  "internal microcontroller warning",
	62:  "an internal microcontroller halted",
	63:  "a memory row or page was marked for remapping or retirement",
	64:  "remapping or retiring memory failed",
	74:  "NVLink error",
	79:  "the GPU has fallen off the bus",
	92:  "high rate of corrected ECC errors",
	94:  "uncorrectable memory error, contained to one program",
	95:  "uncorrectable memory error, not contained",
	109: "a context switch timed out",
	119: "the GSP firmware did not answer",
	120: "GSP firmware error",
	140: "ECC error that was not recovered",
	154: "the recovery that the GPU needs has changed",
}

func xidMessage(code uint64) string {
	if meaning, ok := xidMeanings[code]; ok {
		return fmt.Sprintf("Xid %d: %s", code, meaning)
	}
	return fmt.Sprintf("Xid %d", code)
}

// eventReader holds the set in which the driver queues Xids between reads.
type eventReader struct {
	api  *eventAPI // nil if the library lacks it
	set  eventSet
	send func(source.Event)
}

// SendEventsTo sets where Xids go.
func (s *Source) SendEventsTo(send func(source.Event)) { s.events.send = send }

// register asks for a GPU's Xids. A GPU that cannot send them is still read.
func (r *eventReader) register(gpu handle) {
	if r.api != nil && (r.set != 0 || r.api.Create(&r.set) == success) {
		r.api.Register(gpu, xidEvent, r.set)
	}
}

func (s *Source) drainEvents() {
	r := &s.events
	if r.set == 0 || r.send == nil {
		return
	}
	var data eventData
	for range maxEventsPerRead {
		if r.api.Wait(r.set, &data, 0) != success {
			return
		}
		for _, u := range s.devices {
			if u.handle == data.Device && data.Kind == xidEvent {
				r.send(source.Event{Device: u.Key, Time: time.Now(), Kind: source.Xid, Code: data.Data, Message: xidMessage(data.Data), Source: Name})
			}
		}
	}
}
