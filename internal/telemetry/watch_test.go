package telemetry_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestAPairIsSampledOnceAtTheShortestInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		e := start(t, telemetry.Options{}, src)
		readsIn := func(d time.Duration) int {
			pass(time.Second)
			before := src.Reads(power0)
			pass(d)
			return src.Reads(power0) - before
		}
		if n := readsIn(time.Minute); n != 0 {
			t.Errorf("%d reads with no watch", n)
		}
		lazy, eager := watch(t, e, spec(time.Second, field.Power)), watch(t, e, spec(10*time.Millisecond, field.Power))
		if n := readsIn(time.Second); n != 100 || src.Watched(power0) != 1 {
			t.Errorf("two watches: %d reads a second, watched %d times", n, src.Watched(power0))
		}
		eager.Close()
		if n := readsIn(10 * time.Second); n != 10 {
			t.Errorf("%d reads in 10 s after the fast watch left", n)
		}
		lazy.Close()
		if n := readsIn(time.Minute); n != 0 || src.Watched(power0) != 0 {
			t.Errorf("after the last watch: %d reads, watched %d times", n, src.Watched(power0))
		}
	})
}

func TestConstantsAreReadOnceAndSlowFieldsRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fields := []field.ID{field.MemoryTotal, field.ECCCorrectable, field.Power}
		src := sourcetest.New("fake", 1, fields...)
		w := watch(t, start(t, telemetry.Options{}, src), spec(0, fields...))
		pass(time.Minute)
		for i, r := range w.Latest(nil) {
			wantValue(t, r, []int64{1, 7, 61}[i])
		}
		src.Change(func(d *source.Description) { d.Devices[0].MemoryPartition = "NPS4" })
		synctest.Wait()
		wantValue(t, w.Latest(nil)[0], 2)
	})
}

func TestAFailedFirstReadingDoesNotDecide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power, field.MemoryTotal)
		src.BeforeRead(func(context.Context, []source.Pair) error { return errors.New("no luck") })
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Second, field.Power, field.MemoryTotal))
		if got := w.Latest(nil)[0].Value; got != source.Absent(source.Failed, "no luck") {
			t.Errorf("got %v", got)
		}
		src.BeforeRead(nil)
		pass(time.Second)
		for _, r := range w.Latest(nil) {
			wantValue(t, r, 1)
		}
	})
}

func TestAHungDeviceGoesStaleAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 2, field.Power)
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Second, field.Power))
		src.BeforeRead(slow(time.Minute))
		pass(3 * time.Second)
		wantValue(t, w.Latest(nil)[0], 1)
		pass(time.Millisecond)
		wantAbsent(t, w.Latest(nil)[0], source.Stale)
		wantValue(t, w.Latest(nil)[1], 4)

		// What the hung read returns at last is a minute old.
		pass(59 * time.Second)
		wantAbsent(t, w.Latest(nil)[0], source.Stale)
		src.BeforeRead(nil)
		pass(time.Minute)
		if r := w.Latest(nil)[0]; !r.Value.Present() || time.Since(r.Time) > time.Second {
			t.Errorf("after the hang: %v from %v ago", r.Value, time.Since(r.Time))
		}
	})
}

func TestASteadilySlowSourceStaysFreshAndItsMissesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		src.BeforeRead(slow(5 * time.Second))
		e := start(t, telemetry.Options{}, src)
		w := watch(t, e, spec(time.Second, field.Power))
		pass(5 * time.Second)
		for range 50 {
			pass(time.Second)
			if !w.Latest(nil)[0].Value.Present() {
				t.Fatalf("absent: %v", w.Latest(nil)[0].Value)
			}
		}
		if s := e.Sources()[0]; s.Reads != 11 || s.Missed != 40 || s.LastDuration != 5*time.Second {
			t.Errorf("got %+v", s)
		}
	})
}

func TestShutdownDoesNotWaitForAStuckRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, stuck := sourcetest.New("fake", 1, field.Power), make(chan struct{})
		defer close(stuck)
		src.BeforeRead(func(context.Context, []source.Pair) error { <-stuck; return nil })
		e := telemetry.New(telemetry.Options{}, src)
		watch(t, e, spec(time.Second, field.Power))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		begun := time.Now()
		e.Run(ctx)
		if time.Since(begun) > 4*time.Second {
			t.Errorf("Run took %v", time.Since(begun))
		}
	})
}

func TestAPanicOrAWrongTypeCostsOnlyTheValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power, field.Name)
		src.Set(power0, source.Text("hot"))
		src.Set(sourcetest.Pair(0, field.Name), source.Text("a\xffb"+strings.Repeat("c", 999)))
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Second, field.Power, field.Name))
		wantAbsent(t, w.Latest(nil)[0], source.Invalid)
		if name := w.Latest(nil)[1].Value.Text(); !strings.HasPrefix(name, "a?b") || len(name) != 255 {
			t.Errorf("the name is %q", name)
		}
		src.BeforeRead(func(context.Context, []source.Pair) error { panic("oops") })
		pass(time.Second)
		wantAbsent(t, w.Latest(nil)[0], source.Failed)
	})
}

func TestGetSamplesOnlyWhatNobodyWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power, field.Temperature)
		e := start(t, telemetry.Options{}, src)
		watch(t, e, spec(time.Minute, field.Power))
		for round := range int64(3) {
			pass(10 * time.Second)
			got, err := e.Get(t.Context(), nil, []field.ID{field.Power, field.Temperature, field.FanSpeed})
			if err != nil {
				t.Fatal(err)
			}
			wantValue(t, got[0], 1)
			wantValue(t, got[1], round+1)
			wantAbsent(t, got[2], source.Unsupported)
		}
		pass(time.Second)
		if e.Stats().Watches != 1 || src.Watched(sourcetest.Pair(0, field.Temperature)) != 0 {
			t.Error("Get left a watch behind")
		}
	})
}

func TestGetReturnsWhatItHasAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 2, field.Power)
		src.BeforeRead(slow(time.Hour))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got, err := start(t, telemetry.Options{}, src).Get(ctx, nil, []field.ID{field.Power})
		if err != nil {
			t.Fatal(err)
		}
		wantAbsent(t, got[0], source.Pending)
		if !got[1].Value.Present() {
			t.Errorf("the sound GPU has %v", got[1].Value)
		}
	})
}

func TestALeaseEndsUnlessItIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		e := start(t, telemetry.Options{}, src)
		id, err := e.Lease(spec(time.Second, field.Power), 10*time.Second)
		for i := 0; i < 5 && err == nil; i++ {
			pass(9 * time.Second)
			_, err = e.Renew(id)
		}
		if err != nil {
			t.Fatal(err)
		}
		pass(12 * time.Second)
		if _, err := e.Renew(id); !errors.Is(err, telemetry.ErrNotFound) || src.Watched(power0) != 0 {
			t.Errorf("after the term: %v, watched %d times", err, src.Watched(power0))
		}
	})
}

func TestRequestsPastALimitAreRefusedAndLeaveNothing(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		e := start(t, telemetry.Options{}, sourcetest.New("fake", device.MaxDevices, field.Power))
		var every []field.ID
		for _, f := range field.All() {
			every = append(every, f.ID)
		}
		one := []field.ID{field.Power}
		user := limit.Caller{Name: "uid 1000"}
		for name, c := range map[string]struct {
			spec telemetry.Spec
			want error
		}{
			"no field":         {spec(time.Second), telemetry.ErrInvalid},
			"unknown field":    {spec(time.Second, 9999), telemetry.ErrInvalid},
			"too fast":         {spec(time.Millisecond, field.Power), telemetry.ErrInvalid},
			"too old":          {telemetry.Spec{Fields: one, KeepAge: telemetry.MaxKeepAge + 1}, telemetry.ErrInvalid},
			"unknown device":   {telemetry.Spec{Fields: one, Devices: []device.Key{sourcetest.GPU(5000)}}, telemetry.ErrNotFound},
			"too many pairs":   {telemetry.Spec{Fields: every, Interval: time.Hour, Owner: user}, telemetry.ErrLimit},
			"too many samples": {telemetry.Spec{Fields: every[:100], Interval: 10 * time.Millisecond, Owner: user}, telemetry.ErrLimit},
		} {
			if _, err := e.Watch(c.spec); !errors.Is(err, c.want) || e.Stats().Watches != 0 {
				t.Errorf("%s: %v", name, err)
			}
		}
		var err error
		for err == nil {
			_, err = e.Watch(telemetry.Spec{Fields: one, Devices: []device.Key{power0.Device}, Owner: user})
		}
		if !errors.Is(err, telemetry.ErrLimit) || e.Stats().Watches != 1024 {
			t.Errorf("%v at %d watches", err, e.Stats().Watches)
		}
		if _, err := e.Watch(spec(time.Hour, every...)); err != nil {
			t.Errorf("the daemon's own watch: %v", err)
		}
	})
}

func TestAWatchOfAllDevicesFollowsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 2, field.Power, field.GPUClock)
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Second, field.Power, field.GPUClock))
		part := device.Device{Key: device.Key{PCI: sourcetest.GPU(1).PCI}, Vendor: device.AMD}
		src.Change(func(d *source.Description) { d.Devices = append(d.Devices[1:], part) })
		synctest.Wait()
		got := w.Latest(nil)
		wantAbsent(t, got[0], source.Lost)
		wantValue(t, got[2], 1)
		wantAbsent(t, got[4], source.Unsupported) // the GPU's power is not repeated
		wantValue(t, got[5], 1)

		src.Change(func(d *source.Description) {
			d.Devices = []device.Device{{Key: power0.Device, Vendor: device.AMD}, d.Devices[0]}
		})
		synctest.Wait()
		got = w.Latest(nil)
		if len(got) != 4 || src.Watched(source.Pair{Device: part.Key, Field: field.GPUClock}) != 0 {
			t.Fatalf("the partition is still watched: %d readings", len(got))
		}
		wantValue(t, got[0], 2)
	})
}

func TestAwaitedSourcesAreNumberedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick, late := sourcetest.New("quick", 2), sourcetest.New("late", 0)
		quick.Change(func(d *source.Description) { d.Devices = d.Devices[1:] })
		late.Change(func(d *source.Description) { d.State = source.Starting })
		time.AfterFunc(time.Second, func() {
			late.Change(func(d *source.Description) {
				d.State = source.Ready
				d.Devices = []device.Device{{Key: power0.Device}}
			})
		})
		slots := start(t, telemetry.Options{Awaited: []string{"late"}}, quick, late).Devices()
		if len(slots) != 2 || !slices.IsSortedFunc(slots, func(a, b device.Slot) int { return a.Compare(b.Key) }) {
			t.Errorf("got %+v", slots)
		}
	})
}

func TestWhatASourceHasAlwaysLackedIsAskedForRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, lack := sourcetest.New("fake", 2, field.Power), source.Absent(source.Unsupported, "no sensor")
		once := sourcetest.Pair(1, field.Power)
		src.Set(power0, lack)
		e := start(t, telemetry.Options{}, src)
		w := watch(t, e, spec(0, field.Power))
		src.Set(once, lack)
		readsIn := func(d time.Duration) [2]int {
			before := [2]int{src.Reads(power0), src.Reads(once)}
			pass(d)
			return [2]int{src.Reads(power0) - before[0], src.Reads(once) - before[1]}
		}
		if first, later := readsIn(10*time.Second), readsIn(time.Minute+5*time.Second); first != [2]int{10, 10} || later != [2]int{6, 65} {
			t.Errorf("read %v times, and then %v", first, later)
		}
		wantAbsent(t, w.Latest(nil)[0], source.Unsupported)

		stream, err := e.Subscribe(spec(0, field.Power))
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if readsIn(20*time.Second) != [2]int{20, 20} {
			t.Error("a stream did not get its own interval")
		}
		stream.Close()
		pass(2 * time.Second)
		src.Set(power0, source.Int(3))
		pass(10 * time.Second)
		wantValue(t, w.Latest(nil)[0], 3)
		if readsIn(5*time.Second) != [2]int{5, 5} {
			t.Error("a value that has come is still read rarely")
		}
	})
}

func TestABufferIsReusedUnlessItIsFarTooLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t, start(t, telemetry.Options{}, sourcetest.New("fake", 8, field.Power)), spec(0, field.Power))
		fitting, large := make([]telemetry.Reading, 16), make([]telemetry.Reading, 1000)
		if a, b := w.Latest(fitting[:0]), w.Latest(large[:0]); &a[0] != &fitting[0] || len(b) != 8 || cap(b) > 16 {
			t.Errorf("got room for %d and %d readings", cap(a), cap(b))
		}
	})
}
