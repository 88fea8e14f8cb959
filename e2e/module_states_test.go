package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// profiledNode is a host with two MI300X, and a ROCm root whose module sees them.
type profiledNode struct {
	*moduletest.Root
	t       *testing.T
	host    string
	devices []device.Device
}

func newProfiledNode(t *testing.T, o moduletest.Options) *profiledNode {
	t.Helper()
	host := amdgputest.NewHost(t)
	// The KFD nodes are made against the order of the addresses.
	for i, address := range []string{"0000:2c:00.0", "0000:0c:00.0"} {
		gpu, id := host.AddGPU(address, amdgputest.MI300X()), uint32(5000+i)
		gpu.SetNodes(amdgputest.Node{GPUID: id, GFXTarget: 90402, ComputeUnits: 304})
		o.Devices = append(o.Devices, device.Device{Key: gpu.Key(), KFDNode: device.Some(uint32(i + 1)), KFDGPUID: id})
	}
	return &profiledNode{Root: moduletest.Build(t, o), t: t, host: host.Root, devices: o.Devices}
}

func (n *profiledNode) start(env []string, args ...string) *daemon {
	n.t.Helper()
	return startWith(n.t, env, append([]string{"--host-root", n.host, "--rocm-path", n.Path, "--interval", "100ms"}, args...)...)
}

// awaitWaves waits until each GPU's own count is exported.
func (n *profiledNode) awaitWaves(d *daemon) {
	n.t.Helper()
	for _, gpu := range n.devices {
		d.awaitMetric(moduletest.Value(gpu, field.ActiveWaves), metricOf(field.ActiveWaves), "pci", gpu.PCI.String())
	}
}

// awaitPowerAlone waits until the driver's values are exported, and none of the profiler's.
func (n *profiledNode) awaitPowerAlone(d *daemon) {
	n.t.Helper()
	d.eventually(func() error {
		scrape := d.scrape()
		if stale := scrape.Find(metricOf(field.ActiveWaves)); len(stale) > 0 {
			return fmt.Errorf("the profiler's values are still there: %v", stale)
		}
		return scrape.Check(140, metricOf(300), "pci", "0000:0c:00.0")
	})
}

func metricOf(id field.ID) string {
	f, _ := field.ByID(id)
	return f.Metric
}

type profilerStatus struct {
	Name, State, Detail   string
	Fields, Restarts, PID int
}

// awaitProfiler waits until rdcd status shows the profiler in a state.
func (d *daemon) awaitProfiler(state, detail string, running bool) (found profilerStatus) {
	d.t.Helper()
	d.eventually(func() error {
		var status struct{ Sources []profilerStatus }
		if err := json.Unmarshal([]byte(d.cli("status", "--output", "json")), &status); err != nil {
			return err
		}
		for _, found = range status.Sources {
			if found.Name == "profiler" && found.State == state && strings.Contains(found.Detail, detail) && (found.PID != 0) == running {
				return nil
			}
		}
		return fmt.Errorf("the sources are %+v, want the profiler %s (%s)", status.Sources, state, detail)
	})
	return found
}

func TestEachModuleStateShowsEverywhereWhileTheRestIsServed(t *testing.T) {
	for state, c := range map[string]struct {
		options moduletest.Options
		spoil   func(*profiledNode)
		env     []string
		detail  string
	}{
		"ready":          {detail: "librdc_rocp.so.1"},
		"not_installed":  {spoil: func(n *profiledNode) { os.Remove(n.Module) }, detail: "lib/rdc"},
		"not_loadable":   {spoil: func(n *profiledNode) { os.Remove(n.SMI) }, detail: "needs libamd_smi.so.26"},
		"no_entry_point": {options: moduletest.Options{Without: "rdc_module_init"}, detail: "lacks rdc_module_init"},
		"disabled":       {env: []string{"RDC_DISABLE_ROCP=1"}, detail: "RDC_ST_DISABLED_MODULE"},
		"init_failed":    {spoil: func(n *profiledNode) { n.Fault("init", "status=14") }, detail: "permission denied"},
		"restarting":     {spoil: func(n *profiledNode) { n.Fault("init", "abort") }, detail: "SIGABRT"},
	} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			n := newProfiledNode(t, c.options)
			if c.spoil != nil {
				c.spoil(n)
			}
			d := n.start(c.env)
			d.awaitProfiler(state, c.detail, false)
			d.awaitMetric(1, "rdcd_source_state", "source", "profiler", "state", state)
			n.awaitPowerAlone(d)
			if log := d.log.String(); strings.Count(log, `"source": "profiler", "state": "`+state+`", "detail"`) != 1 || !strings.Contains(log, c.detail) {
				t.Errorf("the log does not name the state and %q once", c.detail)
			}
			if gets := n.Calls("get"); gets != nil {
				t.Errorf("the profiler was locked with nothing watched: %q", gets)
			}
		})
	}
}

func TestAModuleAddedByConfigurationIsServed(t *testing.T) {
	n := newProfiledNode(t, moduletest.Options{Other: true, NoSMI: true, NoBootstrap: true})
	d := n.start(nil, "--modules", n.Module, "--fields", "806")
	for _, gpu := range n.devices {
		d.awaitMetric(1024*moduletest.Value(gpu, 806), metricOf(806), "pci", gpu.PCI.String())
	}
}

// agentsOf reads a capture's KFD nodes as the doubles need them, by rules of its own.
func agentsOf(t *testing.T, host string, partitioned bool) (agents []device.Device) {
	t.Helper()
	for node := range uint32(64) {
		dir := fmt.Sprintf("%s/sys/class/kfd/kfd/topology/nodes/%d/", host, node)
		properties, _ := os.ReadFile(dir + "properties")
		gpuID, _ := os.ReadFile(dir + "gpu_id")
		number := map[string]uint32{}
		for row := range strings.Lines(string(properties) + "\ngpu_id " + string(gpuID)) {
			name, text, _ := strings.Cut(strings.TrimSpace(row), " ")
			value, _ := strconv.ParseUint(text, 10, 32)
			number[name] = uint32(value)
		}
		location := number["location_id"]
		key := device.GPU(device.Address{Domain: number["domain"], Bus: uint8(location >> 8), Device: uint8(location) >> 3})
		if partitioned {
			key.Partition = int32(location & 7)
		}
		if number["simd_count"] > 0 {
			agents = append(agents, device.Device{Key: key, KFDNode: device.Some(node), KFDGPUID: number["gpu_id"]})
		}
	}
	return agents
}

func valuesByDevice(lines []line) map[string]string {
	values := map[string]string{}
	for _, l := range lines {
		if l.Partition != nil {
			l.PCI += fmt.Sprint("/", *l.Partition)
		}
		if l.Value != nil {
			values[l.PCI] = string(l.Value)
		}
	}
	return values
}

func TestEachCapturedDeviceGetsItsOwnCounters(t *testing.T) {
	for capture, count := range map[string]int{"mi308x-cpx": 32, "mi210-8x": 8} {
		for _, release := range []int{604, 700, 714} {
			t.Run(fmt.Sprint(capture, " ", release), func(t *testing.T) {
				t.Parallel()
				host := testenv.Host(t, capture)
				agents := agentsOf(t, host, count > 8)
				root := moduletest.Build(t, moduletest.Options{Release: release, Devices: agents})
				d := start(t, "--host-root", host, "--rocm-path", root.Path)
				d.awaitProfiler("ready", "", false)

				got := valuesByDevice(d.dmon("802"))
				for _, agent := range agents {
					if want := fmt.Sprint(moduletest.Value(agent, 802)); got[agent.String()] != want {
						t.Errorf("%v has %q, want %s", agent.Key, got[agent.String()], want)
					}
				}
				if len(got) != count {
					t.Errorf("%d devices have a value, want %d", len(got), count)
				}
			})
		}
	}
}
