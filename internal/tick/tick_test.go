package tick

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoopsThatStartApartWakeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 4500*ms)
		defer cancel()
		for _, loop := range []struct {
			delay, interval, work time.Duration
			want                  []time.Duration
		}{
			{0, time.Second, 0, []time.Duration{0, 1000 * ms, 2000 * ms, 3000 * ms, 4000 * ms}},
			{1300 * ms, 2 * time.Second, 0, []time.Duration{1300 * ms, 2000 * ms, 4000 * ms}},
			{10 * ms, time.Second, 1200 * ms, []time.Duration{10 * ms, 2000 * ms, 4000 * ms}},
		} {
			go func() {
				time.Sleep(loop.delay)
				var got []time.Duration
				for now := range Every(ctx, loop.interval) {
					got = append(got, now.Sub(start))
					time.Sleep(loop.work)
				}
				if !slices.Equal(got, loop.want) {
					t.Errorf("got %v, want %v", got, loop.want)
				}
			}()
		}
		time.Sleep(time.Minute)
	})
}

func TestTheOriginIsAWholeMinuteOnTheMonotonicClock(t *testing.T) {
	if origin.UnixNano()%int64(time.Minute) != 0 || origin.String() == origin.Round(0).String() {
		t.Errorf("got %v", origin)
	}
}
