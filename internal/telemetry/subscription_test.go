package telemetry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func subscribe(t *testing.T, e *telemetry.Engine, s telemetry.Spec) func() ([]telemetry.Reading, uint64) {
	t.Helper()
	sub, err := e.Subscribe(s)
	if err != nil {
		t.Fatal(err)
	}
	return func() ([]telemetry.Reading, uint64) {
		readings, dropped, err := sub.Next(t.Context(), nil, 1000)
		if err != nil {
			t.Fatal(err)
		}
		return readings, dropped
	}
}

func TestASlowSubscriberLosesOnlyItsOwnOldestSamples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(t, telemetry.Options{}, sourcetest.New("fake", 1, field.Power))
		asleep, awake := subscribe(t, e, spec(10*time.Millisecond, field.Power)), subscribe(t, e, spec(10*time.Millisecond, field.Power))
		for n := range int64(1000) {
			got, dropped := awake()
			wantValue(t, got[0], n+1)
			if dropped != 0 {
				t.Fatalf("the requestSource subscriber lost %d", dropped)
			}
		}
		got, dropped := asleep()
		if dropped == 0 || int(dropped)+len(got) != 1000 || e.Stats().Dropped != dropped {
			t.Fatalf("%d received and %d dropped", len(got), dropped)
		}
		wantValue(t, got[0], int64(dropped)+1)
	})
}

func TestASubscriberGetsItsOwnIntervalAndEveryAbsence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		e := start(t, telemetry.Options{}, src)
		watch(t, e, spec(10*time.Millisecond, field.Power))
		next := subscribe(t, e, spec(time.Second, field.Power))
		pass(5 * time.Second)
		if got, _ := next(); len(got) != 6 {
			t.Errorf("%d samples in 5 s, want 6", len(got))
		}
		src.BeforeRead(slow(time.Hour))
		got, _ := next()
		wantAbsent(t, got[0], source.Stale)
	})
}

func TestASpikeStaysInTheWindowHoweverOftenItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		src.Set(power0, source.Int(100))
		e := start(t, telemetry.Options{}, src)
		w := watch(t, e, telemetry.Spec{Fields: []field.ID{field.Power}, Window: time.Minute})
		pass(2*time.Minute - time.Millisecond)

		// Another client samples the one hot second a hundred times.
		fast := watch(t, e, spec(10*time.Millisecond, field.Power))
		src.Set(power0, source.Int(710))
		pass(995 * time.Millisecond)
		src.Set(power0, source.Int(100))
		fast.Close()
		for range 60 {
			pass(time.Second)
			if s := w.Latest(nil)[0].Window; s.Max != 710 || s.Min != 100 || s.Mean != 110 {
				t.Fatalf("got %+v", s)
			}
		}
		pass(time.Second)
		if w.Latest(nil)[0].Window.Max != 100 {
			t.Error("the spike outlived the window")
		}
	})
}

// late adds to each read a spike from before the last, and one from long before the window.
type late struct{ *sourcetest.Fake }

func (l late) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	return l.Fake.Read(ctx, pairs, append(dst,
		source.Sample{Pair: power0, Value: source.Int(900), Time: time.Now().Add(-1500 * time.Millisecond), Late: true},
		source.Sample{Pair: power0, Value: source.Int(999), Time: time.Now().Add(-10 * time.Second), Late: true},
	))
}

func TestASampleFromBetweenReadsCountsOnlyInTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		src.Set(power0, source.Int(100))
		e := start(t, telemetry.Options{}, late{src})
		w := watch(t, e, telemetry.Spec{Fields: []field.ID{field.Power}, Interval: time.Second, Window: 6 * time.Second, KeepCount: 100})
		pass(20 * time.Second)
		r, kept := w.Latest(nil)[0], history(t, e, power0)
		wantValue(t, r, 100)
		if r.Window.Max != 900 || r.Window.Min != 100 || len(kept) != 21 {
			t.Errorf("the window is %+v, and %d samples are kept", r.Window, len(kept))
		}
		for _, r := range kept {
			wantValue(t, r, 100)
		}
	})
}

func (l late) Capabilities() source.Capabilities { return source.Capabilities{Source: l} }
