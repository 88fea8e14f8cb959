package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// MaxListeners bounds the registered clients.
const MaxListeners = 64

const (
	interval = 500 * time.Millisecond
	// An episode is a time in which a value exceeds its threshold. It ends once the
	// value has stayed at or under the threshold for clearAfter.
	clearAfter = 2 * time.Second
	// noticeGap is the least time between notices on one connection: rdci drops one
	// that comes within 5 s of the last.
	noticeGap = 6 * time.Second
)

// Notice says that a GPU has passed a threshold.
type Notice struct {
	GPU              device.Key
	Condition        Condition
	Threshold, Value int64
}

// listener is a registered client. Each has its own watch and its own episodes,
// so one that registers late or reads slowly loses nothing and delays no other.
type listener struct {
	group  group.ID
	client group.Client
	end    context.CancelFunc

	watch *telemetry.Watch
	gpus  []device.Key
	// episodes has when each value was last over its threshold.
	episodes map[Notice]time.Time
	// waiting has the notices not yet sent, oldest first: at most one for each GPU and condition.
	waiting []Notice
	// notified is when the last notice was sent. The registry's mu guards it.
	notified time.Time
}

// Listen calls admitted, and then notify for each episode, until ctx
// ends, notify fails or Unregister is called. A policy is sampled only meanwhile.
func (r *Registry) Listen(ctx context.Context, id group.ID, client group.Client, admitted func() error, notify func(Notice) error) error {
	if err := r.groups.Keep(id); err != nil {
		return err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	l := &listener{group: id, client: client, end: end, episodes: map[Notice]time.Time{}}
	if err := r.admit(l); err != nil {
		return err
	}
	defer r.leave(l)
	if err := admitted(); err != nil {
		return err
	}
	tick := time.Tick(interval)
	for {
		if err := r.check(ctx, l, notify); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *Registry) admit(l *listener) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.listeners) >= MaxListeners {
		return fmt.Errorf("%w: %d clients are registered for policies", telemetry.ErrLimit, MaxListeners)
	}
	r.listeners[l] = struct{}{}
	return nil
}

func (r *Registry) leave(l *listener) {
	l.unwatch()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.listeners, l)
}

func (l *listener) unwatch() {
	if l.watch != nil {
		l.watch.Close()
	}
	l.watch = nil
	l.gpus = nil
}

// Unregister ends a client's own streams for a group or, if it has none, everyone's.
// It reports whether there was any.
func (r *Registry) Unregister(id group.ID, client group.Client) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.DeleteFunc(slices.Collect(maps.Keys(r.listeners)), func(l *listener) bool { return l.group != id })
	if own := slices.DeleteFunc(slices.Clone(all), func(l *listener) bool { return l.client != client }); len(own) > 0 {
		all = own
	}
	for _, l := range all {
		l.end()
	}
	return len(all) > 0
}

// gpusOf returns the whole GPUs that a group's members belong to, each once.
func (r *Registry) gpusOf(id group.ID) (gpus []device.Key, _ error) {
	_, members, err := r.groups.GPUGroup(id)
	for _, slot := range r.engine.Devices() {
		if !slot.IsPartition() && slices.ContainsFunc(members, func(m group.Member) bool { return m.Device.PCI == slot.PCI }) {
			gpus = append(gpus, slot.Key)
		}
	}
	return gpus, err
}

func canBeRead(r telemetry.Reading) bool {
	return r.Value.Present() || r.Value.Reason() != source.Unsupported
}

// check sends nothing if the group is destroyed. Ending the stream would make older clients spin.
func (r *Registry) check(ctx context.Context, l *listener, notify func(Notice) error) error {
	s, _ := r.Get(l.group)
	gpus, _ := r.gpusOf(l.group)
	if len(s.Thresholds) == 0 || !slices.Equal(gpus, l.gpus) {
		l.unwatch()
	}
	if len(s.Thresholds) == 0 || len(gpus) == 0 {
		clear(l.episodes)
		l.waiting = nil
		return nil
	}
	if l.watch == nil {
		watch, err := r.engine.Watch(telemetry.Spec{Devices: gpus, Fields: conditionFields, Interval: interval, Relaxed: true})
		if err != nil {
			return nil // it is tried again at the next check
		}
		l.watch = watch
		l.gpus = gpus
		first, cancel := context.WithTimeout(ctx, interval)
		defer cancel()
		_ = watch.Wait(first)
	}
	l.judge(s.Thresholds)
	if len(l.waiting) == 0 {
		return nil
	}
	maySend := r.takeTurn(l)
	if !maySend {
		return nil
	}
	next := l.waiting[0]
	l.waiting = l.waiting[1:]
	return notify(next)
}

// takeTurn reports whether l may send a notice now, and notes that it does.
func (r *Registry) takeTurn(l *listener) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for other := range r.listeners {
		if other.client == l.client && time.Since(other.notified) < noticeGap {
			return false
		}
	}
	l.notified = time.Now()
	return true
}

// judge queues a notice of each episode that has begun, and forgets those that have ended.
func (l *listener) judge(thresholds map[Condition]int64) {
	l.waiting = slices.DeleteFunc(l.waiting, func(n Notice) bool {
		threshold, set := thresholds[n.Condition]
		return !set || threshold != n.Threshold
	})
	now := time.Now()
	ongoing := map[Notice]time.Time{}
	for _, reading := range l.watch.Latest(nil) {
		c := Condition(slices.Index(conditionFields, reading.Field.ID))
		threshold, set := thresholds[c]
		episode := Notice{GPU: reading.Device.Key, Condition: c, Threshold: threshold}
		last, known := l.episodes[episode]
		switch over := reading.Value.Present() && reading.Value.Int() > threshold; {
		case !set:
		case over || known && !reading.Value.Present():
			ongoing[episode] = now
			episode.Value = reading.Value.Int()
			queued := slices.ContainsFunc(l.waiting, func(n Notice) bool { return n.GPU == episode.GPU && n.Condition == c })
			if !known && !queued {
				l.waiting = append(l.waiting, episode)
			}
		case known && now.Sub(last) < clearAfter:
			ongoing[episode] = last
		}
	}
	l.episodes = ongoing
}
