package telemetry_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestHistoryPagesByTimeAndOutlivesItsWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(t, telemetry.Options{}, sourcetest.New("fake", 1, field.Power))
		w := watch(t, e, telemetry.Spec{Fields: []field.ID{field.Power}, KeepAge: time.Minute})
		pass(9 * time.Second)
		w.Close()
		var since time.Time
		for n := range int64(10) {
			page, more, err := e.History(power0, since, 1)
			if err != nil || len(page) != 1 || more != (n < 9) {
				t.Fatalf("page %d: %v, %v, %v", n, page, more, err)
			}
			wantValue(t, page[0], n+1)
			since = page[0].Time.Add(time.Millisecond)
		}
		pass(62 * time.Second)
		if len(history(t, e, power0)) != 0 || e.Stats().HistoryBytes != 0 {
			t.Errorf("%d bytes are still held", e.Stats().HistoryBytes)
		}
	})
}

func TestAGreedyWatchCannotTakeAnothersHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 12_000
		e := start(t, telemetry.Options{HistoryBytes: limit}, sourcetest.New("fake", 1, field.Power, field.Temperature))
		watch(t, e, telemetry.Spec{Fields: []field.ID{field.Power}, Interval: 10 * time.Millisecond, KeepAge: time.Hour})
		pass(30 * time.Second)
		watch(t, e, telemetry.Spec{Fields: []field.ID{field.Temperature}, Interval: 100 * time.Millisecond, KeepCount: 400})
		pass(time.Minute)
		greedy := history(t, e, power0)
		wantValue(t, greedy[len(greedy)-1], 9001)
		if stats := e.Stats(); stats.HistoryBytes > limit || int(stats.Evicted)+len(greedy) != 9001 {
			t.Errorf("%+v, with %d kept", stats, len(greedy))
		}
		if n := len(history(t, e, sourcetest.Pair(0, field.Temperature))); n != 400 {
			t.Errorf("the modest watch keeps %d samples, want 400", n)
		}
	})
}

func TestASteppedWallClockChangesNoAge(t *testing.T) {
	for _, step := range []time.Duration{-time.Hour, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var offset atomic.Int64
			wall := func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
			e := start(t, telemetry.Options{WallClock: wall}, sourcetest.New("fake", 1, field.Power))
			w := watch(t, e, telemetry.Spec{Fields: []field.ID{field.Power}, KeepAge: time.Minute})
			pass(5 * time.Second)
			offset.Store(int64(step))
			pass(2 * time.Second)
			r := w.Latest(nil)[0]
			wantValue(t, r, 8)
			if !r.Time.Equal(wall()) || len(history(t, e, power0)) != 8 {
				t.Errorf("stamped %v at %v, with %d kept", r.Time, wall(), len(history(t, e, power0)))
			}
		})
	}
}

// The reference keeps every sample in a slice, and filters it after each step.
func TestMergingAndRetentionMatchANaiveModel(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checkAgainstModel(t, rand.New(rand.NewPCG(seed, 1))) })
		})
	}
}

type model struct {
	specs   []telemetry.Spec // of the open watches, or of the last one
	samples []telemetry.Reading
}

func (m *model) trim() {
	all := m.samples
	m.samples = nil
	for i, r := range all {
		if slices.ContainsFunc(m.specs, func(s telemetry.Spec) bool {
			return time.Since(r.Time) <= s.KeepAge && len(all)-i <= s.KeepCount
		}) {
			m.samples = append(m.samples, r)
		}
	}
}

func checkAgainstModel(t *testing.T, random *rand.Rand) {
	const tick = 50 * time.Millisecond
	src := sourcetest.New("fake", 1, field.Power)
	e := start(t, telemetry.Options{}, src)
	var (
		m        model
		open     []*telemetry.Watch
		reads    int
		deadline time.Time // for the next read
	)
	for range 400 {
		switch n, roll := len(open), random.IntN(12); {
		case roll == 0 && n < 4:
			s := spec(tick*time.Duration(1+random.IntN(8)), field.Power)
			s.KeepAge = tick*time.Duration(1+random.IntN(40)) + tick/2
			s.KeepCount = 1 + random.IntN(20)
			m.specs = append(m.specs[:n], s)
			open = append(open, watch(t, e, s))
		case roll == 1 && n > 0:
			i := random.IntN(n)
			open[i].Close()
			open = slices.Delete(open, i, i+1)
			if n > 1 {
				m.specs = slices.Delete(m.specs, i, i+1)
			}
			synctest.Wait()
		default:
			pass(tick)
		}
		if src.Watched(power0) != min(len(open), 1) {
			t.Fatalf("watched %d times with %d watches", src.Watched(power0), len(open))
		}
		if now := src.Reads(power0); now != reads {
			if now != reads+1 || len(open) == 0 {
				t.Fatalf("%d reads in one step, with %d watches", now-reads, len(open))
			}
			reads = now
			m.samples = append(m.samples, telemetry.Reading{Time: time.Now(), Value: source.Int(int64(now))})
			shortest := slices.MinFunc(m.specs, func(a, b telemetry.Spec) int { return int(a.Interval - b.Interval) })
			deadline = time.Now().Add(shortest.Interval * 11 / 10)
		} else if len(open) > 0 && time.Now().After(deadline) {
			t.Fatalf("no read by %v", deadline)
		}
		m.trim()
		if got := history(t, e, power0); !slices.EqualFunc(got, m.samples, func(a, b telemetry.Reading) bool {
			return a.Value == b.Value && a.Time.Sub(b.Time).Abs() < 5*time.Millisecond
		}) {
			t.Fatalf("kept %v, the model %v", got, m.samples)
		}
	}
}
