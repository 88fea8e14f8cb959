package worker

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

var (
	gone = func() chan struct{} { c := make(chan struct{}); close(c); return c }()
	four = []device.Device{{Key: busGPU(1)}, {Key: busGPU(2)}, {Key: busGPU(3)}, {Key: busGPU(4)}}
)

func busGPU(bus uint8) device.Key { return device.GPU(device.Address{Bus: bus}) }

// simulate reads four GPUs each second, of which some hang, and returns the buses that were ever blamed.
func simulate(h *hangTracker, d time.Duration, hanging ...uint8) (blamed []uint8, hangs int) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		at := slices.IndexFunc(four, func(d device.Device) bool { return slices.Contains(hanging, d.PCI.Bus) && !h.isSetAside(d.PCI) })
		if at >= 0 {
			time.Sleep(h.timings.Call)
			h.recordHang(four[at].PCI, gone, four)
			hangs++
		} else if h.needsUpdate() {
			h.recordAnswer()
		}
		for _, d := range four {
			if h.isBlamed(d.PCI) && !slices.Contains(blamed, d.PCI.Bus) {
				blamed = append(blamed, d.PCI.Bus)
			}
		}
	}
	return blamed, hangs
}

func newHangTracker() *hangTracker {
	return &hangTracker{timings: Timings{}.withDefaults(), suspects: map[device.Address]*suspect{}}
}

func TestOnlyGPUsThatKeepHangingAreBlamed(t *testing.T) {
	for name, c := range map[string]struct {
		lasts           time.Duration
		hanging, blamed []uint8
		libraryHung     bool
	}{
		"one GPU":           {time.Minute, []uint8{3}, []uint8{3}, false},
		"two GPUs":          {90 * time.Second, []uint8{1, 2}, []uint8{1, 2}, false},
		"once":              {time.Second, []uint8{1}, nil, false},
		"the whole library": {10 * time.Minute, []uint8{1, 2, 3, 4}, nil, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHangTracker()
			blamed, _ := simulate(h, c.lasts, c.hanging...)
			if !slices.Equal(blamed, c.blamed) || h.libraryHung != c.libraryHung {
				t.Errorf("%s: blamed %v, library hung %v", name, blamed, h.libraryHung)
			}
			blamed, _ = simulate(h, 5*time.Minute)
			if c.blamed == nil && blamed != nil || h.libraryHung || len(h.setAsideGPUs()) > 0 {
				t.Errorf("%s, once cured: blamed %v, set aside %v, library hung %v", name, blamed, h.setAsideGPUs(), h.libraryHung)
			}
		})
	}
}

func TestAHungGPUIsRetriedWithBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first two, and one each after 1, 2, 4, 8 and 16 minutes.
		if _, hangs := simulate(newHangTracker(), time.Hour, 2); hangs != 7 {
			t.Errorf("it hung %d times in an hour", hangs)
		}
	})
}

func TestAGPUIsNotRetriedWhileItsWorkerIsInTheKernel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, reaped := newHangTracker(), make(chan struct{})
		if !h.recordHang(four[0].PCI, reaped, four) {
			t.Fatal("the next worker may not start")
		}
		blamed, hangs := simulate(h, time.Hour, 1)
		if hangs != 0 || h.stuck() == nil || !slices.Equal(blamed, []uint8{1}) {
			t.Errorf("%d more hangs, and %v blamed", hangs, blamed)
		}
		close(reaped)
		simulate(h, time.Minute)
		if h.isSetAside(four[0].PCI) {
			t.Error("it was not tried again")
		}
	})
}
