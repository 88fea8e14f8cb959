package policy

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestAClientIsNotifiedOnceForEachEpisode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const power Condition = 2
		src, store := sourcetest.New("fake", 1, field.Power), state.Open("", nil)
		engine := telemetry.New(telemetry.Options{}, src)
		groups := group.New(engine, store, zap.NewNop())
		policies := New(engine, groups, store, zap.NewNop())
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { engine.Run(ctx) })
		time.Sleep(time.Second)
		id, err := groups.CreateGPUGroup(nil, "g", engine.Devices())
		if err == nil {
			err = policies.SetThreshold(ctx, id, power, 700)
		}
		if err != nil {
			t.Error(err)
		}
		var notified []int64
		running.Go(func() {
			_ = policies.Listen(ctx, id, nil, func() error { return nil }, func(n Notice) error { notified = append(notified, n.Value); return nil })
		})
		time.Sleep(interval / 2) // out of step with the samples
		for _, step := range []struct {
			value source.Value
			lasts time.Duration
		}{
			{source.Int(700), time.Minute}, {source.Absent(source.Invalid, "a sentinel"), time.Minute},
			{source.Int(701), time.Hour}, {source.Int(600), time.Second}, {source.Int(702), time.Minute},
			{source.Int(600), time.Minute}, {source.Int(703), time.Minute},
		} {
			src.Set(sourcetest.Pair(0, field.Power), step.value)
			time.Sleep(step.lasts)
		}
		cancel()
		running.Wait()
		if want := []int64{701, 703}; !slices.Equal(notified, want) {
			t.Errorf("notified of %v, want %v", notified, want)
		}
	})
}

// Every later release must read this record, which is of format version 1.
func TestStoredSettingsAreReadWhole(t *testing.T) {
	const stored = `{"thresholds":{"1":95000},"health_components":51}`
	var s Settings
	if err := json.Unmarshal([]byte(stored), &s); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(s); string(again) != stored {
		t.Errorf("got %s, want %s", again, stored)
	}
}
