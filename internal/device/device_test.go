package device_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
)

func gpu(bus uint8) device.Device { return device.Device{Key: device.GPU(device.Address{Bus: bus})} }

func partition(bus uint8, n int32) device.Device {
	d := gpu(bus)
	d.Partition = n
	return d
}

func TestAddressesParseInEverySpelling(t *testing.T) {
	for input, want := range map[string]string{
		"0000:0C:00.0": "0000:0c:00.0", "00000000:00:06.0": "0000:00:06.0", "10000:e1:1f.7": "10000:e1:1f.7", "0c:00.0": "0000:0c:00.0",
	} {
		if a, err := device.ParseAddress(input); err != nil || a.String() != want {
			t.Errorf("ParseAddress(%q) = %v, %v; want %s", input, a, err, want)
		}
	}
	for _, input := range []string{"", "3", "0000:0c:00", "0000:0c:20.0", "0000:0c:00.8", "0:0:0:0.0", "0000:100:00.0"} {
		if a, err := device.ParseAddress(input); err == nil {
			t.Errorf("ParseAddress(%q) = %v, want an error", input, a)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add("0000:0c:00.0")
	f.Add("10000:ff:1f.7")
	f.Add("ffffffff:1:2.3")
	f.Fuzz(func(t *testing.T, s string) {
		if a, err := device.ParseAddress(s); err == nil {
			if want := fmt.Sprintf("%04x:%02x:%02x.%x", a.Domain, a.Bus, a.Device, a.Function); a.String() != want {
				t.Errorf("%s is spelt %s", want, a)
			}
			if again, err := device.ParseAddress(a.String()); err != nil || again != a {
				t.Errorf("%q parses to %v, which parses to %v, %v", s, a, again, err)
			}
		}
	})
}

func TestIndexesNeverShift(t *testing.T) {
	var inventory device.Inventory
	for _, step := range []struct {
		seen []device.Device
		want string
	}{
		{[]device.Device{gpu(9), gpu(3), gpu(5)}, "[0:3 1:5 2:9]"},
		{[]device.Device{gpu(9), gpu(3)}, "[0:3 1:5-lost 2:9]"},
		{[]device.Device{gpu(9), gpu(3), gpu(1)}, "[0:3 1:5-lost 2:9 3:1]"},
		{[]device.Device{gpu(1), gpu(3), partition(5, 1), partition(5, 0), gpu(9)}, "[0:3 1:5 1:5/0 1:5/1 2:9 3:1]"},
		{[]device.Device{gpu(1), gpu(3), gpu(5), gpu(9)}, "[0:3 1:5 2:9 3:1]"},
	} {
		var got []string
		for _, s := range inventory.Update([]device.Sighting{{By: "kernel", Devices: step.seen}}) {
			text := fmt.Sprintf("%d:%d", s.Index, s.PCI.Bus)
			if s.IsPartition() {
				text += fmt.Sprintf("/%d", s.Partition)
			}
			if s.Lost {
				text += "-lost"
			}
			got = append(got, text)
		}
		if fmt.Sprint(got) != step.want {
			t.Errorf("got %v, want %s", got, step.want)
		}
	}
}

func TestSightingsMergeByAddressAndTheFirstWins(t *testing.T) {
	kernel, runtime := gpu(3), gpu(3)
	kernel.Name = "board\xff"
	runtime.Name = "runtime's name"
	runtime.UUID = "abc"
	slots := new(device.Inventory).Update([]device.Sighting{
		{By: "kernel", Devices: []device.Device{kernel}}, {By: "hip", Devices: []device.Device{runtime}},
	})
	if len(slots) != 1 || slots[0].Name != "board\uFFFD" || slots[0].UUID != "abc" || !slices.Equal(slots[0].SeenBy, []string{"kernel", "hip"}) {
		t.Errorf("got %+v", slots)
	}
}

func TestTheDeviceListIsBounded(t *testing.T) {
	var many []device.Device
	for n := range uint32(device.MaxDevices + 10) {
		many = append(many, device.Device{Key: device.GPU(device.Address{Domain: n})})
	}
	if slots := new(device.Inventory).Update([]device.Sighting{{Devices: many}}); len(slots) != device.MaxDevices {
		t.Errorf("%d devices are listed", len(slots))
	}
}
