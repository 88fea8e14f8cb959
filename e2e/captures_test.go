package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// captureKeys gives the field behind each key of a capture's expected values,
// and how many of the field's unit make one of the key's.
var captureKeys = map[string]struct {
	id    field.ID
	scale float64
}{
	"edge_temperature_celsius":             {field.EdgeTemperature, 1e3},
	"junction_temperature_celsius":         {field.JunctionTemperature, 1e3},
	"memory_temperature_celsius":           {field.MemoryTemperature, 1e3},
	"power_watts":                          {field.Power, 1e6},
	"power_cap_watts":                      {field.PowerCap, 1e6},
	"power_cap_default_watts":              {field.PowerCapDefault, 1e6},
	"power_cap_max_watts":                  {field.PowerCapMax, 1e6},
	"energy_joules":                        {field.Energy, 1e6},
	"gfx_clock_hertz":                      {field.GPUClock, 1},
	"memory_clock_hertz":                   {field.MemoryClock, 1},
	"gfx_voltage_volts":                    {field.GFXVoltage, 1e3},
	"fan_rpm":                              {field.FanSpeed, 1},
	"gpu_busy_percent":                     {field.Utilization, 1},
	"memory_busy_percent":                  {field.MemoryActivity, 1},
	"vram_total_bytes":                     {field.MemoryTotal, 1},
	"vram_used_bytes":                      {field.MemoryUsed, 1},
	"gtt_total_bytes":                      {field.GTTTotal, 1},
	"gtt_used_bytes":                       {field.GTTUsed, 1},
	"pcie_link_width":                      {field.PCIeWidth, 1},
	"pcie_link_speed_transfers_per_second": {field.PCIeSpeed, 1e-6},
	"pcie_replay_count":                    {field.PCIeReplays, 1},
}

type capturedValue struct {
	Value    float64
	Or       []capturedValue
	Optional bool
}

type capturedDevice struct {
	PCI       string
	Partition *int
	Identity  map[string]json.RawMessage
	Values    map[string]capturedValue
	Absent    []string
}

func readJSON[T any](t *testing.T, path string) (parsed T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &parsed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// sharedFiles lists the captures that match a pattern, of which there must be some.
func sharedFiles(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "data", dir), pattern))
	if len(paths) == 0 {
		t.Fatalf("no %s in %s", pattern, dir)
	}
	return paths
}

func deviceName[T int | uint32](pci string, partition *T) string {
	if partition == nil {
		return pci
	}
	return fmt.Sprintf("%s/%d", pci, *partition)
}

// servedValues holds, by device name, the numbers that a daemon has.
type servedValues map[string]map[field.ID]int64

func (d *daemon) integers(fields string) servedValues {
	d.t.Helper()
	served := servedValues{}
	for _, l := range d.dmon(fields) {
		name := deviceName(l.PCI, l.Partition)
		if served[name] == nil {
			served[name] = map[field.ID]int64{}
		}
		if n, err := strconv.ParseInt(string(l.Value), 10, 64); err == nil {
			served[name][field.ID(l.ID)] = n
		} else if l.Value == nil && l.Reason == "" {
			d.t.Errorf("%s of %s is absent for no reason", l.Field, name)
		}
	}
	return served
}

func TestEveryCapturedHostIsServedAsExpected(t *testing.T) {
	for _, path := range sharedFiles(t, "hosts", "*.tar.gz") {
		name := strings.TrimSuffix(filepath.Base(path), ".tar.gz")
		t.Run(name, func(t *testing.T) {
			checkCapturedHost(start(t, "--host-root", testenv.Host(t, name)), name)
		})
	}
}

// checkCapturedHost compares what a daemon serves over gRPC and /metrics with
// the expected values of the named capture.
func checkCapturedHost(d *daemon, name string) {
	expected := readJSON[struct{ Devices []capturedDevice }](d.t, testenv.Shared(d.t, "data", "hosts", name+".expected.json")).Devices
	checkIdentities(d, expected)
	var fields []string
	for _, key := range captureKeys {
		fields = append(fields, key.id.String())
	}
	served := d.integers(strings.Join(fields, ","))
	for _, want := range expected {
		checkCapturedValues(d.t, want, served[deviceName(want.PCI, want.Partition)])
	}
	d.eventually(func() error { return checkCapturedMetrics(d.scrape(), expected) })
}

// captureMetrics gives the metric behind some keys. Both are in base units.
var captureMetrics = map[string]string{
	"power_watts":      "rdcd_gpu_power_watts",
	"vram_used_bytes":  "rdcd_gpu_memory_used_bytes",
	"vram_total_bytes": "rdcd_gpu_memory_size_bytes",
	"energy_joules":    "rdcd_gpu_energy_joules_total",
}

func checkCapturedMetrics(scrape metricstest.Scrape, expected []capturedDevice) error {
	for _, want := range expected {
		for key, metric := range captureMetrics {
			value, ok := want.Values[key]
			if !ok || value.Optional || want.Partition != nil {
				continue
			}
			isServed := func(v capturedValue) bool { return scrape.Check(v.Value, metric, "pci", want.PCI) == nil }
			if !slices.ContainsFunc(append(value.Or, value), isServed) {
				return fmt.Errorf("%s of %s is %v, want %+v", metric, want.PCI, scrape.Find(metric, "pci", want.PCI), value)
			}
		}
	}
	return nil
}

func checkIdentities(d *daemon, expected []capturedDevice) {
	listed, err := rdcdv1.NewTelemetryServiceClient(d.dial()).ListDevices(d.t.Context(), &rdcdv1.ListDevicesRequest{})
	if err != nil {
		d.t.Fatal(err)
	}
	// A capture lists a partitioned GPU by its partitions alone.
	devices := slices.DeleteFunc(listed.GetDevices(), func(g *rdcdv1.Device) bool {
		return g.GetId().Partition == nil &&
			slices.ContainsFunc(expected, func(e capturedDevice) bool { return e.PCI == g.GetId().GetPci() && e.Partition != nil })
	})
	if len(devices) != len(expected) {
		d.t.Fatalf("%d devices, want %d", len(devices), len(expected))
	}
	for i, g := range devices {
		name := deviceName(g.GetId().GetPci(), g.GetId().Partition)
		if want := deviceName(expected[i].PCI, expected[i].Partition); name != want || g.GetProblem() != "" || g.GetName() == "" {
			d.t.Fatalf("device %d is %v, want %s with a name and no problem", i, g, want)
		}
		identity := map[string]string{
			"device_id": fmt.Sprintf("0x%04x", g.GetPciDeviceId()), "vbios_version": g.GetVbios(), "unique_id": g.GetUuid(),
			"hive_id": g.GetHiveId(), "gfx_target": g.GetArchitecture(), "kfd_node": fmt.Sprint(g.GetKfdNode()),
			"kfd_gpu_id": fmt.Sprint(g.GetKfdGpuId()), "render_minor": fmt.Sprint(g.GetRenderMinor()), "compute_units": fmt.Sprint(g.GetComputeUnits()),
		}
		for key, want := range expected[i].Identity {
			if identity[key] != strings.Trim(string(want), `"`) {
				d.t.Errorf("%s of %s is %q, want %s", key, name, identity[key], want)
			}
		}
	}
}

func checkCapturedValues(t *testing.T, want capturedDevice, served map[field.ID]int64) {
	name := deviceName(want.PCI, want.Partition)
	if len(want.Values)+len(want.Absent) != len(captureKeys) {
		t.Errorf("%s has other keys than this test knows", name)
	}
	for key, k := range captureKeys {
		got, present := served[k.id]
		value, expected := want.Values[key]
		right := slices.ContainsFunc(append(value.Or, value), func(v capturedValue) bool { return math.Round(v.Value*k.scale) == float64(got) })
		switch {
		case present && !expected:
			t.Errorf("%s of %s is %d, want it absent", key, name, got)
		case present && !right:
			t.Errorf("%s of %s is %d, want %+v times %g", key, name, got, value, k.scale)
		case !present && expected && !value.Optional:
			t.Errorf("%s of %s is absent, want %+v", key, name, value)
		}
	}
}
