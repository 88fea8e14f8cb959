package hip

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe/probetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

var gpus = []probetest.GPU{
	{Address: "0001:c1:00.0", Architecture: "gfx90a", UniqueID: 0xabc, ComputeUnits: 104, MemoryBytes: 64 << 30},
	{Address: "0000:0c:00.0", Architecture: "gfx942", ComputeUnits: 152, MemoryBytes: 96 << 30},
	{Address: "0000:0c:00.1", Architecture: "gfx942", ComputeUnits: 152, MemoryBytes: 96 << 30},
	{Address: "0000:03:00.0", Architecture: "gfx1100", ComputeUnits: 48, MemoryBytes: 24 << 30},
}

func double(t *testing.T, flags ...string) probetest.Root {
	t.Helper()
	root := probetest.NewRoot(t).Build(Name, flags...)
	root.SetGPUs(Name, gpus...)
	return root
}

func ask(root probetest.Root) source.Description {
	return Open(Config{ROCmPath: root.Path}, nil).Describe()
}

func TestTheOlderPropertiesMatchTheHeader(t *testing.T) {
	testenv.CheckLayouts(t, "hip/hip_runtime_api.h", []testenv.Layout{{
		Go: reflect.TypeFor[properties5](), C: "hipDeviceProp_t",
		Members: map[string]string{"Multiprocessors": "multiProcessorCount", "Architecture": "gcnArchName"},
	}}, "-D__HIP_PLATFORM_AMD__")
}

func TestEveryReleaseGivesTheSameGPUsAndPartitions(t *testing.T) {
	gpu := func(key device.Key, architecture, uuid string, units uint32, gib uint64) device.Device {
		return device.Device{Key: key, Vendor: device.AMD, Name: "Test GPU", Architecture: architecture, UUID: uuid, ComputeUnits: units, MemoryBytes: gib << 30}
	}
	want := []device.Device{
		gpu(device.GPU(device.Address{Bus: 3}), "gfx1100", "", 0, 24), // its multiprocessors are not compute units
		gpu(device.Key{PCI: device.Address{Bus: 12}, Partition: 0}, "gfx942", "", 152, 96),
		gpu(device.Key{PCI: device.Address{Bus: 12}, Partition: 1}, "gfx942", "", 152, 96),
		gpu(device.GPU(device.Address{Domain: 1, Bus: 0xc1}), "gfx90a", "0000000000000abc", 104, 64),
	}
	for _, c := range []struct{ flag, runtime, driver string }{{"-DROCM5", "5.2.21153", "5.2.21154"}, {"-DROCM6", "6.3.42134", "6.3.42135"}} {
		root := double(t, c.flag)
		d := ask(root)
		if l := d.Libraries[0]; d.State != source.Ready || l.Version != c.runtime || l.Facts[0].Value != c.driver || !slices.Equal(d.Devices, want) {
			t.Errorf("%s: got %+v", c.flag, d)
		}
		if used := root.Read("hip.memory"); used != "" {
			t.Errorf("memory was used unasked: %s", used)
		}
	}
}

func TestAJobsMaskOfComputeUnitsDoesNotShrinkAGPU(t *testing.T) {
	root := double(t)
	for name, value := range map[string]string{"ROC_GLOBAL_CU_MASK": "0xff", "HSA_COOP_CU_COUNT": "1"} {
		t.Setenv(name, value)
		if got := ask(root).Devices[3].ComputeUnits; got != 104 {
			t.Errorf("with %s there are %d compute units", name, got)
		}
	}
}

func TestAMissingSymbolIsNamedAndLeavesNothingOpen(t *testing.T) {
	testenv.Slow(t)
	for symbol := range strings.FieldsSeq(`hipInit hipGetDeviceCount hipDeviceGetName hipDeviceGetPCIBusId
		hipDeviceTotalMem hipGetDeviceProperties hipRuntimeGetVersion hipDriverGetVersion`) {
		root := double(t, probetest.Without(symbol))
		d := ask(root)
		mapped, _ := os.ReadFile("/proc/self/maps")
		if d.State != source.NoEntryPoint || !strings.Contains(d.Detail, symbol+";") || root.Read("hip.starts") != "" || strings.Contains(string(mapped), root.Path) {
			t.Errorf("without %s: %+v", symbol, d)
		}
	}
}

func TestOptionalSymbolsCostOnlyWhatTheyTell(t *testing.T) {
	root := double(t, probetest.Without("hipDeviceGetUuid"), probetest.Without("hipGetErrorName"), probetest.Without("hipMallocManaged"))
	d := Open(Config{ROCmPath: root.Path, Active: true}, nil).Describe()
	if len(d.Devices) != 4 || d.Devices[3].UUID != "" || d.Findings[0].Code != "allocation_untried" {
		t.Errorf("got %+v", d)
	}
	root.Write("hip.init", "3")
	if !strings.HasPrefix(ask(root).Detail, "hipInit: error 3") {
		t.Errorf("got %+v", ask(root))
	}
}

func TestAFailedCallLosesOnlyItsOwnAnswer(t *testing.T) {
	root := double(t)
	for call, holds := range map[string]func(source.Description) bool{
		"hipGetDeviceCount":    func(d source.Description) bool { return d.State == source.InitFailed && d.Libraries[0].Version != "" },
		"hipDeviceGetPCIBusId": func(d source.Description) bool { return len(d.Devices) == 0 && len(d.Findings) == 4 },
		"hipDeviceTotalMem": func(d source.Description) bool {
			return d.Devices[3].MemoryBytes == 0 && d.Devices[3].ComputeUnits == 104
		},
		"hipGetDeviceProperties": func(d source.Description) bool { return d.Devices[3].Architecture == "" && d.Devices[3].Name != "" },
	} {
		root.Write("hip.fail", call)
		if !holds(ask(root)) {
			t.Errorf("when %s fails: %+v", call, ask(root))
		}
	}
}

func TestNoGPUIsNoFailure(t *testing.T) {
	root := double(t)
	for _, answer := range []string{"100", "101"} {
		root.Write("hip.init", answer)
		if d := ask(root); d.State != source.Ready || d.Detail != "no device" || len(d.Devices) != 0 {
			t.Errorf("status %s gives %+v", answer, d)
		}
	}
}

func TestAnAbsentLibrarySaysWhereItWasSoughtAndHowToInstallIt(t *testing.T) {
	root := probetest.NewRoot(t)
	if d := ask(root); d.State != source.NotInstalled || !strings.Contains(d.Detail, root.Path+"/lib; install") || d.Libraries[0].Detail != d.Detail {
		t.Errorf("got %+v", d)
	}
}

func TestActiveFreesWhatItAllocatesOnEachGPU(t *testing.T) {
	root := double(t)
	root.SetGPUs(Name, gpus[:2]...)
	active := Config{ROCmPath: root.Path, Active: true}
	findings := Open(active, nil).Describe().Findings
	if got := root.Read("hip.memory"); got != "0HhDfSf1HhDfSf" || len(findings) != 2 || findings[1].Severity != source.Note {
		t.Errorf("the calls were %s, and the findings %+v", got, findings)
	}
	root.Write("hip.fail", "hipMalloc")
	if f := Open(active, nil).Describe().Findings[0]; f.Severity != source.Fault || !strings.HasSuffix(f.Text, "allocating device memory: hipErrorOutOfMemory (2)") {
		t.Errorf("got %+v", f)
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
