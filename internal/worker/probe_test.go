package worker

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// probeRig is two probes whose workers take a second, and see the devices that they are given.
type probeRig struct {
	*Proxy
	t             *testing.T
	other         *Proxy
	asks, running atomic.Int32
	crash         atomic.Bool
}

func newProbeRig(t *testing.T, devices ...device.Device) *probeRig {
	r := &probeRig{t: t}
	slots := semaphore.NewWeighted(1)
	r.Proxy = New(Spec{Name: "one", Vendor: device.AMD, Probe: true, Slots: slots}, zap.NewNop())
	r.other = New(Spec{Name: "other", Vendor: device.Intel, Probe: true, Slots: slots}, zap.NewNop())
	for _, p := range []*Proxy{r.Proxy, r.other} {
		p.start = r.startFake
		go p.Run(t.Context(), func() {})
	}
	r.after(time.Hour, 0) // not before the first list of devices
	r.SetDevices(devices)
	return r
}

// startFake stands in for a process, so that the tests can run on a fake clock.
func (r *probeRig) startFake(open openRequest) (*process, error) {
	r.asks.Add(1)
	if r.running.Add(1) > 1 {
		r.t.Error("two probes ran at once")
	}
	w := &process{conn: newConn(pipes{}, Timings{}.withDefaults()), exited: true, reaped: make(chan struct{})}
	go func() {
		select {
		case <-time.After(time.Second):
			if r.crash.Load() {
				w.end(errors.New("crashed"))
			} else {
				w.announcements <- announcement{Description: source.Description{State: source.Ready, Devices: open.Devices}}
			}
		case <-w.alive.Done():
		}
		<-w.alive.Done()
		r.running.Add(-1)
		close(w.reaped)
	}()
	return w, nil
}

func (r *probeRig) after(d time.Duration, asks int32) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := r.asks.Load(); got != asks {
		r.t.Fatalf("asked %d times, want %d", got, asks)
	}
}

func TestProbesRunOnceAtStartAndInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newProbeRig(t, gpu)
		r.other.SetDevices([]device.Device{gpu})
		r.after(0, 1)
		r.after(24*time.Hour, 2)
		if d := r.Describe(); d.State != source.Ready || len(d.Devices) != 1 {
			t.Errorf("got %+v", d)
		}
	})
}

func TestAChangeVoidsAnAnswerAtOnceAndIsProbedOnceStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := device.Device{Key: device.GPU(device.Address{Bus: 9}), Vendor: device.AMD}
		r := newProbeRig(t, gpu, second)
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
		r.after(0, 2)
		if r.running.Load() != 0 || r.Describe().State != source.Starting {
			t.Errorf("a change did not end the worker: %+v", r.Describe())
		}
		r.after(time.Hour, 3)
	})
}

func TestASuspendedGPUIsProbedOnlyOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asleep := gpu
		asleep.Suspended = true
		r := newProbeRig(t, asleep)
		r.after(time.Hour, 0)
		if !strings.Contains(r.Describe().Detail, "suspended") {
			t.Errorf("got %+v", r.Describe())
		}
		if err := r.Rescan(t.Context()); err != nil || r.Describe().State != source.Ready {
			t.Errorf("got %v and %+v", err, r.Describe())
		}
		r.SetDevices([]device.Device{gpu})
		r.after(time.Hour, 1)
	})
}

func TestAPauseEndsAProbeAndPutsItOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newProbeRig(t, gpu)
		asked := make(chan error)
		go func() { asked <- r.Rescan(t.Context()) }()
		r.after(0, 1)
		if err := r.Pause(t.Context()); err != nil || r.running.Load() != 0 || r.Describe().State != source.Paused {
			t.Errorf("got %v and %+v", err, r.Describe())
		}
		if !errors.Is(<-asked, errPaused) || !errors.Is(r.Rescan(t.Context()), errPaused) {
			t.Error("a request outlived the pause")
		}
		r.after(time.Hour, 1)
		r.Resume()
		r.after(time.Hour, 2)
	})
}

func TestACrashedProbeIsNotRetriedAndLosesNoGPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newProbeRig(t, gpu)
		r.after(time.Minute, 1)
		r.crash.Store(true)
		_ = r.Rescan(t.Context())
		r.after(24*time.Hour, 2)
		if r.Describe().State != source.InitFailed || len(r.Describe().Devices) != 1 {
			t.Errorf("got %+v", r.Describe())
		}
	})
}

func TestAProbeLeavesNoProcessWhateverItsWorkerDoes(t *testing.T) {
	for detail, state := range map[string]source.State{"fake": source.Ready, "its worker hung: no answer": source.Starting} {
		r := newRig(t, state, func(s *Spec) {
			s.Probe = true
			s.Timings.Grace = time.Minute
			if state == source.Starting {
				s.Timings.Start = 100 * time.Millisecond
			}
		}).run()
		err := r.Rescan(t.Context())
		if d := r.Describe(); err != nil || d.Name != "test" || d.PID != 0 || !strings.HasPrefix(d.Detail, detail) {
			t.Errorf("got %+v and %v, want %s", d, err, detail)
		}
	}
}

func TestAFirstStartWaitsForSleepAndChangeUnlessItsFieldIsWanted(t *testing.T) {
	asleep, repartitioned := gpu, gpu
	asleep.Suspended = true
	repartitioned.ComputePartition = "CPX"
	for detail, now := range map[string]device.Device{"suspended GPU": asleep, "not changed for 60 s": repartitioned} {
		r := newRig(t, source.Ready, func(s *Spec) {
			s.Vendor = device.AMD
			s.Expected = []field.ID{watchCount}
		})
		r.SetDevices([]device.Device{now})
		r.run()
		time.Sleep(100 * time.Millisecond)
		if r.Request(hang) || r.starts() != 0 || !strings.Contains(r.Describe().Detail, detail) {
			t.Errorf("after %d starts it is %+v", r.starts(), r.Describe())
		}
		r.await(func(d source.Description) bool { return r.Request(watchCount) && idle(d) })
	}
}
