package telemetry

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// link ties a watch to one of its series.
type link struct {
	watch    *Watch
	series   *series
	interval time.Duration
	next     time.Duration // when the watch wants its next sample
	window   *window
}

// wantsEachSample is false for a link that only keeps its pair sampled.
func (l *link) wantsEachSample() bool { return l.watch.receivesSamples() || l.watch.spec.Window != 0 }

// relink makes a watch cover the devices that it names, or all that are listed.
func (e *Engine) relink(w *Watch) {
	if len(w.spec.Devices) > 0 && w.links != nil {
		return
	}
	keys := e.devicesOf(w)
	e.quotas.recharge(w, w.costOn(keys))
	old := map[device.Key][]*link{}
	for row := range slices.Chunk(w.links, len(w.fields)) {
		old[row[0].series.pair.Device] = row
	}
	now := e.clock.now()
	w.pairs = len(keys) * len(w.fields)
	links := make([]*link, 0, w.pairs)
	for _, key := range keys {
		if row, ok := old[key]; ok {
			links = append(links, row...)
			delete(old, key)
			continue
		}
		for _, f := range w.fields {
			links = append(links, e.attach(w, key, f, now))
		}
	}
	w.links = links
	for _, row := range old {
		for _, l := range row {
			e.markAbsent(l.series, now, source.Absent(source.Lost, ""))
			e.detach(l)
		}
	}
}

func (e *Engine) attach(w *Watch, key device.Key, f *field.Field, now time.Duration) *link {
	pair := source.Pair{Device: key, Field: f.ID}
	s := e.series[pair]
	if s == nil {
		s = &series{pair: pair, field: f, slot: e.slotByKey[key], at: now - 2*time.Millisecond}
		s.history.text = f.Type == field.Text
		e.series[pair] = s
	}
	l := &link{watch: w, series: s, interval: w.intervalOf(f)}
	s.links = append(s.links, l)
	if l.wantsEachSample() {
		s.receivers = append(s.receivers, l)
	}
	before := s.interval
	couldBackOff := s.mayBackOff
	s.merge()

	if len(s.links) == 1 {
		e.route(s, now)
		return l
	}
	if (s.interval < before || couldBackOff && !s.mayBackOff) && s.queue != nil && s.due != never {
		s.due = min(s.due, max(now, nextTick(s.at, s.interval)))
		if s.expires != never {
			s.expires = min(s.expires, now+freshness(s.interval))
			s.queue.expires = min(s.queue.expires, s.expires)
		}
		tick.Wake(s.queue.wake)
	}
	// A message belongs to the watches that were there when it came.
	if old := f.Kind == field.Event && s.latest.Present(); !old && !s.isStale(now) {
		e.deliver(l, true)
	}
	return l
}

func (e *Engine) detach(l *link) {
	s := l.series
	s.links = slices.DeleteFunc(s.links, func(other *link) bool { return other == l })
	s.receivers = slices.DeleteFunc(s.receivers, func(other *link) bool { return other == l })
	if len(s.links) > 0 {
		s.merge()
		return
	}
	// What was read before must not pass for the first sample of a later watch.
	s.leaveQueue()
	s.latest = pending
}

// deliver passes the latest value of a series to one of its watches. A watch
// gets samples at its own interval, however fast another has them taken, and
// at once when a value turns absent or returns. It gets every message.
func (e *Engine) deliver(l *link, presenceChanged bool) {
	s, w := l.series, l.watch
	if isPending(s.latest) {
		return
	}
	if presenceChanged {
		w.wakeWaiters()
	}
	l.summarize(s.at, s.latest)
	message := s.field.Kind == field.Event && s.latest.Present()
	if !w.receivesSamples() || !presenceChanged && !message && s.at < l.next {
		return
	}
	l.next = nextTick(s.at, l.interval)
	if w.backlog != nil {
		dropped := w.backlog.push(s.entry(), w.pairs)
		if dropped {
			e.dropped++
		}
	}
	if w.spec.Observe != nil {
		w.spec.Observe(e.reading(s.entry()))
	}
}

func isPending(v source.Value) bool {
	return !v.Present() && v.Reason() == source.Pending && v != noEvent
}
