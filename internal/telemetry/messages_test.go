package telemetry_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestWhatTwoSourcesSeeCountsOnceAndThePastNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := telemetry.New(telemetry.Options{})
		for i, step := range []struct {
			wait        time.Duration
			by          string
			past        bool
			count, want uint64
		}{
			{0, "log", true, 0, 0},
			{0, "log", false, 0, 1},
			{0, "log", false, 0, 2},
			{2 * time.Second, "file", false, 3, 3},
			{time.Second, "log", false, 0, 3},
			{0, "log", false, 0, 4},
			{time.Minute, "file", false, 1, 5},
		} {
			time.Sleep(step.wait)
			e.Notify(source.Event{Device: power0.Device, Kind: source.RASPoison, Source: step.by, Past: step.past, Count: step.count})
			if got := e.EventCounts()[telemetry.EventClass{Device: power0.Device, Kind: source.RASPoison}]; got != step.want {
				t.Errorf("step %d: counted %d, want %d", i, got, step.want)
			}
		}
		if got := e.Events(0); len(got) != 6 || !got[0].Past {
			t.Errorf("listed %v", got)
		}
	})
}

type messenger struct {
	*sourcetest.Fake
	messages chan string
}

func (m messenger) Read(_ context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	for len(m.messages) > 0 {
		dst = append(dst, source.Sample{Pair: pairs[0], Value: source.Text(<-m.messages)})
	}
	return dst, nil
}

func TestEachMessageReachesAWatchOnceAndSilenceIsNoFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := messenger{sourcetest.New("fake", 1, field.EventVMFault), make(chan string, 10)}
		e := start(t, telemetry.Options{}, src)
		began := time.Now()
		got, err := e.Get(t.Context(), nil, []field.ID{field.EventVMFault})
		if err != nil || time.Since(began) > 0 {
			t.Fatalf("Get took %v: %v", time.Since(began), err)
		}
		wantAbsent(t, got[0], source.Pending)

		var heard [2][]string
		listen := func(i int) *telemetry.Watch {
			s := spec(time.Hour, field.EventVMFault)
			s.Observe = func(r telemetry.Reading) { heard[i] = append(heard[i], r.Value.String()) }
			return watch(t, e, s)
		}
		first := listen(0)
		pass(time.Minute)
		for _, text := range []string{"a", "a", "b"} {
			src.messages <- text
		}
		pass(time.Minute)
		second := listen(1)
		src.messages <- "c"
		pass(time.Second)
		first.Close()
		second.Close()
		if !slices.Equal(heard[0][1:], []string{"a", "a", "b", "c"}) || !slices.Equal(heard[1], []string{"c"}) {
			t.Errorf("heard %q", heard)
		}
	})
}

func (m messenger) Capabilities() source.Capabilities { return source.Capabilities{Source: m} }
