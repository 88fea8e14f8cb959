package worker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestAWorkerThatHoldsGPUsRunsOnlyWhileWatched(t *testing.T) {
	r := newRig(t, source.Ready, nil).run()
	if d := r.await(idle); d.Name != "test" || !slices.Equal(d.Fields, []field.ID{watchCount}) {
		t.Errorf("its description is %+v", d)
	}
	r.want(watchCount, "source unavailable")

	r.watch(watchCount, 100).want(watchCount, "2")
	pid := r.Describe().PID
	_ = r.Unwatch(t.Context(), pairs(100))
	r.want(watchCount, "1")
	_ = r.Unwatch(t.Context(), pairs(watchCount))
	if d := r.await(idle); alive(pid) || d.Restarts != 0 || r.starts() != 2 || d.Fields == nil {
		t.Errorf("after %d starts, process %d is alive (%v) and the source is %+v", r.starts(), pid, alive(pid), d)
	}
}

func TestAnyOtherWorkerStaysUpAndIgnoresPauseAndTopology(t *testing.T) {
	r := newRig(t, source.Ready, func(s *Spec) { s.HoldsGPUs = false }).run()
	r.want(100, "100")
	if err := r.Pause(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.SetDevices([]device.Device{gpu, {}})
	r.want(devicesSeen, "2 false")
	if r.starts() != 1 {
		t.Errorf("it started %d times", r.starts())
	}
}

func TestPauseReturnsWithTheWorkerGoneEvenIfItHangs(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(watchCount, hang)
	r.want(watchCount, "2")
	pid, hung := r.Describe().PID, make(chan source.Value)
	go func() { hung <- r.read(hang) }()

	if err := r.Pause(t.Context()); err != nil || alive(pid) {
		t.Fatalf("pause: %v; alive: %v", err, alive(pid))
	}
	if d, v := r.Describe(), <-hung; d.State != source.Paused || d.PID != 0 || d.Fields == nil || v.Reason() != source.SourcePaused {
		t.Errorf("the source is %+v, and the read gave %v", d, v)
	}
	r.Resume()
	r.want(watchCount, "2")
	if r.Describe().Restarts != 0 {
		t.Error("a pause was counted as a failure")
	}
}

func TestNoWorkerStartsUnderAPauseThatCameBeforeRun(t *testing.T) {
	r := newRig(t, source.Ready, nil).watch(100)
	if err := r.Pause(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.run().want(100, "paused")
	time.Sleep(100 * time.Millisecond)
	if r.starts() != 0 {
		t.Error("a worker started")
	}
	r.Resume()
	r.want(100, "100")
}

func TestOnlyAChangeOfTopologyReplacesAWorker(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(watchCount)
	r.want(devicesSeen, "1 false")
	pid, changed := r.Describe().PID, gpu

	changed.Suspended = true
	r.SetDevices([]device.Device{changed})
	r.want(devicesSeen, "1 true")
	if r.Describe().PID != pid {
		t.Error("a GPU's sleep replaced the worker")
	}
	changed.KFDGPUID++
	r.SetDevices([]device.Device{changed})
	r.want(watchCount, "1")
	if d := r.Describe(); d.PID == pid || d.Restarts != 0 || alive(pid) {
		t.Errorf("a read after the change came from %+v, and the old worker was %d", d, pid)
	}
}

func TestAKilledWorkerComesBackWithItsWatches(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(watchCount, 100, 101)
	r.want(watchCount, "3")
	if err := unix.Kill(r.Describe().PID, unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	r.await(func(d source.Description) bool { return d.Restarts == 1 && d.State == source.Ready })
	r.want(watchCount, "3")
	if warnings := r.logs.FilterLevelExact(zap.WarnLevel).All(); len(warnings) != 1 || warnings[0].ContextMap()["detail"] != "its worker was killed by SIGKILL" {
		t.Errorf("the warnings are %v", warnings)
	}
}

func TestStatesThatAreNoFailureAreLoggedOnceAtInfoAndNotRetried(t *testing.T) {
	for _, state := range []source.State{source.Disabled, source.NotInstalled} {
		r := newRig(t, state, nil).run().watch(100)
		r.await(func(d source.Description) bool { return d.State == state && d.PID == 0 })
		_ = r.Pause(t.Context())
		r.Resume()
		r.SetDevices(nil)
		time.Sleep(200 * time.Millisecond)
		r.want(100, "source unavailable: fake")
		if logs := r.logs.All(); r.starts() != 1 || len(logs) != 1 || logs[0].Level != zap.InfoLevel {
			t.Errorf("%v: %d starts, and the log is %v", state, r.starts(), logs)
		}
	}
}

func TestAFailedStartIsRetriedAndLoggedOnce(t *testing.T) {
	r := newRig(t, source.Ready, func(s *Spec) { s.Kind = "other" }).run()
	d := r.await(func(source.Description) bool { return r.starts() > 3 })
	if d.State != source.InitFailed || !strings.Contains(d.Detail, `"other"`) || r.logs.Len() != 1 {
		t.Errorf("the source is %+v, and the log is %v", d, r.logs.All())
	}
}

func TestRestartsBackOffToACeilingUntilAWorkerLasts(t *testing.T) {
	b := backoff{first: time.Second, ceiling: 10 * time.Second}
	var got []time.Duration
	for _, served := range []time.Duration{0, 0, 9, 0, 0, 0, 10, 0} {
		got = append(got, b.next(served*time.Second)/time.Second) //nolint:durationcheck // whole seconds keep the table short
	}
	if want := []time.Duration{1, 2, 4, 8, 10, 10, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("the waits are %d, want %d", got, want)
	}
}

func TestAWorkerThatCannotBeReapedHoldsBackItsSuccessorButNotAShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Spec{Name: "test"}, zap.NewNop())
		s := supervisor{Proxy: p, timings: p.spec.Timings}
		stuck := &process{reaped: make(chan struct{})}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if s.waitReaped(ctx, stuck) || p.Describe().State != source.Restarting || !strings.Contains(p.Describe().Detail, "still in the kernel") {
			t.Errorf("an hour later the source is %+v", p.Describe())
		}
		time.AfterFunc(time.Hour, func() { close(stuck.reaped) })
		if !s.waitReaped(t.Context(), stuck) {
			t.Error("its end was not noticed")
		}
	})
}

func shortDeadline(s *Spec) {
	s.Timings.Call = time.Second
	s.Timings.FirstCall = 1
}

func TestAHangIsNoticedAfterItsCallerHasLeftAndNothingPilesUp(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := newRig(t, source.Ready, shortDeadline).run().watch(watchCount)
	r.want(watchCount, "1")
	for range 5 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if _, err := r.Read(ctx, pairs(hang), nil); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an abandoned read gave %v", err)
		}
		cancel()
	}
	r.await(func(d source.Description) bool { return d.Restarts > 0 && d.State == source.Ready })
	r.want(watchCount, "1")
}

func TestASlowReadThatGetsOnIsNoHangAndItsLateReplyIsNobodyElses(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := newRig(t, source.Ready, shortDeadline).run().watch(slowRead)
	r.want(100, "100")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := r.Read(ctx, pairs(slowRead), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an abandoned read gave %v", err)
	}
	r.want(101, "101")
	if r.Describe().Restarts != 0 {
		t.Errorf("the worker was replaced: %v", r.logs.All())
	}
}

func TestNonsenseOnThePipeEndsTheWorker(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(sendGarbage)
	r.want(sendGarbage, "source unavailable: its worker sent a malformed message")
	r.await(func(d source.Description) bool { return d.Restarts == 1 && d.State == source.Ready })
}

func TestASourcesErrorComesWithItsPartialSamples(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(100)
	if samples, err := r.Read(t.Context(), pairs(100, refuse), nil); len(samples) != 1 || err == nil || err.Error() != "refused" {
		t.Errorf("got %v and %v", samples, err)
	}
}

func TestDevicesThatAWorkerFindsArriveUnaskedAndOutlastIt(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(discover)
	r.read(discover)
	r.await(func(d source.Description) bool { return len(d.Devices) > 0 })
	if err := r.Pause(t.Context()); err != nil || !slices.Equal(r.Describe().Devices, []device.Device{gpu}) {
		t.Errorf("pause: %v; the source is %+v", err, r.Describe())
	}
}

func TestAWorkerIsConfinedAndEndsWithRun(t *testing.T) {
	for name, value := range map[string]string{"HSA_TOOLS_LIB": "a", "HIP_VISIBLE_DEVICES": "b", "NOTIFY_SOCKET": "c", "RDC_LOG": "INFO"} {
		t.Setenv(name, value)
	}
	r := newRig(t, source.Ready, nil).run().watch(100)
	r.want(environment, "INFO")
	r.want(coreLimit, "0")
	r.want(sameThread, "true")
	pid := r.Describe().PID
	r.stop()
	if alive(pid) {
		t.Error("the worker outlived Run")
	}
	r.want(100, "source unavailable")
}

func manyPairs(n int) (all []source.Pair) {
	for i := range n {
		all = append(all, pairs(field.ID(100+i))...)
	}
	return all
}

func TestALargeRequestIsServedInParts(t *testing.T) {
	r, many := newRig(t, source.Ready, nil).run(), manyPairs(2*128*64+1)
	_ = r.Watch(t.Context(), many)
	r.want(watchCount, "16385")
	samples, err := r.Read(t.Context(), many, nil)
	if err != nil || !slices.EqualFunc(samples, many, func(s source.Sample, p source.Pair) bool {
		return s.Pair == p && s.Value == source.Int(int64(p.Field))
	}) {
		t.Errorf("%d samples, or wrong ones, for %d pairs: %v", len(samples), len(many), err)
	}
}

func BenchmarkRead512(b *testing.B) {
	r, many := newRig(b, source.Ready, nil).run().watch(100), manyPairs(512)
	samples, err := r.Read(b.Context(), many, nil)
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if samples, err = r.Read(b.Context(), many, samples[:0]); err != nil {
			b.Fatal(err)
		}
	}
}
