package module_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestEachReleaseGivesTrueValuesOrNone(t *testing.T) {
	type ids = []field.ID
	for _, c := range []struct {
		release        int
		noBootstrap    bool
		version, unit  string
		name           string
		served, absent ids
	}{
		{release: 602, name: "6.2", served: ids{801, 802, 803, 806, 807, 810, 813}, absent: ids{800, 804, 805}},
		{release: 602, noBootstrap: true, name: "6.2", served: ids{801, 803, 806, 813}, absent: ids{800, 805}},
		{release: 603, name: "6.3", served: ids{800, 801, 805, 806, 809}, absent: ids{811, 813}},
		{release: 604, name: "6.4", served: ids{800, 806, 812, 813}, absent: ids{814, 815, 818}},
		{release: 604, noBootstrap: true, name: "before 7.0", served: ids{800, 812}, absent: ids{806, 815}},
		{release: 700, name: "7.0 or 7.1", served: ids{800, 805, 806, 810, 818, 853}, absent: ids{814, 815, 817, 829}},
		{release: 700, noBootstrap: true, name: "7.0 or 7.1", served: ids{800, 806, 853}, absent: ids{814}},
		{release: 702, name: "7.2 to 7.12", served: ids{800, 801, 853}, absent: ids{806, 814, 815, 854}},
		{release: 702, version: "7.2.1-43", name: "7.2)", served: ids{800, 806, 807, 808, 809, 810, 811}, absent: ids{815}},
		{release: 702, unit: "second", name: "7.2 to 7.12", served: ids{806}, absent: ids{815}},
		{release: 702, noBootstrap: true, name: "7.2 or later", served: ids{800, 853}, absent: ids{806}},
		{release: 713, name: "7.13", served: ids{800}, absent: ids{806}},
		{release: 714, name: "7.14 or later", served: ids{800, 853}, absent: ids{806, 814, 815}},
		{release: 714, unit: "millisecond", name: "7.14 or later", served: ids{806, 807, 808, 809, 810}, absent: ids{814, 815, 817}},
		{release: 1002, version: "10.2.0", name: "7.14 or later", served: ids{800}, absent: ids{806, 814, 815}},
		{release: 1003, version: "10.3.0\n", name: "10.3 or later", served: ids{801, 802, 803, 806, 810, 814, 815, 817, 853}},
		{release: 1003, unit: "millisecond", name: "7.14 or later", served: ids{802, 806, 853}, absent: ids{814}},
		{release: 700, version: "10.3.0", name: "7.0 or 7.1", served: ids{806}, absent: ids{814}},
	} {
		t.Run(fmt.Sprintf("%d %s %s", c.release, c.name, c.unit), func(t *testing.T) {
			h := prepare(t, moduletest.Options{Release: c.release, NoBootstrap: c.noBootstrap})
			h.Write(".info/version", c.version)
			h.config.RateUnit = c.unit
			h.start().want("TTT", c.served...)
			h.want("---", c.absent...)
			if d := h.await(source.Ready, "(ROCm "+c.name); d.Restarts != 0 {
				t.Errorf("the module was made to crash: %v", h.logs.All())
			}
		})
	}
}

func TestAValueIsNeverServedUnderAnotherDevicesName(t *testing.T) {
	withoutIDs := func(devices []device.Device) []device.Device {
		for i := range devices {
			devices[i].KFDGPUID = 0
		}
		return devices
	}
	three, mixed := gpus(1, 1, 1), gpus(1, 2, 1)
	type options = moduletest.Options
	for name, c := range map[string]struct {
		options options
		daemon  []device.Device // if it sees others than the doubles do
		pattern string
	}{
		"partitions in 6.4":               {options: options{Release: 604, Devices: mixed}, pattern: "T-TTT"},
		"partitions in 7.0":               {options: options{Devices: mixed}, pattern: "T-TTT"},
		"partitions of unknown KFD id":    {options: options{Devices: withoutIDs(gpus(2, 2))}, pattern: "-TT-TT"},
		"a whole GPU after partitions":    {options: options{Release: 714, Devices: mixed}, pattern: "T-TT-"},
		"6.3 does not need AMD SMI":       {options: options{Release: 603, SMIStatus: 34}, pattern: "TTT"},
		"a container hides a GPU":         {options: options{Release: 702, Devices: three[1:]}, daemon: three, pattern: "-TT"},
		"the module's table stops short":  {options: options{Release: 702, KFDInfoFails: three[1].Key}, pattern: "T--"},
		"no AMD SMI in 7.0":               {options: options{NoSMI: true}, pattern: "--T"},
		"no AMD SMI in 7.2":               {options: options{Release: 702, NoSMI: true}, pattern: "--T"},
		"no AMD SMI and no KFD ids":       {options: options{NoSMI: true, Devices: withoutIDs(gpus(1, 1))}, pattern: "--"},
		"one GPU with nothing to help it": {options: options{NoSMI: true, NoBootstrap: true, Devices: withoutIDs(gpus(1))}, pattern: "T"},
	} {
		t.Run(name, func(t *testing.T) {
			h := prepare(t, c.options)
			if c.daemon != nil {
				h.devices = c.daemon
			}
			h.start().want(c.pattern, field.ActiveWaves, field.Occupancy)
		})
	}
}

func TestADeviceThatTheModuleMistakesIsDropped(t *testing.T) {
	h := prepare(t, moduletest.Options{})
	h.devices[1].KFDGPUID = 1234
	h.start().want("T-T", field.ActiveWaves)
}

func TestCountersAreServedOnlyWhereTheArchitectureHasThem(t *testing.T) {
	for release, patterns := range map[int]map[field.ID]string{
		700: {802: "TTT-T", 804: "TT---", 807: "TT---", 811: "T----", 829: "-T---"},
		702: {802: "TTTTT", 804: "TT-TT"}, // it refuses what it lacks
	} {
		h := prepare(t, moduletest.Options{Release: release, Devices: gpus(1, 1, 1, 1, 1)})
		for i, architecture := range []string{"gfx90a:xnack-", "gfx950", "gfx1201", "gfx1151", ""} {
			h.devices[i].Architecture = architecture
		}
		h.start()
		for id, pattern := range patterns {
			h.want(pattern, id)
		}
	}
}

func TestAnErrorCodeIsNotAValue(t *testing.T) {
	for _, release := range []int{700, 702} {
		h := prepare(t, moduletest.Options{Release: release}).start()
		h.Fault("get", "refuse")
		h.want("---", field.ActiveWaves, field.EngineActive, field.MemoryReadRate)
		h.Heal()
		h.want("TTT", field.ActiveWaves, field.EngineActive)
	}
}

func TestFiveIsAValueWhereErrorsHaveAStatus(t *testing.T) {
	h := prepare(t, moduletest.Options{Release: 702}).start()
	h.Fault("get", "five")
	if got := h.read(field.ActiveWaves)[h.pairs(field.ActiveWaves)[0]]; got != source.Float(5) {
		t.Errorf("got %v", got)
	}
}

func TestEveryFieldOfMoreThan128DevicesIsServedInSmallCalls(t *testing.T) {
	testenv.Slow(t)
	h := prepare(t, moduletest.Options{Devices: gpus(slices.Repeat([]int{8}, 17)...)}).start()
	h.want(strings.Repeat("-TTTTTTTT", 17), 800, 801, 802, 803, 804, 805, 806, 807, 808, 809, 810, 811, 812, 813, 818, 819, 820, 821, 853)
	for _, call := range h.Calls("get") {
		var count int
		if _, err := fmt.Sscanf(call, "get %d", &count); err != nil || count > 6 {
			t.Fatalf("the library was called with %q", call)
		}
	}
}

func TestAKnownUnitOutranksTheSetting(t *testing.T) {
	h := prepare(t, moduletest.Options{Release: 700})
	h.config.RateUnit = "millisecond"
	h.start().want("TTT", field.MemoryReadRate)
	if findings := h.Describe().Findings; len(findings) != 1 || findings[0].Code != "profiler_rate_unit_ignored" {
		t.Errorf("the findings are %v", findings)
	}
}

func TestCallsComeInOneOrderWhateverTheRequest(t *testing.T) {
	var orders [][]string
	for _, ids := range [][]field.ID{{853, 808, 802, 801, 807, 811}, {801, 811, 807, 853, 802, 808}} {
		h := prepare(t, moduletest.Options{Release: 702, Devices: gpus(1)})
		h.config.RateUnit = "second"
		h.start().read(ids...)
		orders = append(orders, h.Calls("get")[1:]) // the first is the warm-up
	}
	want := []string{"get 2 0:801", "get 1 0:807", "get 1 0:808", "get 1 0:811", "get 1 0:853"}
	if !slices.Equal(orders[0], want) || !slices.Equal(orders[1], want) {
		t.Errorf("the calls are %q, want %q", orders, want)
	}
}

func TestAGPUThatTheSDKLacksGetsNoOtherGPUsCounters(t *testing.T) {
	for _, release := range []int{700, 702} {
		h := prepare(t, moduletest.Options{Release: release})
		h.Write("sdk_lacks_node", fmt.Sprint(h.devices[1].KFDNode.Value))
		h.start().want("T-T", field.ActiveWaves)
	}
	prepare(t, moduletest.Options{Release: 702, Without: "rocprofiler_query_available_agents"}).start().want("---", field.ActiveWaves)
}

func TestTheNewestReleaseNumbersWholeGPUsAfterPartitions(t *testing.T) {
	h := prepare(t, moduletest.Options{Release: 1003, Devices: gpus(1, 2, 1)})
	h.Write(".info/version", "10.3.0")
	h.start().want("T-TTT", field.ActiveWaves)
}
