package diag

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// speeds lists the speeds in the order in which they are shown.
var speeds = []struct {
	name source.SpeedName
	test source.TestName
	// isCopy is set for one that varies with the host's memory and with other GPUs' traffic.
	isCopy bool
}{
	{source.MemoryBandwidth, source.BandwidthTest, false},
	{source.HostToDevice, source.BandwidthTest, true},
	{source.DeviceToHost, source.BandwidthTest, true},
	{source.PeerToPeer, source.BandwidthTest, true},
	{source.MatrixRate, source.LoadTest, false},
}

// deviceLimits are what a GPU's attributes allow, in bytes a second and watts. 0 is unknown.
type deviceLimits struct {
	memoryBandwidth, linkBandwidth, powerCap float64
	// linked is set if it has a link of its own to other GPUs.
	linked bool
}

func (l *deviceLimits) read(number func(field.ID) float64) {
	// The driver's figure is preferred, since clock times width misses how AMD's HBM3 is clocked.
	if gigabytes := number(field.MemoryMaxBandwidth); gigabytes > 0 {
		l.memoryBandwidth = gigabytes * 1e9
	}
	l.linkBandwidth = number(field.PCIeMaxSpeed) * 1e6 * number(field.PCIeMaxWidth) / 8
	l.powerCap = number(field.PowerCap) / 1e6
	l.linked = slices.ContainsFunc(field.LinkUp, func(id field.ID) bool { return number(id) > 0 })
}

// comparison has all that the speeds of a run are compared with.
type comparison struct {
	thresholds Thresholds
	subjects   []*subject
	// saved has the records of the node's present GPUs.
	saved map[device.Address]record
	// wholeNode is set if every GPU took part. Only then are a GPU's peers the same in each run.
	wholeNode bool
}

// judge adds a GPU's speeds to its tests, and fails those that are too slow.
func (c *comparison) judge(s *subject) {
	for _, speed := range speeds {
		value, measured := s.speeds[speed.name]
		if !measured {
			continue
		}
		f := Figure{Name: string(speed.name), Value: value}
		if !s.shared {
			c.setExpected(&f, s, speed.name, speed.isCopy)
		}
		test := s.result.Test(speed.test)
		test.Figures = append(test.Figures, f)
		if f.Value < f.Least {
			test.fail(fmt.Sprintf("%s is %.0f %% of %s", f.Name, 100*f.Value/f.Expected, basisWords[f.Basis]))
		}
	}
}

var basisWords = map[Basis]string{
	Attributes: "what the device's attributes allow",
	SameModel:  "that of the node's other GPUs of this model",
	Earlier:    "what it reached before",
}

// setExpected chooses the basis that demands the highest speed.
func (c *comparison) setExpected(f *Figure, s *subject, name source.SpeedName, isCopy bool) {
	consider := func(basis Basis, expected, share float64) {
		if isCopy && basis != Attributes {
			share = min(share, c.thresholds.Copies)
		}
		if expected*share > f.Least {
			f.Basis = basis
			f.Expected = expected
			f.Least = expected * share
		}
	}
	switch {
	case name == source.MemoryBandwidth:
		consider(Attributes, s.limits.memoryBandwidth, c.thresholds.Memory)
	// Without links of their own, two GPUs may have to talk across the host's sockets.
	case isCopy && (name != source.PeerToPeer || s.limits.linked):
		consider(Attributes, s.limits.linkBandwidth, c.thresholds.Link)
	}
	if others := c.sameModel(s, name); len(others) > 0 {
		consider(SameModel, median(others), c.thresholds.SameModel)
	}
	// A GPU that an operator has capped is slower than it was, by design.
	if earlier := c.saved[s.PCI]; c.isRepeatable(name) && earlier.PowerCap == s.limits.powerCap {
		consider(Earlier, earlier.Best[name], c.thresholds.Earlier)
	}
}

// isRepeatable reports whether a speed can be compared with that of another run.
func (c *comparison) isRepeatable(name source.SpeedName) bool {
	return name != source.PeerToPeer || c.wholeNode
}

// sameModel returns the speeds of the other GPUs of a GPU's model: from this run, or else from their last pass.
func (c *comparison) sameModel(s *subject, name source.SpeedName) (others []float64) {
	byGPU := map[device.Address]float64{}
	for gpu, r := range c.saved {
		if r.Latest.Name == s.Name && r.Passed[name] > 0 && c.isRepeatable(name) {
			byGPU[gpu] = r.Passed[name]
		}
	}
	for _, other := range c.subjects {
		if other.Name == s.Name && !other.shared && other.speeds[name] > 0 {
			byGPU[other.PCI] = other.speeds[name]
		}
	}
	delete(byGPU, s.PCI)
	return slices.Collect(maps.Values(byGPU))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
