package powercap_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

type card struct {
	uuid         string
	watts        int64
	asleep, lost bool
	refusal      error
	hang         chan struct{}
}

// fixture is three GPUs under a driver that wakes them only for a write.
type fixture struct {
	*powercap.Controller
	t      *testing.T
	store  *state.Store
	logs   *observer.ObservedLogs
	mu     sync.Mutex
	cards  [3]card
	groups []group.ID
}

func withFixture(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		r := &fixture{t: t, store: state.Open("", nil), logs: logs, groups: []group.ID{1, 2}}
		for i := range r.cards {
			r.cards[i] = card{uuid: fmt.Sprint("card", i), watts: 750}
		}
		groups := func() (ids []group.ID) { r.with(func() { ids = slices.Clone(r.groups) }); return ids }
		r.Controller = powercap.New(powercap.Options{Node: r, Store: r.store, Groups: groups, Capper: r, Log: zap.New(core)})
		go r.Run(t.Context())
		synctest.Wait()
		test(r)
	})
}

func (r *fixture) with(do func()) { r.mu.Lock(); defer r.mu.Unlock(); do() }

func (*fixture) WaitReady(context.Context) error { return nil }

func (r *fixture) Devices() (slots []device.Slot) {
	r.with(func() {
		for i, c := range r.cards {
			slots = append(slots, device.Slot{Device: device.Device{Key: device.GPU(device.Address{Bus: uint8(i)}), UUID: c.uuid}, Index: i, Lost: c.lost})
		}
	})
	return slots
}

func (r *fixture) card(a device.Address) (c card) { r.with(func() { c = r.cards[a.Bus] }); return c }
func (*fixture) Describe() source.Description     { return source.Description{Name: "driver"} }

func (r *fixture) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	source.IsAsleep.Handle(calls, func(_ context.Context, a device.Address) (bool, error) {
		c := r.card(a)
		if c.hang != nil {
			<-c.hang
		}
		return c.asleep, nil
	})
	source.GetPowerCap.Handle(calls, r.getPowerCap)
	source.SetPowerCap.Handle(calls, r.setPowerCap)
	return source.Capabilities{Calls: calls}
}

func (r *fixture) getPowerCap(_ context.Context, a device.Address) (source.PowerCap, error) {
	c := r.card(a)
	if c.hang != nil {
		<-c.hang
	}
	if c.asleep {
		return source.PowerCap{}, source.ErrBusy
	}
	return source.PowerCap{Current: c.watts * 1e6, Default: 750e6, Min: 100e6, Max: 750e6}, nil
}

func (r *fixture) setPowerCap(_ context.Context, limit source.NewPowerCap) (_ source.None, err error) {
	r.with(func() {
		if c := &r.cards[limit.GPU.Bus]; c.refusal == nil {
			c.watts, c.asleep = limit.Microwatts/1e6, false
		} else {
			err = c.refusal
		}
	})
	return source.None{}, err
}

func (r *fixture) set(id group.ID, watts uint64, from, to int, want error) {
	r.t.Helper()
	if err := r.Set(r.t.Context(), "uid 0", id, r.Devices()[from:to], watts); !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

func (r *fixture) wantAfter(pause time.Duration, watts ...int64) {
	r.t.Helper()
	time.Sleep(pause)
	synctest.Wait()
	r.with(func() {
		if got := []int64{r.cards[0].watts, r.cards[1].watts, r.cards[2].watts}; !slices.Equal(got, watts) {
			r.t.Errorf("the caps are %v, want %v", got, watts)
		}
	})
}

func TestAFailureOnOneGPULeavesAllAsTheyWere(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.set(1, 500, 0, 1, nil)
		r.with(func() { r.cards[1].asleep, r.cards[2].refusal = true, fs.ErrPermission })
		r.set(2, 400, 0, 3, fs.ErrPermission)
		r.set(2, 99, 0, 2, source.ErrOutOfRange)
		r.wantAfter(0, 500, 750, 750)
		r.wantAfter(time.Hour, 500, 750, 750)
		if watts, _ := r.Get(1); watts != 500 {
			t.Errorf("group 1 has %d W", watts)
		}
		if _, err := r.Get(2); !errors.Is(err, telemetry.ErrNotFound) {
			t.Errorf("group 2: %v", err)
		}
	})
}

func TestAChangeThatCannotBeStoredIsNotMade(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.set(1, 500, 0, 1, nil)
		r.store.Close()
		r.set(1, 400, 0, 3, state.ErrWrite)
		if err := r.Clear(r.t.Context(), "uid 0", 1, nil); !errors.Is(err, state.ErrWrite) {
			t.Errorf("got %v", err)
		}
		r.wantAfter(0, 500, 750, 750)
	})
}

func TestDriftIsUndoneWithinAMinuteButWakesNoGPU(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.set(1, 500, 0, 3, nil)
		r.with(func() {
			r.cards[0].watts, r.cards[1].watts, r.cards[2].watts = 700, 700, 700
			r.cards[1].asleep, r.cards[2].refusal = true, fs.ErrPermission
		})
		r.wantAfter(time.Minute, 500, 700, 700)
		r.wantAfter(time.Hour, 500, 700, 700)
		if n := r.logs.FilterLevelExact(zap.WarnLevel).Len(); n != 1 {
			t.Errorf("a lasting failure was logged %d times", n)
		}
	})
}

func TestACapReturnsWithItsCardAndNoOther(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.set(1, 500, 0, 2, nil)
		r.with(func() { r.cards[0].lost, r.cards[0].watts, r.cards[1] = true, 750, card{uuid: "new", watts: 750} })
		r.wantAfter(2*time.Second, 750, 750, 750)
		r.with(func() { r.cards[0].lost = false })
		r.wantAfter(2*time.Second, 500, 750, 750)
	})
}

func TestTheLatestGroupHasAGPUAndTakesItsCapAlong(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.set(1, 500, 0, 2, nil)
		r.set(2, 400, 1, 3, nil)
		r.wantAfter(time.Hour, 500, 400, 400)
		r.with(func() { r.cards[0].asleep = true })
		if err := r.Clear(r.t.Context(), "uid 0", 1, r.Devices()[:2]); err != nil {
			t.Fatal(err)
		}
		r.wantAfter(0, 750, 400, 400)
		r.with(func() { r.groups = nil })
		r.wantAfter(2*time.Second, 750, 750, 750)
		if _, err := r.Get(2); !errors.Is(err, telemetry.ErrNotFound) {
			t.Errorf("group 2: %v", err)
		}
	})
}

func TestAGPUThatHangsAfterItWasCappedDoesNotStopTheChecks(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.set(1, 500, 0, 3, nil)
		hang := make(chan struct{})
		defer close(hang)
		r.with(func() {
			r.cards[0].watts = 700
			r.cards[2].hang = hang
		})
		r.wantAfter(2*time.Minute, 500, 500, 500)
		r.set(2, 400, 0, 1, nil)
	})
}

func TestAHungGPUDoesNotHoldUpTheOthers(t *testing.T) {
	withFixture(t, func(r *fixture) {
		hang := make(chan struct{})
		defer close(hang)
		r.with(func() { r.cards[2].hang = hang })
		if r.Set(r.t.Context(), "uid 0", 1, r.Devices(), 500) == nil {
			t.Error("a hung GPU took a cap")
		}
		r.set(2, 400, 0, 1, nil)
		r.wantAfter(0, 400, 750, 750)
	})
}
