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

var power0 = sourcetest.Pair(0, field.Power)

// start runs an engine until the test ends.
func start(t testing.TB, opts telemetry.Options, sources ...source.Component) *telemetry.Engine {
	t.Helper()
	e := telemetry.New(opts, sources...)
	done := make(chan struct{})
	go func() {
		defer close(done)
		e.Run(t.Context())
	}()
	t.Cleanup(func() { <-done })
	if err := e.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	return e
}

func spec(interval time.Duration, fields ...field.ID) telemetry.Spec {
	return telemetry.Spec{Fields: fields, Interval: interval}
}

func watch(t *testing.T, e *telemetry.Engine, s telemetry.Spec) *telemetry.Watch {
	t.Helper()
	w, err := e.Watch(s)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return w
}

// pass moves the fake clock, and lets all that fell due finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func history(t *testing.T, e *telemetry.Engine, pair source.Pair) []telemetry.Reading {
	t.Helper()
	readings, more, err := e.History(pair, time.Time{}, 1<<30)
	if err != nil || more {
		t.Fatal(more, err)
	}
	return readings
}

func wantAbsent(t *testing.T, r telemetry.Reading, reason source.Reason) {
	t.Helper()
	if r.Value.Present() || r.Value.Reason() != reason {
		t.Errorf("%v of %v is %v, want it absent as %q", r.Field.ID, r.Device.Key, r.Value, reason)
	}
}

func wantValue(t *testing.T, r telemetry.Reading, n int64) {
	t.Helper()
	if r.Value != source.Int(n) {
		t.Errorf("%v of %v is %v, want %d", r.Field.ID, r.Device.Key, r.Value, n)
	}
}

// slow makes each read of GPU 0 take d.
func slow(d time.Duration) func(context.Context, []source.Pair) error {
	return func(ctx context.Context, pairs []source.Pair) error {
		if pairs[0].Device == power0.Device {
			select {
			case <-time.After(d):
			case <-ctx.Done():
			}
		}
		return nil
	}
}
