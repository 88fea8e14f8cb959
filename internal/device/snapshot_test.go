package device

import (
	"fmt"
	"strings"
	"testing"
)

// listed reads devices such as "0c:00.0", "0c:00.0/1" and "0c:00.0=CPX".
func listed(t *testing.T, architecture, text string) (devices []Device) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		word, mode, _ := strings.Cut(word, "=")
		word, partition, _ := strings.Cut(word, "/")
		a, err := ParseAddress(word)
		if err != nil {
			t.Fatal(err)
		}
		d := Device{Key: GPU(a), ComputePartition: mode, Partitioned: mode != "" && mode != "SPX", Architecture: architecture}
		_, _ = fmt.Sscan(partition, &d.Partition)
		devices = append(devices, d)
	}
	return devices
}

func spell(slots []Slot) string {
	var words []string
	for _, s := range slots {
		words = append(words, strings.TrimPrefix(s.String(), "0000:")+map[bool]string{true: "=lost"}[s.Lost])
	}
	return strings.Join(words, " ")
}

func TestPartitionsAreToldFromPCIFunctions(t *testing.T) {
	for name, c := range map[string]struct{ architecture, seen, kernel, want string }{
		"undivided":               {"gfx942", "0c:00.0", "0c:00.0=SPX", "0c:00.0"},
		"in the function bits":    {"gfx942", "0c:00.1 0c:00.0", "0c:00.0 0c:00.0/0 0c:00.0/1", "0c:00.0/0 0c:00.0/1"},
		"in the top bits":         {"gfx942", "0c:00.0/1 0c:00.0/0", "", "0c:00.0/0 0c:00.0/1"},
		"nowhere":                 {"gfx942", "0c:00.0 0c:00.0", "", "0c:00.0/0 0c:00.0/1"},
		"only the first is given": {"gfx942", "0c:00.0", "0c:00.0=CPX", "0c:00.0/0"},
		"only the last is given":  {"gfx942", "0c:00.7", "", "0c:00.0/7"},
		"a real function":         {"gfx942", "0c:02.1", "0c:02.1", "0c:02.1"},
		"a chip without any":      {"gfx1101", "0c:02.0 0c:02.1", "", "0c:02.0 0c:02.1"},
		"functions printed as 0":  {"gfx1101", "0c:02.0 0c:02.0", "0c:02.0 0c:02.1", "0c:02.0 0c:02.1"},
		"one function shown as 0": {"gfx1101", "0c:02.0", "0c:02.3", "0c:02.3"},
		"listed twice":            {"gfx90a", "0c:00.0 0c:00.0", "0c:00.0", "0c:00.0"},
	} {
		var slots []Slot
		for _, d := range Locate(listed(t, c.architecture, c.seen), listed(t, "", c.kernel)) {
			slots = append(slots, Slot{Device: d})
		}
		if got := spell(slots); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestASnapshotNeverOutvotesTheKernel(t *testing.T) {
	var inv Inventory
	for _, step := range []struct{ kernel, snapshot, want string }{
		{"0c:00.0", "0c:00.0 2c:00.0", "0c:00.0 2c:00.0"},
		{"", "0c:00.0 2c:00.0", "0c:00.0=lost 2c:00.0"},
		{"0c:00.0=SPX", "0c:00.0/0 0c:00.0/1", "0c:00.0 2c:00.0=lost"},
		{"0c:00.0=DPX 0c:00.0/0 0c:00.0/1", "0c:00.0/0 0c:00.0/5", "0c:00.0 0c:00.0/0 0c:00.0/1 2c:00.0=lost"},
		{"0c:00.0=CPX", "0c:00.0/5", "0c:00.0 0c:00.0/5 2c:00.0=lost"},
		{"", "0c:00.0/5", "0c:00.0=lost 2c:00.0=lost"},
	} {
		slots := inv.Update([]Sighting{
			{By: "kernel", Devices: listed(t, "", step.kernel)},
			{By: "hip", Devices: listed(t, "gfx942", step.snapshot), Snapshot: true},
		})
		if got := spell(slots); got != step.want || slots[0].Architecture != "gfx942" {
			t.Errorf("%+v: got %s with architecture %q", step, got, slots[0].Architecture)
		}
	}
}

func TestAPartsMemoryIsNotTakenForTheWholeGPUs(t *testing.T) {
	for _, seen := range listed(t, "gfx942", "0c:00.0 0c:00.0/0") {
		seen.MemoryBytes, seen.KFDNode = 24<<30, Some(2)
		slots := new(Inventory).Update([]Sighting{{Devices: listed(t, "", "0c:00.0=CPX")}, {Devices: []Device{seen}, Snapshot: true}})
		if slots[0].MemoryBytes != 0 || slots[0].KFDNode.Known {
			t.Errorf("%v gives %+v", seen.Key, slots[0])
		}
	}
}
