package nvml

import (
	"time"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/xid"
)

const (
	xidEvent = 0x8
	// maxEventsPerRead keeps a storm of events from starving the samples.
	maxEventsPerRead = 256
)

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
		for _, dev := range s.devices {
			if dev.handle == data.Device && data.Kind == xidEvent {
				event := xid.Event(data.Data, "")
				event.Device = dev.Key
				event.Time = time.Now()
				event.Source = Name
				r.send(event)
			}
		}
	}
}
