package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

type integers = map[field.ID]int64

// notServed marks a field that must be absent.
const notServed = int64(-1)

// tableChips gives the chip behind each table whose revision does not settle
// its meaning, and where that chip departs from the units in the kernel's header.
var tableChips = map[string]struct {
	deviceID string
	quirks   integers
}{
	"v1.0":          {"0x66a1", integers{field.Energy: notServed}},
	"v1.1":          {"0x740f", nil},
	"v1.2":          {"0x740f", nil},
	"v1.3-mi100-a":  {"0x738c", integers{field.Energy: 59231e6}},
	"v1.3-mi100-b":  {"0x738c", integers{field.Energy: 59601e6}},
	"v1.3-rx6900xt": {"0x73bf", integers{field.Energy: 17691682e3}},
	"v1.3-rx7600s":  {"0x7480", integers{field.GPUClock: 0, field.ThrottledThermal: 0}},
	"v1.3-rx9070":   {"0x7550", nil},
	"v1.3-rx7800xt": {"0x747e", nil},
	// The next two captures do not state their model. They look like RDNA2 and Van Gogh.
	"v1.3-dgpu": {"0x73ff", integers{field.Energy: 3284043806e3}},
	"v2.2-apu": {"0x163f", integers{
		field.Power: 18844e3, field.ThrottledPower: 1, field.ThrottledThermal: 0, field.DecoderUtilization: notServed,
		field.Utilization: notServed, // 100 is 1 % or 100 %, depending on the firmware
	}},
	"v3.0-strixpoint": {"0x150e", integers{field.Power: 9839e3, field.Utilization: notServed}},
	"v2.1-phoenix":    {"0x15bf", integers{field.Power: 3401e3, field.Utilization: 0, field.DecoderUtilization: notServed}},
	"v2.2-cezanne": {"0x1638", integers{
		field.Utilization: 0, field.MemoryClock: notServed, field.DecoderUtilization: notServed,
	}},
	"v3.0-strixhalo": {"0x1586", integers{field.Power: 12814e3}},
}

// rawTable holds the elements of each member, with all ones as notServed.
type rawTable map[string][]int64

func readRawTable(t *testing.T, path string) rawTable {
	raw := rawTable{}
	for name, text := range readJSON[map[string]json.RawMessage](t, path) {
		name = strings.TrimPrefix(name, "xcp_stats[0].")
		for _, digits := range regexp.MustCompile(`\d+`).FindAllString(string(text), -1) {
			n, err := strconv.ParseInt(digits, 10, 64)
			if err != nil || n == 0xffff || n == 0xffffffff {
				n = notServed
			}
			raw[name] = append(raw[name], n)
		}
	}
	return raw
}

// first scales the first element of the first member that has at least a lowest value.
func (raw rawTable) first(lowest, scale int64, names ...string) int64 {
	for _, name := range names {
		if n := raw.at(name, 0, scale); n >= lowest {
			return n
		}
	}
	return notServed
}

func (raw rawTable) at(name string, i int, scale int64) int64 {
	if i >= len(raw[name]) || raw[name][i] == notServed {
		return notServed
	}
	return raw[name][i] * scale
}

func (raw rawTable) total(names ...string) (sum, n int64) {
	for _, name := range names {
		for _, v := range raw[name] {
			if v != notServed {
				sum += v
				n++
			}
		}
	}
	return sum, n
}

func (raw rawTable) mean(names ...string) int64 {
	if sum, n := raw.total(names...); n > 0 {
		return sum / n
	}
	return notServed
}

// expectedFields turns a table's raw numbers into fields by the units in the kernel's header.
func (raw rawTable) expectedFields() integers {
	want := integers{
		field.EdgeTemperature:     max(raw.first(1, 1e3, "temperature_edge"), raw.first(1, 10, "temperature_gfx")),
		field.JunctionTemperature: raw.first(1, 1e3, "temperature_hotspot"),
		field.MemoryTemperature:   raw.first(1, 1e3, "temperature_mem"),
		field.RegulatorTemp[0]:    raw.first(1, 1e3, "temperature_vrgfx"),
		field.RegulatorTemp[1]:    raw.first(1, 1e3, "temperature_vrsoc"),
		field.RegulatorTemp[2]:    raw.first(1, 1e3, "temperature_vrmem"),
		field.Power:               raw.first(1, 1e6, "average_socket_power", "curr_socket_power"),
		field.Energy:              notServed,
		field.GPUClock:            raw.first(0, 1e6, "current_gfxclk", "average_gfxclk_frequency"),
		field.MemoryClock:         raw.first(1, 1e6, "current_uclk", "average_uclk_frequency"),
		field.SOCClock:            raw.first(1, 1e6, "current_socclk", "average_socclk_frequency"),
		field.FabricClock:         raw.first(1, 1e6, "current_fclk", "average_fclk_frequency"),
		field.VideoClock:          raw.first(1, 1e6, "current_vclk0", "current_vclk", "average_vclk0_frequency", "average_vclk_frequency"),
		field.DecodeClock:         raw.first(1, 1e6, "current_dclk0", "current_dclk", "average_dclk0_frequency", "average_dclk_frequency"),
		field.PCIeSpeed:           raw.first(1, 100, "pcie_link_speed"),
		field.FanSpeed:            raw.first(1, 1, "current_fan_speed"),
		field.GFXVoltage:          raw.first(1, 1, "voltage_gfx"),
		field.DecoderUtilization:  raw.mean("vcn_busy", "vcn_activity", "average_mm_activity"),
		field.JPEGBusyInstant:     raw.mean("jpeg_busy", "jpeg_activity"),
		field.GFXBusyInstant:      raw.mean("gfx_busy_inst"),
		field.LimitedByPower:      raw.mean("gfx_below_host_limit_ppt_acc"),
		field.LimitedByHeat:       raw.mean("gfx_below_host_limit_thm_acc"),
		field.LimitedByLowLoad:    raw.mean("gfx_low_utilization_acc"),
		field.LimitedByAny:        raw.mean("gfx_below_host_limit_total_acc", "gfx_below_host_limit_acc"),
	}
	for id, name := range map[field.ID]string{
		field.Utilization: "average_gfx_activity", field.MemoryActivity: "average_umc_activity", field.MemoryMaxBandwidth: "mem_max_bandwidth",
		field.SOCVoltage: "voltage_soc", field.MemoryVoltage: "voltage_mem", field.PCIeWidth: "pcie_link_width",
		field.PCIeReplays: "pcie_replay_count_acc", field.PCIeReplayRollover: "pcie_replay_rover_count_acc",
		field.PCIeRecoveries: "pcie_l0_to_recov_count_acc", field.PCIeRemoteRecovery: "pcie_lc_perf_other_end_recovery",
		field.PCIeNAKsSent: "pcie_nak_sent_count_acc", field.PCIeNAKsReceived: "pcie_nak_rcvd_count_acc",
		field.XGMIWidth: "xgmi_link_width", field.XGMISpeed: "xgmi_link_speed", field.AccumulationCounter: "accumulation_counter",
		field.GFXActivityAcc: "gfx_activity_acc", field.MemoryActivityAcc: "mem_activity_acc", field.PowerResidency: "ppt_residency_acc",
		field.ProchotResidency: "prochot_residency_acc", field.ThermalResidency: "socket_thm_residency_acc",
		field.RegulatorResidency: "vr_thm_residency_acc", field.HBMResidency: "hbm_thm_residency_acc",
	} {
		want[id] = raw.at(name, 0, 1)
	}
	if counts := raw.first(1, 1, "energy_accumulator"); counts != notServed {
		want[field.Energy] = counts * 15625 / 1024 // 2^-16 J in µJ
	}
	raw.addRows(want)
	return want
}

func (raw rawTable) addRows(want integers) {
	rows := func(ids []field.ID, name string, scale int64) {
		for i, id := range ids {
			want[id] = notServed
			if len(raw[name]) > 1 {
				want[id] = raw.at(name, i, scale)
			}
		}
	}
	rows(field.DieClock, "current_gfxclk", 1e6)
	rows(field.DieBusy, "gfx_busy_inst", 1)
	rows(field.HBMTemperature, "temperature_hbm", 1e3)
	rows(field.DieTemperature, "temperature_xcd", 1e3)
	rows(field.BaseDieTemperature, "temperature_aid", 1e3)
	rows(field.IODieTemperature, "temperature_mid", 1e3)
	rows(field.XGMIRead, "xgmi_read_data_acc", 1)
	rows(field.XGMIWritten, "xgmi_write_data_acc", 1)
	rows(field.XGMIUp, "xgmi_link_status", 1)
	for id, name := range map[field.ID]string{field.XGMIAllRead: "xgmi_read_data_acc", field.XGMIAllWritten: "xgmi_write_data_acc"} {
		want[id], _ = raw.total(name)
		if want[id] == 0 {
			want[id] = notServed
		}
	}
}

// Each table is the only sensor file of a GPU of its own.
func TestEveryCapturedTableIsServedAsExpected(t *testing.T) {
	paths := slices.Concat(sharedFiles(t, "gpu_metrics", "*.bin"), sharedFiles(t, "gpu_metrics", "*/*.bin"))
	host := amdgputest.NewHost(t)
	wants := make([]integers, len(paths))
	fields := map[string]bool{}
	address := func(i int) string { return fmt.Sprintf("0000:%02x:00.0", i+1) }
	for i, path := range paths {
		table, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		chip, listed := tableChips[strings.TrimSuffix(filepath.Base(path), ".bin")]
		if !listed {
			chip.deviceID = "0x74a1"
		}
		host.AddGPU(address(i), amdgputest.Files{"device": chip.deviceID, "gpu_metrics": string(table)})
		wants[i] = readRawTable(t, strings.TrimSuffix(path, "bin")+"expected.json").expectedFields()
		maps.Copy(wants[i], chip.quirks)
		for id := range wants[i] {
			fields[id.String()] = true
		}
	}
	d := start(t, "--host-root", host.Root, "--fields", "300")
	served := d.integers(strings.Join(slices.Collect(maps.Keys(fields)), ","))
	for i, path := range paths {
		for id, want := range wants[i] {
			got, present := served[address(i)][id]
			if present == (want == notServed) || present && got != want {
				t.Errorf("%s: %s is %d (present: %v), want %d", filepath.Base(path), id, got, present, want)
			}
		}
	}
}
