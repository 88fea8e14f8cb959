package worker

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// hangTracker tells a GPU that hangs a library from a library that hangs.
//
// A source reports each GPU before it asks about it, so a hang has a suspect. The
// suspect is set aside, and the next worker serves the other GPUs. If they answer,
// the suspect is tried again: first after a moment, since the restart may have been
// the cure, and then with back-off. It is blamed from its second hang on. If no GPU
// answers between two hangs, the library hangs as a whole and no GPU is blamed.
type hangTracker struct {
	timings  Timings
	suspects map[device.Address]*suspect
	// inARow counts the hangs since a GPU last answered.
	inARow      int
	libraryHung bool
}

type suspect struct {
	setAside bool
	// hangs counts those after which other GPUs answered.
	hangs int
	// retryAt is zero until other GPUs have answered.
	retryAt time.Time
	// reaped is closed once the worker that hung is gone.
	reaped <-chan struct{}
}

// hangsToBlame is the number of hangs from which a GPU is called hung.
const hangsToBlame = 2

// hangError is the cause of a worker's end when it missed a deadline.
type hangError struct {
	after time.Duration
	// gpu is the one that it was asking about, or zero.
	gpu device.Address
}

func (e *hangError) Error() string {
	return fmt.Sprintf("hung: no answer in %v", e.after.Round(100*time.Millisecond))
}

// recordHang takes a hang and the vendor's devices. It reports whether a GPU was
// set aside, so that a new worker may get further than this one.
func (h *hangTracker) recordHang(gpu device.Address, reaped <-chan struct{}, devices []device.Device) bool {
	h.inARow++
	known := gpu != device.Address{}
	isOther := func(d device.Device) bool { return d.PCI != gpu && !h.isSetAside(d.PCI) }
	h.libraryHung = h.inARow > 1
	if !known || len(devices) > 0 && !slices.ContainsFunc(devices, isOther) {
		// No GPU is left to compare with, so the next worker tries them all again.
		maps.DeleteFunc(h.suspects, func(_ device.Address, s *suspect) bool { return s.hangs < hangsToBlame && isClosed(s.reaped) })
		return false
	}
	s := h.suspects[gpu]
	if s != nil && s.setAside {
		return false // the source cannot avoid it
	}
	if s == nil || time.Since(s.retryAt) > h.timings.MaxBackoff {
		s = new(suspect) // it has worked for a while since its last hang
		h.suspects[gpu] = s
	}
	s.setAside = true
	s.retryAt = time.Time{}
	s.reaped = reaped
	return true
}

// needsUpdate reports whether recordAnswer would change anything.
func (h *hangTracker) needsUpdate() bool {
	for _, s := range h.suspects {
		if s.setAside && (s.retryAt.IsZero() || s.isDue() || h.cannotBeRetried(s)) {
			return true
		}
	}
	return h.inARow > 0
}

// recordAnswer notes that a read has returned, and ends the waits that are over.
func (h *hangTracker) recordAnswer() {
	h.inARow = 0
	h.libraryHung = false
	for _, s := range h.suspects {
		switch {
		case !s.setAside:
		case s.retryAt.IsZero():
			s.hangs++
			s.retryAt = time.Now().Add(h.retryDelay(s.hangs))
		case h.cannotBeRetried(s):
			s.hangs = hangsToBlame
		case s.isDue():
			s.setAside = false
			s.retryAt = time.Now()
		}
	}
}

// isDue waits for the worker that hung too, so that each GPU leaves one in the kernel at most.
func (s *suspect) isDue() bool { return time.Now().After(s.retryAt) && isClosed(s.reaped) }

// cannotBeRetried reports whether a GPU's first hang has kept its worker in the
// kernel for so long that it counts as a second.
func (h *hangTracker) cannotBeRetried(s *suspect) bool {
	return s.hangs < hangsToBlame && !isClosed(s.reaped) && time.Since(s.retryAt) > h.timings.Call
}

func (h *hangTracker) retryDelay(hangs int) time.Duration {
	if hangs < hangsToBlame {
		return h.timings.Linger
	}
	const maxDoublings = 5
	return h.timings.MaxBackoff << min(hangs-hangsToBlame, maxDoublings)
}

func (h *hangTracker) isSetAside(gpu device.Address) bool {
	s := h.suspects[gpu]
	return s != nil && s.setAside
}

func (h *hangTracker) isBlamed(gpu device.Address) bool {
	return h.isSetAside(gpu) && h.suspects[gpu].hangs >= hangsToBlame
}

// setAsideGPUs returns them in address order.
func (h *hangTracker) setAsideGPUs() []device.Address {
	all := slices.SortedFunc(maps.Keys(h.suspects), device.Address.Compare)
	return slices.DeleteFunc(all, func(gpu device.Address) bool { return !h.isSetAside(gpu) })
}

var (
	suspected = source.Absent(source.Unavailable, "its library hung while asked about this GPU, which will be tried again")
	blamed    = source.Absent(source.Failed, "this GPU hangs its library, while the others answer")
)

// filter appends an absence for each pair of a GPU that is set aside, and returns the other pairs.
func (h *hangTracker) filter(pairs []source.Pair, dst []source.Sample) ([]source.Pair, []source.Sample) {
	if len(h.suspects) == 0 {
		return pairs, dst
	}
	var others []source.Pair
	for _, pair := range pairs {
		switch gpu := pair.Device.PCI; {
		case h.isBlamed(gpu):
			dst = append(dst, source.Sample{Pair: pair, Value: blamed})
		case h.isSetAside(gpu):
			dst = append(dst, source.Sample{Pair: pair, Value: suspected})
		default:
			others = append(others, pair)
		}
	}
	return others, dst
}

// forWorker marks the GPUs that a worker must not ask about as hung.
func (h *hangTracker) forWorker(devices []device.Device, vendor device.Vendor) []device.Device {
	devices = slices.Clone(devices)
	for _, gpu := range h.setAsideGPUs() {
		if !device.Contains(devices, device.GPU(gpu)) {
			devices = append(devices, device.Device{Key: device.GPU(gpu), Vendor: vendor})
		}
	}
	for i := range devices {
		devices[i].Hung = h.isSetAside(devices[i].PCI)
	}
	return devices
}

// describe adds what is known of hangs to a source's description.
func (h *hangTracker) describe(d source.Description) source.Description {
	d.Hung = h.libraryHung
	if len(h.suspects) == 0 {
		return d
	}
	d.Devices = slices.Clone(d.Devices)
	for i := range d.Devices {
		d.Devices[i].Hung = h.isBlamed(d.Devices[i].PCI)
	}
	for _, gpu := range h.setAsideGPUs() {
		if h.isBlamed(gpu) {
			d.Findings = append(slices.Clip(d.Findings), source.Finding{
				Severity: source.Fault, Code: "gpu_hangs_library",
				Text: fmt.Sprintf("%s hangs when asked about GPU %s, so it serves only the other GPUs", d.Name, gpu),
				Fix:  "look for the GPU's address in dmesg, and reset the GPU; `rdcd discover` tries it again now",
			})
		}
	}
	return d
}

// retryNow ends the back-off of every GPU that is set aside.
func (h *hangTracker) retryNow() {
	for _, s := range h.suspects {
		if s.setAside && !s.retryAt.IsZero() {
			s.retryAt = time.Now()
		}
	}
}

// stuck returns a worker that hung and is still in the kernel, or nil.
func (h *hangTracker) stuck() <-chan struct{} {
	for _, s := range h.suspects {
		if !isClosed(s.reaped) {
			return s.reaped
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
