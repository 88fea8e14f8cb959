package group

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// MaxSamples bounds the kept samples. Each pair has an equal share.
	MaxSamples = 1 << 20
	// leastAfterlife is how long the last sample outlives a watch that keeps none.
	leastAfterlife = time.Minute
	// rdci dmon asks to keep ten samples, which one burst of messages would overrun.
	leastMessages   = 1024
	leastMessageAge = time.Minute
)

// Sample is a good reading.
type Sample struct {
	// Time is in Unix milliseconds, and differs between the samples of a pair.
	Time  int64
	Value source.Value
}

// samples is what stock watches have kept. The engine's history will not do: it
// runs at the pace of a pair's fastest watcher, often the exporter, so that ten
// samples a minute apart would span ten seconds, and would go when the watch ends.
type samples struct {
	mu     sync.Mutex // the engine calls observe, so never call the engine under it
	series map[source.Pair]*series
}

type series struct {
	kept  []Sample // oldest first
	feeds []*feed
	// messages is set for an event field.
	messages bool
	// The widest limits of the feeds, or of the last one.
	keepAge   time.Duration
	keepCount int
	// answered is set once the present feeds have had a reading, and failing while
	// the latest is absent.
	answered, failing bool
	// A watch samples at once, and then on the engine's beat. A beat before
	// settled replaces the first sample, so that the count is that of stock RDC.
	// No message replaces another.
	settled time.Time
}

// feed is one watch's interest in some pairs.
type feed struct {
	samples *samples
	series  []*series
	Schedule
}

func (s *samples) open(pairs []source.Pair, schedule Schedule) *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.series == nil {
		s.series = map[source.Pair]*series{}
	}
	f := &feed{samples: s, Schedule: schedule}
	for _, pair := range pairs {
		one := s.series[pair]
		if one == nil {
			one = &series{messages: isEvent(pair.Field)}
			s.series[pair] = one
		}
		if one.settled = (time.Time{}); len(one.feeds) == 0 && !one.messages {
			one.settled = time.Now().Add(schedule.Interval / 2)
		}
		one.feeds, f.series = append(one.feeds, f), append(f.series, one)
		one.mergeLimits()
	}
	return f
}

func (f *feed) close() {
	f.samples.mu.Lock()
	defer f.samples.mu.Unlock()
	for _, one := range f.series {
		if one.feeds = slices.DeleteFunc(one.feeds, func(o *feed) bool { return o == f }); len(one.feeds) > 0 {
			one.mergeLimits()
		} else {
			one.answered = false
		}
	}
}

func isEvent(id field.ID) bool {
	f, ok := field.ByID(id)
	return ok && f.Kind == field.Event
}

func (s *series) mergeLimits() {
	if s.keepAge, s.keepCount = 0, 0; s.messages {
		s.keepAge, s.keepCount = leastMessageAge, leastMessages
	}
	for _, f := range s.feeds {
		s.keepAge, s.keepCount = max(s.keepAge, f.KeepAge), max(s.keepCount, f.KeepCount)
	}
}

func (s *samples) observe(r telemetry.Reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Device == nil {
		return
	}
	one := s.series[source.Pair{Device: r.Device.Key, Field: r.Field.ID}]
	if one == nil {
		return
	}
	if one.answered && !one.failing && r.Value.Present() && r.Time.Before(one.settled) {
		one.kept = one.kept[:len(one.kept)-1]
	}
	one.answered, one.failing = true, !r.Value.Present()
	sample := Sample{r.Time.UnixMilli(), r.Value}
	if one.failing || len(one.kept) > 0 && one.kept[len(one.kept)-1] == sample { // through another watch
		return
	}
	// If the clock was set back, samples from its future would hide all that follow.
	one.kept = append(one.kept[:one.search(sample.Time)], sample)
	s.trim(one, r.Time)
}

// search returns the place of the oldest sample from a time on.
func (s *series) search(since int64) int {
	i, _ := slices.BinarySearchFunc(s.kept, since, func(k Sample, t int64) int { return cmp.Compare(k.Time, t) })
	return i
}

// trim drops what is past the limits, except the newest sample.
func (s *samples) trim(one *series, now time.Time) {
	count := min(one.keepCount, MaxSamples/len(s.series))
	first := min(max(len(one.kept)-count, one.search(now.Add(-one.keepAge).UnixMilli())), len(one.kept)-1)
	if first <= 0 {
		return
	}
	if one.kept = one.kept[first:]; first > len(one.kept) {
		one.kept = slices.Clone(one.kept) // lets go of the longer array
	}
}

func (s *samples) expire(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pair, one := range s.series {
		s.trim(one, now)
		if len(one.feeds) == 0 && one.search(now.Add(-max(one.keepAge, leastAfterlife)).UnixMilli()) == len(one.kept) {
			delete(s.series, pair)
		}
	}
}

func (s *samples) answered(pair source.Pair) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.series[pair] != nil && s.series[pair].answered
}

func (s *samples) latest(pair source.Pair) (Sample, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	one := s.series[pair]
	// What an earlier watch left must not pass for the first sample of a new one.
	if one == nil || len(one.kept) == 0 || one.failing || len(one.feeds) > 0 && !one.answered {
		return Sample{}, ErrNoSample
	}
	return one.kept[len(one.kept)-1], nil
}

func (s *samples) since(pair source.Pair, since int64) (_ Sample, next int64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	one := s.series[pair]
	if one == nil {
		return Sample{}, 0, ErrNoSample
	}
	switch rest := one.kept[one.search(since):]; len(rest) {
	case 0:
		return Sample{}, 0, ErrNoSample
	case 1:
		return rest[0], rest[0].Time + 1, nil
	default:
		return rest[0], rest[1].Time, nil
	}
}
