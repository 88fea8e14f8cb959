package device_test

import (
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/devicetest"
)

func spell(slots []device.Slot) string {
	var words []string
	for _, s := range slots {
		words = append(words, strings.TrimPrefix(s.String(), "0000:")+map[bool]string{true: "=lost"}[s.Lost])
	}
	return strings.Join(words, " ")
}

func TestASnapshotNeverOutvotesTheKernel(t *testing.T) {
	var inv device.Inventory
	for _, step := range []struct{ kernel, snapshot, want string }{
		{"0c:00.0", "0c:00.0 2c:00.0", "0c:00.0 2c:00.0"},
		{"", "0c:00.0 2c:00.0", "0c:00.0=lost 2c:00.0"},
		{"0c:00.0=SPX", "0c:00.0/0 0c:00.0/1", "0c:00.0 2c:00.0=lost"},
		{"0c:00.0=DPX 0c:00.0/0 0c:00.0/1", "0c:00.0/0 0c:00.0/5", "0c:00.0 0c:00.0/0 0c:00.0/1 2c:00.0=lost"},
		{"0c:00.0=CPX", "0c:00.0/5", "0c:00.0 0c:00.0/5 2c:00.0=lost"},
		{"", "0c:00.0/5", "0c:00.0=lost 2c:00.0=lost"},
	} {
		slots := inv.Update([]device.Sighting{
			{By: "kernel", Devices: devicetest.Parse(t, "", step.kernel)},
			{By: "hip", Devices: devicetest.Parse(t, "gfx942", step.snapshot), Snapshot: true},
		})
		if got := spell(slots); got != step.want || slots[0].Architecture != "gfx942" {
			t.Errorf("%+v: got %s with architecture %q", step, got, slots[0].Architecture)
		}
	}
}

func TestAPartsMemoryIsNotTakenForTheWholeGPUs(t *testing.T) {
	for _, seen := range devicetest.Parse(t, "gfx942", "0c:00.0 0c:00.0/0") {
		seen.MemoryBytes = 24 << 30
		seen.KFDNode = device.Some(2)
		slots := new(device.Inventory).Update([]device.Sighting{{Devices: devicetest.Parse(t, "", "0c:00.0=CPX")}, {Devices: []device.Device{seen}, Snapshot: true}})
		if slots[0].MemoryBytes != 0 || slots[0].KFDNode.Known {
			t.Errorf("%v gives %+v", seen.Key, slots[0])
		}
	}
}
