package health

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// verdictCases are readings of one GPU. Those that pass are of machines that are sound.
var verdictCases = map[string]struct {
	readings values
	status   Status
	rules    string
}{
	"the driver asks for a reset":      {values{field.RecoveryAction: field.RecoveryReset}, Fail, "recovery_required"},
	"for a reboot":                     {values{field.RecoveryAction: field.RecoveryReboot}, Fail, "recovery_required"},
	"for a drain and a reset":          {values{field.RecoveryAction: field.RecoveryDrainAndReset}, Fail, "recovery_required"},
	"for a drain of peer traffic":      {values{field.RecoveryAction: field.RecoveryDrainPeers}, Warn, "recovery_advised"},
	"for something new":                {values{field.RecoveryAction: 9}, Warn, "recovery_advised"},
	"SRAM errors past the limit":       {values{field.SRAMThresholdExceeded: 1}, Fail, "sram_errors"},
	"a fabric that refused":            {values{field.FabricState: 3, field.FabricStatus: 999}, Fail, "fabric_not_ready"},
	"an unhealthy route":               {values{field.FabricFault[2]: 1}, Fail, "fabric_unhealthy"},
	"degraded bandwidth":               {values{field.FabricFault[0]: 1, field.FabricFault[6]: 1}, Warn, "fabric_degraded"},
	"the power brake":                  {values{field.ThrottledBrake: 1, field.ThrottledOther: 1}, Warn, "power_brake"},
	"deferred errors":                  {values{field.ECCDeferred: 3}, Warn, "deferred_errors"},
	"176 pages of 128":                 {values{field.RetiredPages: 176, field.RetiredPageLimit: 128}, Fail, "retired_pages_exhausted retired_pages"},
	"116 pages of 128":                 {values{field.RetiredPages: 116, field.RetiredPageLimit: 128}, Warn, "retired_pages"},
	"61 pages and no limit":            {values{field.RetiredPages: 61}, Warn, "retired_pages"},
	"112 pages of 128":                 {values{field.RetiredPages: 112, field.RetiredPageLimit: 128}, Pass, ""},
	"a slowdown with no reason":        {values{field.ThrottledOther: 1}, Pass, ""},
	"a board with a switch":            {values{field.FabricState: 3, field.FabricStatus: 0, field.FabricFault[2]: 0, field.RecoveryAction: 0}, Pass, ""},
	"a guest with limits of 0":         {values{field.RetiredPages: 0, field.RetiredPageLimit: 0, field.Temperature: 0, field.GPUCriticalTemperature: 0}, Pass, ""},
	"a busy APU with no PCIe link":     {values{field.Utilization: 100, field.EdgeTemperature: 90e3}, Pass, ""},
	"a guest that sees only a width":   {values{field.Utilization: 100, field.PCIeWidth: 1}, Pass, ""},
	"a consumer card that saves lanes": {values{field.Utilization: 0, field.PCIeWidth: 1, field.PCIeMaxWidth: 16}, Pass, ""},
	"a hot spot below its limit":       {values{field.JunctionTemperature: 90e3, field.ThrottledThermal: 0}, Pass, ""},
}

func TestReadingsGiveTheirVerdicts(t *testing.T) {
	for name, c := range verdictCases {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(n *node) {
				n.give(0, c.readings)
				n.restart()
				n.after(slowest, c.status, strings.Fields(c.rules)...)
			})
		})
	}
}

func TestAGuestWithOnlyItsMemoryAndAPartitionedGPUPass(t *testing.T) {
	onGPUs(t, 2, values{field.MemoryUsed: 1 << 30}, func(n *node) {
		n.set(field.Power, source.Absent(source.Unsupported, ""))
		n.src.Change(func(d *source.Description) {
			d.Devices = append(d.Devices, device.Device{Key: device.Key{PCI: sourcetest.GPU(1).PCI}, Vendor: device.AMD})
		})
		n.restart()
		n.after(5*time.Minute, Pass)
		if gpus := n.Report().GPUs; len(gpus) != 2 || gpus[0].Components[Links] != Unknown {
			t.Errorf("got %+v", gpus)
		}
	})
}

func TestAFabricThatIsNotJoinedFailsAfterItsGrace(t *testing.T) {
	onGPUs(t, 2, values{field.FabricState: field.FabricCompleted, field.FabricStatus: 0}, func(n *node) {
		n.give(0, values{field.FabricState: 2})
		n.after(time.Minute, Pass)
		n.after(2*time.Minute, Fail, "fabric_not_ready")
		n.restart()
		n.after(3*time.Second, Fail, "fabric_not_ready")
		n.give(0, values{field.FabricState: field.FabricCompleted})
		n.after(slowest, Pass)
	})
}

func TestTheFirstFaultsPagesAreNoTrend(t *testing.T) {
	onGPUs(t, 2, values{field.RetiredPages: 0, field.RetiredPageLimit: 128}, func(n *node) {
		n.give(0, values{field.RetiredPages: 16})
		n.after(5*time.Minute, Pass)
		n.restart()
		n.after(slowest, Pass)
		n.give(0, values{field.RetiredPages: 32})
		n.after(time.Minute, Warn, "retired_pages_rising")
	})
}

func TestAnOperatorsCountOfPagesHoldsWhateverTheLimit(t *testing.T) {
	onGPUs(t, 2, values{field.RetiredPages: 0, field.RetiredPageLimit: 128}, func(n *node) {
		given, _ := ParseThresholds(map[string]string{"retired-pages": "10", "new-pages": "4"})
		n.Configure(given, 0)
		n.give(0, values{field.RetiredPages: 16})
		n.after(time.Minute, Warn, "retired_pages", "retired_pages_rising")
	})
}

// setLinks gives a GPU six links, of which some are up.
func (n *node) setLinks(gpu, up int) {
	for link, id := range field.LinkUp[:6] {
		n.give(gpu, values{id: int64(min(1, max(0, up-link)))})
	}
}

func TestLinksThatWereNeverUpCountOnlyAgainstTwins(t *testing.T) {
	for name, c := range map[string]struct {
		up   []int
		dead bool
	}{
		"two dead among eight":      {[]int{4, 6, 6, 6, 6, 6, 6, 6}, true},
		"all dead among eight":      {[]int{0, 6, 6, 6, 6, 6, 6, 6}, true},
		"no bridges":                {[]int{0, 0, 0, 0}, false},
		"links unused by design":    {[]int{4, 4, 4, 4}, false},
		"a fifth card, unbridged":   {[]int{0, 6, 6, 6, 6}, false},
		"a guest with half a board": {[]int{4, 5, 5, 4}, false},
		"too few to compare":        {[]int{4, 6}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onGPUs(t, len(c.up), nil, func(n *node) {
				n.describe(func(d *device.Device) { d.Traits.LinkPorts = 0 })
				for gpu, up := range c.up {
					n.setLinks(gpu, up)
				}
				n.restart()
				if c.dead {
					n.after(slowest, Fail, "link_down")
				} else {
					n.after(time.Minute, Pass)
				}
			})
		})
	}
}

func TestALinkThatWasUpStaysDownAcrossARestartUntilPartitioningTurnsItOff(t *testing.T) {
	onNode(t, func(n *node) {
		n.describe(func(d *device.Device) { d.Traits.LinkPorts = 0 })
		n.setLinks(0, 6)
		n.restart()
		n.after(slowest, Pass)
		n.setLinks(0, 5)
		n.restart()
		n.after(slowest, Fail, "link_down")
		for _, id := range field.LinkUp {
			n.set(id, source.Absent(source.Unsupported, ""))
		}
		n.after(slowest, Pass)
		n.setLinks(0, 0)
		n.after(5*time.Minute, Pass)
	})
}

func TestThrottlingIsGivenInSeconds(t *testing.T) {
	onGPUs(t, 2, values{field.AccumulationCounter: 0, field.ThermalResidency: 0, field.HBMResidency: 0}, func(n *node) {
		pass(time.Second / 2)
		n.evaluate() // so that the tick is timed from the counter's last reading at rest
		for second := range int64(40) {
			throttled := 2000 * min(second, 24) // a tick of half a millisecond
			n.give(0, values{field.AccumulationCounter: 2000 * (second + 1), field.ThermalResidency: throttled, field.HBMResidency: throttled / 2})
			pass(time.Second)
		}
		n.after(0, Warn, "thermal_throttling")
		n.wantEvidence("throttled by heat for 24 s of the last minute")
	})
	onGPUs(t, 2, values{field.ThrottledThermal: 0}, func(n *node) {
		pass(time.Second / 2)
		n.give(0, values{field.ThrottledThermal: 1})
		pass(24 * time.Second)
		n.give(0, values{field.ThrottledThermal: 0})
		n.after(5*time.Second, Warn, "thermal_throttling")
		// The flag is read and judged on the same tick, in either order, so each edge may be seen a second late.
		if got := n.gpu(0).Faults[0].Evidence; !regexp.MustCompile(`^throttled by heat for 2[345] s of the last minute$`).MatchString(got) {
			t.Errorf("the evidence is %q", got)
		}
		n.after(time.Minute, Pass)
	})
}

func TestAGPUThatHangsItsLibraryFailsAloneAndAPendingOneIsUnknown(t *testing.T) {
	onNode(t, func(n *node) {
		n.set(field.Power, source.Absent(source.Pending, ""))
		n.after(5*time.Minute, Unknown)
		n.src.Change(func(d *source.Description) { d.Devices[0].Hung = true })
		n.after(2*time.Second, Fail, "not_answering")
	})
}

func TestAHungLibraryIsAFaultOfTheNode(t *testing.T) {
	onNode(t, func(n *node) {
		n.standby.Change(func(d *source.Description) {
			d.Devices = nil
			d.Hung = true
		})
		n.after(2*time.Second, Pass)
		n.wantNode(Warn, "source_hung")
		n.src.Change(func(d *source.Description) { d.Hung = true })
		pass(2 * time.Second)
		n.wantNode(Fail, "library_hung", "source_hung")
		n.src.Change(func(d *source.Description) { d.Hung = false })
		pass(2 * time.Second)
		n.wantNode(Warn, "source_hung")
	})
}

func TestAnUnreadKernelLogIsABlindSpot(t *testing.T) {
	for state, blind := range map[source.State]bool{source.Ready: false, source.Starting: false, source.Disabled: true, source.NotInstalled: true} {
		spots := blindSpots([]telemetry.SourceStatus{{Description: source.Description{Name: kernelLog, State: state, Detail: "grant it"}}})
		if got := len(spots) == 1 && strings.HasSuffix(spots[0], "grant it"); got != blind {
			t.Errorf("%v: %q", state, spots)
		}
	}
}
