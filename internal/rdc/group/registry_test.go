package group

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	occupancy field.ID = 800
	vmFault   field.ID = 2000
)

var (
	power    = sourcetest.Pair(0, field.Power)
	profiled = sourcetest.Pair(0, occupancy)
	slowly   = Schedule{Interval: time.Minute, KeepAge: 30 * time.Minute, KeepCount: 5}
)

// fixture is a running registry over two fake GPUs, within a synctest bubble.
type fixture struct {
	*Registry
	t    *testing.T
	fake *sourcetest.Fake
	stop func()
}

func boot(t *testing.T, store *state.Store) fixture {
	fake := sourcetest.New("fake", 2, field.Power, occupancy, vmFault)
	engine := telemetry.New(telemetry.Options{}, fake)
	ctx, cancel := context.WithCancel(t.Context())
	var tasks sync.WaitGroup
	r := fixture{New(engine, store, zap.NewNop()), t, fake, func() { cancel(); tasks.Wait() }}
	tasks.Go(func() { engine.Run(ctx) })
	tasks.Go(func() { r.Run(ctx) })
	t.Cleanup(r.stop)
	r.check(engine.WaitReady(ctx))
	synctest.Wait()
	return r
}

func scenario(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) { test(boot(t, state.Open("", nil))) })
}

func (r fixture) restart() fixture {
	r.stop()
	return boot(r.t, r.store)
}

func (r fixture) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// watch makes groups of the first GPU and of fields, and watches them.
func (r fixture) watch(by Client, name string, fields ...field.ID) watchID {
	r.t.Helper()
	gpuGroup, gpuErr := r.CreateGPUGroup(by, name+"-group", r.engine.Devices()[:1])
	fieldGroup, fieldErr := r.CreateFieldGroup(by, name+"-field-group", fields)
	r.check(errors.Join(gpuErr, fieldErr, r.Watch(by, limit.Caller{}, gpuGroup, fieldGroup, slowly)))
	return watchID{gpuGroup, fieldGroup}
}

func (r fixture) wantSampled(pair source.Pair, want bool) {
	r.t.Helper()
	synctest.Wait()
	if (r.fake.Watched(pair) > 0) != want {
		r.t.Fatalf("after %v, %v is sampled: %v", time.Since(r.started), pair.Field, !want)
	}
}

func (r fixture) wantFresh(by Client, pair source.Pair) {
	r.t.Helper()
	if got, err := r.Latest(r.t.Context(), by, pair); err != nil || time.Since(time.UnixMilli(got.Time)) > slowly.Interval {
		r.t.Fatalf("%v is %v, %v at %v", pair.Field, got, err, time.Now().UnixMilli())
	}
}

func (r fixture) sampleTimes(pair source.Pair) (times []int64) {
	synctest.Wait() // for a sample that is due at this moment
	for since := int64(0); ; {
		sample, next, err := r.Since(r.t.Context(), nil, pair, since)
		if err != nil {
			return times
		}
		times, since = append(times, sample.Time), next
	}
}

func TestAnUnreadWatchSleepsAfterAnHourAndTheNextReadIsFresh(t *testing.T) {
	scenario(t, func(r fixture) {
		r.watch(nil, "mine", field.Power, occupancy)
		time.Sleep(59 * time.Minute)
		r.wantSampled(profiled, true)
		r.wantFresh(nil, power)
		time.Sleep(2 * time.Minute)
		r.wantSampled(profiled, false)
		r.wantSampled(power, true)
		time.Sleep(time.Hour)
		r.wantSampled(power, false)
		r.wantFresh(nil, profiled)
		r.wantSampled(power, true)
	})
}

func TestALongerKeepAgeDefersSleep(t *testing.T) {
	scenario(t, func(r fixture) {
		gpus, err := r.CreateGPUGroup(nil, "all", r.engine.Devices())
		r.check(errors.Join(err, r.Watch(nil, limit.Caller{}, gpus, JobFields, Schedule{Interval: time.Minute, KeepAge: 2 * time.Hour})))
		time.Sleep(119 * time.Minute)
		r.wantSampled(power, true)
		time.Sleep(2 * time.Minute)
		r.wantSampled(power, false)
	})
}

func TestARestoredWatchLeavesTheProfilerAloneUntilItIsRead(t *testing.T) {
	scenario(t, func(r fixture) {
		r.watch(nil, "mine", field.Power, occupancy)
		r = r.restart()
		r.wantSampled(power, true)
		r.wantFresh(nil, power)
		r.wantSampled(profiled, false)
		r.wantFresh(nil, profiled)
	})
}

func TestHistoryHasGoodSamplesAtTheWatchsOwnPaceAndOutlivesIt(t *testing.T) {
	scenario(t, func(r fixture) {
		_, err := r.engine.Watch(telemetry.Spec{Fields: []field.ID{field.Power}, Interval: time.Second})
		r.check(err)
		id := r.watch(nil, "mine", field.Power)
		time.Sleep(10 * time.Minute)
		r.fake.Set(power, source.Absent(source.Failed, ""))
		time.Sleep(2 * time.Minute)
		if got, err := r.Latest(t.Context(), nil, power); !errors.Is(err, ErrNoSample) {
			t.Errorf("a failing field reads %v, %v", got, err)
		}
		r.check(r.Unwatch(id.GPUGroup, id.FieldGroup))
		time.Sleep(10 * time.Minute)
		if times := r.sampleTimes(power); len(times) != 5 || times[2]-times[1] != 60_000 {
			t.Errorf("the samples are from %v, want five, a minute apart", times)
		}
		time.Sleep(20 * time.Minute)
		if times := r.sampleTimes(power); len(times) > 0 {
			t.Errorf("past their age there are samples from %v", times)
		}
		if used := r.engine.Stats().HistoryBytes; used != 0 {
			t.Errorf("history still takes %d bytes", used)
		}
	})
}

func TestTheNumberOfSamplesDoesNotDependOnWhenAWatchBegins(t *testing.T) {
	for _, offset := range []int{5, 25, 35, 55} {
		scenario(t, func(r fixture) {
			time.Sleep(time.Duration(offset) * time.Second)
			r.watch(nil, "mine", field.Power)
			time.Sleep(150 * time.Second)
			if times := r.sampleTimes(power); len(times) != 3 {
				t.Errorf("begun at %d s, two and a half intervals gave %v", offset, times)
			}
		})
	}
}

func TestNoMessageIsReplacedOrPushedOutByABurst(t *testing.T) {
	scenario(t, func(r fixture) {
		pair := sourcetest.Pair(0, vmFault)
		r.fake.Set(pair, source.Text("a page fault"))
		r.watch(nil, "mine", vmFault)
		time.Sleep(5 * time.Second)
		synctest.Wait()
		if kept, sent := len(r.sampleTimes(pair)), r.fake.Reads(pair); kept != sent || sent <= slowly.KeepCount {
			t.Errorf("%d of %d messages are kept", kept, sent)
		}
	})
}

func TestOverlappingWatchesShareTheirSamplesAndTheWidestLimits(t *testing.T) {
	scenario(t, func(r fixture) {
		id := r.watch(nil, "mine", field.Power)
		r.check(r.Watch(nil, limit.Caller{}, id.GPUGroup, JobFields, Schedule{Interval: time.Minute, KeepCount: 8}))
		time.Sleep(20*time.Minute + time.Second)
		if times := r.sampleTimes(power); len(times) != 8 || times[7]-times[0] != 7*60_000 {
			t.Errorf("the samples are from %v, want eight, a minute apart", times)
		}
		if r.engine.Stats().HistoryBytes == 0 {
			t.Error("the samples do not count as history")
		}
	})
}

func TestLeftoversOfDmonGoWhileWhatIsUsedOrNamedStays(t *testing.T) {
	scenario(t, func(r fixture) {
		live := make(chan struct{})
		named, running, adopted := r.watch(nil, "mine", field.Power), r.watch(live, "rdci-dmon", field.Power), r.watch(nil, "rdci-dmon", field.Power)
		r.check(r.Keep(adopted.GPUGroup))
		for range 300 {
			killed := make(chan struct{})
			r.watch(killed, "rdci-dmon", field.Power, occupancy)
			close(killed)
		}
		if n := len(r.GPUGroups()); n > 4+maxLeftovers {
			t.Errorf("there are %d groups", n)
		}
		for range 62 {
			time.Sleep(time.Minute)
			r.wantFresh(live, power)
		}
		r.wantSampled(profiled, false)
		if got := r.GPUGroups(); !slices.Equal(got, []ID{named.GPUGroup, running.GPUGroup, adopted.GPUGroup}) || len(r.FieldGroups()) != 2 || len(r.watches) != 2 {
			t.Errorf("there are GPU groups %v, field groups %v and %d watches", got, r.FieldGroups(), len(r.watches))
		}
	})
}

func TestADmonThatOutlivesARestartKeepsItsGroups(t *testing.T) {
	scenario(t, func(r fixture) {
		id := r.watch(make(chan struct{}), "rdci-dmon", field.Power)
		r = r.restart()
		for range 2 * maxLeftovers {
			r.watch(nil, "rdci-dmon", occupancy)
		}
		again := make(chan struct{})
		r.wantFresh(again, power)
		time.Sleep(2 * time.Hour)
		r.wantFresh(again, power)
		if got := r.GPUGroups(); !slices.Equal(got, []ID{id.GPUGroup}) {
			t.Errorf("the groups are %v", got)
		}
	})
}

func TestWatchesThatOutliveTheirGroupsMakeRoomForNewOnes(t *testing.T) {
	scenario(t, func(r fixture) {
		for range MaxWatches + 10 {
			id := r.watch(nil, "mine", field.Power)
			r.check(errors.Join(r.DestroyGPUGroup(id.GPUGroup), r.DestroyFieldGroup(id.FieldGroup)))
		}
		r.wantFresh(nil, power)
		if len(r.watches) != MaxWatches {
			t.Errorf("there are %d watches", len(r.watches))
		}
	})
}

// Every later release must pass this as it stands.
func TestRecordsOfVersionOneAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := `"members":[{"pci":"` + sourcetest.GPU(1).PCI.String() + `","partition":-1,"uuid":"00000000000000a1"}]`
		store := state.Open("", nil)
		err := store.Update(func(tx *state.Tx) error {
			for _, r := range [][3]string{
				{"last_ids", "gpu_groups", `7`},
				{"gpu_groups", "3", `{"id":3,"name":"train",` + members + `}`},
				{"field_groups", "2", `{"id":2,"name":"power","fields":[300,201]}`},
				{"watches", "3/2", `{"gpu_group":3,"field_group":2,"interval_ns":60000000000,"keep_age_ns":3600000000000,"keep_count":2,` +
					members + `,"fields":[300,201],"created":"2026-12-25T13:00:00Z"}`},
			} {
				state.Table[json.RawMessage]{Name: r[0]}.Put(tx, r[1], json.RawMessage(r[2]))
			}
			return nil
		})
		r := boot(t, store)
		name, gpus, gpuErr := r.GPUGroup(3)
		_, fields, fieldErr := r.FieldGroup(2)
		next, createErr := r.CreateGPUGroup(nil, "next", nil)
		r.check(errors.Join(err, gpuErr, fieldErr, createErr))
		time.Sleep(10 * time.Minute)
		times := r.sampleTimes(sourcetest.Pair(1, field.Power))
		if name != "train" || len(gpus) != 1 || gpus[0].Device.Index != 1 || !slices.Equal(fields, []field.ID{300, 201}) || next != 8 ||
			len(times) != 2 || times[1]-times[0] != 60_000 {
			t.Errorf("got group %q of %v, fields %v, next id %d and samples from %v", name, gpus, fields, next, times)
		}
	})
}

func TestAMemberIsFoundByItsUUIDAndOtherwiseByItsAddress(t *testing.T) {
	const gone = -1
	for name, c := range map[string]struct {
		stored string
		now    [2]string
		want   int
	}{
		"in place":            {"a", [2]string{"a", "b"}, 0},
		"moved":               {"a", [2]string{"b", "a"}, 1},
		"replaced":            {"a", [2]string{"c", "b"}, gone},
		"never had a UUID":    {"", [2]string{"c", "b"}, 0},
		"its UUID is unknown": {"a", [2]string{"", "b"}, 0},
		"twins":               {"a", [2]string{"a", "a"}, 0},
	} {
		var slots []device.Slot
		for i, uuid := range c.now {
			slots = append(slots, device.Slot{Device: device.Device{Key: sourcetest.GPU(i), UUID: uuid}, Index: i})
		}
		got := gone
		for _, m := range resolve(slots, []identity{{PCI: slots[0].PCI.String(), Partition: device.Whole, UUID: c.stored}}) {
			got = m.Device.Index
		}
		if got != c.want {
			t.Errorf("%s: got GPU %d, want %d", name, got, c.want)
		}
	}
}
