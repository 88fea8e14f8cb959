package hsa

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe/probetest"
)

func double(t *testing.T, flags ...string) probetest.Root {
	t.Helper()
	root := probetest.NewRoot(t).Build(Name, flags...)
	root.SetGPUs(Name,
		probetest.GPU{Address: "0001:c1:00.0", Node: 2, Architecture: "gfx90a", UniqueID: 0xabc, ComputeUnits: 104, MemoryBytes: 64 << 30},
		probetest.GPU{Address: "0000:0c:00.1", Node: 4, Architecture: "gfx942", ComputeUnits: 152, MemoryBytes: 96 << 30},
		probetest.GPU{Address: "0000:0c:00.0", Node: 3, Architecture: "gfx942", ComputeUnits: 152, MemoryBytes: 96 << 30},
	)
	return root
}

func ask(root probetest.Root) source.Description {
	return Open(Config{ROCmPath: root.Path}, nil).Describe()
}

func TestGPUAgentsBecomeDevicesAndPartitions(t *testing.T) {
	gpu := func(key device.Key, node uint32, architecture, uuid string, units uint32, gib uint64) device.Device {
		return device.Device{
			Key: key, Vendor: device.AMD, Name: "Test GPU", Architecture: architecture, UUID: uuid,
			ComputeUnits: units, MemoryBytes: gib << 30, KFDNode: device.Some(node), PCIDeviceID: 0x74a1,
		}
	}
	want := []device.Device{
		gpu(device.Key{PCI: device.Address{Bus: 12}, Partition: 0}, 3, "gfx942", "", 152, 96),
		gpu(device.Key{PCI: device.Address{Bus: 12}, Partition: 1}, 4, "gfx942", "", 152, 96),
		gpu(device.GPU(device.Address{Domain: 1, Bus: 0xc1}), 2, "gfx90a", "0000000000000abc", 104, 64),
	}
	d := ask(double(t))
	if l := d.Libraries[0]; d.State != source.Ready || !slices.Equal(d.Devices, want) || l.Version != "1.5.0" ||
		l.Facts[0].Value != "amdgcn-amd-amdhsa--gfx90a,amdgcn-amd-amdhsa--gfx942" {
		t.Errorf("got %+v", d)
	}
}

func TestANewerRuntimeAlsoGivesTheKFDID(t *testing.T) {
	prefix, _ := probetest.Conda(t, "rocr-runtime")
	if d := ask(double(t, "-DROCM6", "-I"+prefix+"/include")); len(d.Devices) != 3 || d.Devices[2].KFDGPUID != 1002 {
		t.Errorf("got %+v", d)
	}
}

func TestAMissingSymbolIsNamedAndLeavesNothingOpen(t *testing.T) {
	for symbol := range strings.FieldsSeq(`hsa_init hsa_iterate_agents hsa_agent_get_info hsa_isa_get_info_alt
		hsa_amd_agent_iterate_memory_pools hsa_amd_memory_pool_get_info`) {
		root := double(t, probetest.Without(symbol))
		d := ask(root)
		mapped, _ := os.ReadFile("/proc/self/maps")
		if d.State != source.NoEntryPoint || !strings.Contains(d.Detail, symbol+";") || root.Read("hsa.starts") != "" || strings.Contains(string(mapped), root.Path) {
			t.Errorf("without %s: %+v", symbol, d)
		}
	}
}

func TestFailuresAreToldFromHavingNoGPU(t *testing.T) {
	root := double(t)
	for _, c := range []struct {
		init, fail string
		state      source.State
		detail     string
		findings   int
	}{
		{init: "4104", state: source.Ready, detail: "no device"},
		{init: "4096", state: source.InitFailed, detail: "hsa_init: HSA_STATUS_ERROR: A generic error"},
		{fail: "hsa_iterate_agents", state: source.InitFailed, detail: "hsa_iterate_agents: "},
		{fail: "hsa_agent_get_info", state: source.Ready, findings: 3},
	} {
		root.Write("hsa.init", c.init)
		root.Write("hsa.fail", c.fail)
		if d := ask(root); d.State != c.state || !strings.HasPrefix(d.Detail, c.detail) || len(d.Devices) != 0 || len(d.Findings) != c.findings {
			t.Errorf("%+v gives %+v", c, d)
		}
	}
}

func TestAnAbsentLibrarySaysWhereItWasSoughtAndHowToInstallIt(t *testing.T) {
	root := probetest.NewRoot(t)
	if d := ask(root); d.State != source.NotInstalled || !strings.Contains(d.Detail, root.Path+"/lib; install") {
		t.Errorf("got %+v", d)
	}
}

func TestALibraryThatCannotBeLoadedStillHasItsPath(t *testing.T) {
	root := t.TempDir()
	file := filepath.Join(root, "lib", soname)
	if err := errors.Join(os.Mkdir(filepath.Dir(file), 0o755), os.WriteFile(file, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	if d := Open(Config{ROCmPath: root}, nil).Describe(); d.State != source.NotLoadable || d.Libraries[0].Path != file {
		t.Errorf("got %+v", d)
	}
}
