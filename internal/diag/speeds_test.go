package diag

import (
	"slices"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

func TestWhatASpeedIsComparedWith(t *testing.T) {
	gpu := func(bus uint8, name string, speed source.SpeedName, value float64) *subject {
		slot := device.Slot{Device: device.Device{Key: device.GPU(device.Address{Bus: bus}), Name: name}}
		return &subject{Slot: slot, speeds: map[source.SpeedName]float64{speed: value}, result: untested(slot, ""), limits: deviceLimits{linkBandwidth: 100, powerCap: 700}}
	}
	earlier := func(speed source.SpeedName, powerCap float64) map[device.Address]record {
		return map[device.Address]record{{Bus: 1}: {PowerCap: powerCap, Best: map[source.SpeedName]float64{speed: 100}}}
	}
	const matrix, host, peer = source.MatrixRate, source.HostToDevice, source.PeerToPeer
	linked := gpu(1, "a", peer, 10)
	linked.limits.linked = true
	for name, test := range map[string]struct {
		comparison
		basis Basis
		least float64
	}{
		"another model":          {comparison{subjects: []*subject{gpu(1, "a", matrix, 10), gpu(2, "b", matrix, 100)}}, "", 0},
		"the median twin":        {comparison{subjects: []*subject{gpu(1, "a", matrix, 10), gpu(2, "a", matrix, 10), gpu(3, "a", matrix, 100), gpu(4, "a", matrix, 200)}}, SameModel, 80},
		"a twin's copy":          {comparison{subjects: []*subject{gpu(1, "a", host, 10), gpu(2, "a", host, 100)}}, SameModel, 40},
		"the link":               {comparison{subjects: []*subject{gpu(1, "a", host, 10)}}, Attributes, 15},
		"peers over PCIe":        {comparison{subjects: []*subject{gpu(1, "a", peer, 10)}}, "", 0},
		"peers with a link":      {comparison{subjects: []*subject{linked}}, Attributes, 15},
		"the same power cap":     {comparison{subjects: []*subject{gpu(1, "a", matrix, 10)}, saved: earlier(matrix, 700)}, Earlier, 80},
		"another power cap":      {comparison{subjects: []*subject{gpu(1, "a", matrix, 10)}, saved: earlier(matrix, 500)}, "", 0},
		"other peers than ever":  {comparison{subjects: []*subject{gpu(1, "a", peer, 10)}, saved: earlier(peer, 700)}, "", 0},
		"the same peers as ever": {comparison{subjects: []*subject{gpu(1, "a", peer, 10)}, saved: earlier(peer, 700), wholeNode: true}, Earlier, 40},
	} {
		test.thresholds = DefaultThresholds
		s := test.subjects[0]
		test.judge(s)
		f := slices.Concat(s.result.Test(source.BandwidthTest).Figures, s.result.Test(source.LoadTest).Figures)[0]
		if failed := s.result.Outcome() == source.TestFailed; f.Basis != test.basis || f.Least != test.least || failed != (test.least > 0) {
			t.Errorf("%s: got %+v", name, s.result)
		}
	}
}
