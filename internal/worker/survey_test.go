package worker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// surveyRig is two surveys whose workers take a second, and see what they are told.
type surveyRig struct {
	*Survey
	t             *testing.T
	other         *Survey
	asks, running atomic.Int32
	crash         atomic.Bool
}

func newSurveyRig(t *testing.T, devices ...device.Device) *surveyRig {
	both := NewSurveys([]Spec{{Name: "one", Vendor: device.AMD}, {Name: "other", Vendor: device.Intel}}, zap.NewNop())
	r := &surveyRig{Survey: both[0], other: both[1], t: t}
	for _, s := range both {
		s.ask = r.answer
		go s.Run(t.Context(), func() {})
	}
	r.after(time.Hour, 0) // not before the first list of devices
	r.SetDevices(devices)
	return r
}

func (r *surveyRig) answer(ctx context.Context, devices []device.Device) (source.Description, <-chan struct{}) {
	if r.asks.Add(1); r.running.Add(1) > 1 {
		r.t.Error("two surveys ran at once")
	}
	defer r.running.Add(-1)
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	gone := make(chan struct{})
	close(gone)
	if r.crash.Load() {
		return source.Description{State: source.InitFailed}, gone
	}
	return source.Description{State: source.Ready, Devices: devices}, gone
}

func (r *surveyRig) after(d time.Duration, asks int32) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := r.asks.Load(); got != asks {
		r.t.Fatalf("asked %d times, want %d", got, asks)
	}
}

func TestSurveysRunOnceAtStartAndInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSurveyRig(t, gpu)
		r.other.SetDevices([]device.Device{gpu})
		r.after(0, 1)
		r.after(24*time.Hour, 2)
		if d := r.Describe(); d.State != source.Ready || len(d.Devices) != 1 {
			t.Errorf("got %+v", d)
		}
	})
}

func TestAChangeVoidsAnAnswerAtOnceAndIsSurveyedOnceStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := device.Device{Key: device.GPU(device.Address{Bus: 9}), Vendor: device.AMD}
		r := newSurveyRig(t, gpu, second)
		r.after(time.Minute, 1)
		r.SetDevices([]device.Device{gpu, second, {Vendor: device.NVIDIA}})
		r.after(time.Hour, 1)

		for _, second.ComputePartition = range []string{"CPX", "DPX"} {
			r.SetDevices([]device.Device{gpu, second})
			if d := r.Describe(); d.State != source.Starting || !slices.Equal(d.Devices, []device.Device{gpu}) {
				t.Errorf("got %+v", d)
			}
			r.after(59*time.Second, 1)
		}
		r.after(time.Second, 2)

		r.SetDevices([]device.Device{gpu})
		if r.after(0, 2); r.running.Load() != 0 || r.Describe().State != source.Starting {
			t.Errorf("a change did not end the worker: %+v", r.Describe())
		}
		r.after(time.Hour, 3)
	})
}

func TestASuspendedGPUIsSurveyedOnlyOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asleep := gpu
		asleep.Suspended = true
		r := newSurveyRig(t, asleep)
		if r.after(time.Hour, 0); !strings.Contains(r.Describe().Detail, "suspended") {
			t.Errorf("got %+v", r.Describe())
		}
		if err := r.Survey.Survey(t.Context()); err != nil || r.Describe().State != source.Ready {
			t.Errorf("got %v and %+v", err, r.Describe())
		}
		r.SetDevices([]device.Device{gpu})
		r.after(time.Hour, 1)
	})
}

func TestAPauseEndsASurveyAndPutsItOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSurveyRig(t, gpu)
		asked := make(chan error)
		go func() { asked <- r.Survey.Survey(t.Context()) }()
		r.after(0, 1)
		if err := r.Pause(t.Context()); err != nil || r.running.Load() != 0 || r.Describe().State != source.Paused {
			t.Errorf("got %v and %+v", err, r.Describe())
		}
		if !errors.Is(<-asked, errPaused) || !errors.Is(r.Survey.Survey(t.Context()), errPaused) {
			t.Error("a request outlived the pause")
		}
		r.after(time.Hour, 1)
		r.Resume()
		r.after(time.Hour, 2)
	})
}

func TestACrashedSurveyIsNotRetriedAndLosesNoGPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSurveyRig(t, gpu)
		r.after(time.Minute, 1)
		r.crash.Store(true)
		_ = r.Survey.Survey(t.Context())
		if r.after(24*time.Hour, 2); r.Describe().State != source.InitFailed || len(r.Describe().Devices) != 1 {
			t.Errorf("got %+v", r.Describe())
		}
	})
}

func TestAskLeavesNoProcessWhateverItsWorkerDoes(t *testing.T) {
	for detail, state := range map[string]source.State{"fake": source.Ready, "its worker hung: no answer": source.Starting} {
		spec := newRig(t, state, nil).spec
		if state == source.Starting {
			spec.Timings.Start = 100 * time.Millisecond
		}
		spec.Timings.Grace = time.Minute
		if d := Ask(t.Context(), spec, nil, zap.NewNop()); d.Name != "test" || d.PID != 0 || !strings.HasPrefix(d.Detail, detail) {
			t.Errorf("got %+v, want %s", d, detail)
		}
	}
}

func TestAProbeWaitsForSleepAndChangeUnlessItsFieldIsWanted(t *testing.T) {
	asleep, repartitioned := gpu, gpu
	asleep.Suspended, repartitioned.ComputePartition = true, "CPX"
	for detail, now := range map[string]device.Device{"suspended GPU": asleep, "not changed for 60 s": repartitioned} {
		r := newRig(t, source.Ready, func(s *Spec) { s.Vendor, s.Expected = device.AMD, []field.ID{watchCount} })
		r.SetDevices([]device.Device{now})
		r.run()
		time.Sleep(100 * time.Millisecond)
		if r.Prompt(hang) || r.starts() != 0 || !strings.Contains(r.Describe().Detail, detail) {
			t.Errorf("after %d starts it is %+v", r.starts(), r.Describe())
		}
		r.await(func(d source.Description) bool { return r.Prompt(watchCount) && idle(d) })
	}
}
