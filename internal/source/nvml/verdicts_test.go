package nvml

import (
	"slices"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
)

func fabricFault(name string) field.ID {
	return field.FabricFault[slices.Index(field.FabricFaults, name)]
}

func TestTheDriversVerdictsAreServed(t *testing.T) {
	double := nvmltest.Build(t)
	s := open(double)
	expect(t, s, server, map[field.ID]string{field.RecoveryAction: "0", field.SRAMThresholdExceeded: "0", field.FabricState: "not supported"})
	expect(t, s, desktop, map[field.ID]string{field.RecoveryAction: "not supported", field.SRAMThresholdExceeded: "not supported"})

	double.Set("recovery", 2)
	double.Set("sram", 1)
	double.Set("fabric", 2)
	expect(t, s, server, map[field.ID]string{
		field.RecoveryAction: "2", field.SRAMThresholdExceeded: "1",
		field.FabricState: "2", field.FabricStatus: "not supported", fabricFault("unhealthy"): "not supported",
	})
}

func TestTheFabricIsReadInEachVersionOfTheCall(t *testing.T) {
	for version, want := range map[int][]string{
		3: {"1", "0", "0", "not supported", "1", "0", "1"},
		2: {"1", "0", "0", "not supported", "1", "not supported", "not supported"},
		1: slices.Repeat([]string{"not supported"}, 7),
	} {
		var without []string
		if version == 1 {
			without = []string{"nvmlDeviceGetGpuFabricInfoV"}
		}
		double := nvmltest.Build(t, without...)
		double.Set("fabric", 3)
		double.Set("fabric_version", version)
		double.Set("fabric_faulty", 1)
		values := map[field.ID]string{field.FabricState: "3", field.FabricStatus: "0"}
		for row, id := range field.FabricFault {
			values[id] = want[row]
		}
		expect(t, open(double), server, values)
	}
}

func TestThePowerBrakeIsToldFromOtherSlowdowns(t *testing.T) {
	double := nvmltest.Build(t)
	s := open(double)
	for reasons, want := range map[int][2]string{0x88: {"1", "0"}, 0x08: {"0", "1"}, 0x48: {"0", "0"}, 0x04: {"0", "0"}} {
		double.Set("reasons", reasons)
		expect(t, s, server, map[field.ID]string{field.ThrottledBrake: want[0], field.ThrottledOther: want[1]})
	}
}

func TestACoolGPUIsNotThrottledByHeat(t *testing.T) {
	double := nvmltest.Build(t)
	s := open(double)
	for _, c := range []struct {
		reasons, margin int
		want            string
	}{
		{reasons: 0x20, margin: 40, want: "0"},
		{reasons: 0x20, margin: 9, want: "0"},
		{reasons: 0x20, margin: 8, want: "1"},
		{reasons: 0x20, margin: -2, want: "1"},
		{reasons: 0x48, margin: 40, want: "1"},
		{reasons: 0x04, margin: 0, want: "0"},
	} {
		double.Set("reasons", c.reasons)
		double.Set("margin", c.margin)
		expect(t, s, server, map[field.ID]string{field.ThrottledThermal: c.want})
	}
}

func TestADriverThatGivesNoMarginIsBelievedAboutHeat(t *testing.T) {
	double := nvmltest.Build(t, "nvmlDeviceGetMarginTemperature")
	double.Set("reasons", 0x20)
	expect(t, open(double), server, map[field.ID]string{field.ThrottledThermal: "1"})
}

func TestLinksThatAreOffByDesignAreAbsent(t *testing.T) {
	double := nvmltest.Build(t)
	double.Set("mig", 1)
	double.Set("capability", 121)
	expect(t, open(double), server, map[field.ID]string{
		field.LinkUp[0]: "not supported", field.LinkErrors[1]: "not supported",
		field.PCIeWidth: "not supported", field.PCIeSpeed: "not supported",
	})
}

func TestBlackwellCountsLinkRecoveriesUnderAnotherID(t *testing.T) {
	double := nvmltest.Build(t)
	double.Set("capability", 100)
	expect(t, open(double), server, map[field.ID]string{field.LinkErrors[1]: "60", field.LinkErrors[0]: "not supported"})
}
