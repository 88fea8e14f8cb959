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

// listen registers a client for a power policy of 700 on every GPU. It returns between two samples.
func listen(t *testing.T, gpus int, notify func(Notice)) (src *sourcetest.Fake, stop func()) {
	const power Condition = 2
	src = sourcetest.New("fake", gpus, field.Power)
	for i := range gpus {
		src.Set(sourcetest.Pair(i, field.Power), source.Int(0))
	}
	store := state.Open("", nil)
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
	running.Go(func() {
		_ = policies.Listen(ctx, id, nil, func() error { return nil }, func(n Notice) error {
			notify(n)
			return nil
		})
	})
	time.Sleep(interval / 2)
	return src, func() {
		cancel()
		running.Wait()
	}
}

func TestNoNoticeComesSoSoonThatRdciDropsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var printed []int64
		var last time.Time
		src, stop := listen(t, 3, func(n Notice) {
			if time.Since(last) >= 5*time.Second {
				printed = append(printed, n.Value)
				last = time.Now()
			}
		})
		for gpu := range 3 {
			src.Set(sourcetest.Pair(gpu, field.Power), source.Int(int64(701+gpu)))
			time.Sleep(2 * time.Second)
			src.Set(sourcetest.Pair(gpu, field.Power), source.Int(600))
		}
		time.Sleep(time.Minute)
		stop()
		if want := []int64{701, 702, 703}; !slices.Equal(printed, want) {
			t.Errorf("rdci prints %v, want %v", printed, want)
		}
	})
}

func TestAClientIsNotifiedOnceForEachEpisode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notified []int64
		src, stop := listen(t, 1, func(n Notice) { notified = append(notified, n.Value) })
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
		stop()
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
