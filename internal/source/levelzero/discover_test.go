package levelzero

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl/dltest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/levelzero/zetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

var openers = map[string]func(Config, []device.Device) source.Component{Name: Open, SysmanName: OpenSysman}

func TestMain(m *testing.M) { dltest.Main(m, openers) }

var (
	iris  = device.GPU(device.Address{Device: 2})
	arc   = device.GPU(device.Address{Bus: 3})
	tiled = device.GPU(device.Address{Domain: 1, Bus: 0x3a})
)

func in(dir string) Config { return Config{Dirs: []string{dir}} }

func discover(d zetest.Double) source.Description { return Open(in(d.Dir), nil).Describe() }

func started(t *testing.T, d zetest.Double) (*loader, handle) {
	t.Helper()
	l, _ := load(in(d.Dir), Name)
	drivers, err := l.startDrivers()
	if err != nil {
		t.Fatal(err)
	}
	return l, drivers[0]
}

func TestEachGPUIsListedOnceAndWholeWhateverTheEnvironment(t *testing.T) {
	t.Setenv("ZE_AFFINITY_MASK", "1")
	t.Setenv("ZE_FLAT_DEVICE_HIERARCHY", "FLAT")
	double := zetest.Build(t)
	d := discover(double)
	want := []device.Device{
		{Key: iris, Vendor: device.Intel, Name: "Test Iris", UUID: "00010203-0405-0607-0809-0a0b0c0d0e0f", PCIDeviceID: 0x9a49, ComputeUnits: 128},
		{Key: arc, Vendor: device.Intel, Name: "Test Arc", UUID: "03040506-0708-090a-0b0c-0d0e0f101112", PCIDeviceID: 0x56a0, ComputeUnits: 512, MemoryBytes: 16 << 30},
		{Key: tiled, Vendor: device.Intel, Name: "Test Max", UUID: "3a3b3c3d-3e3f-4041-4243-444546474849", PCIDeviceID: 0x0bd5, ComputeUnits: 1024, MemoryBytes: 128 << 30},
	}
	if d.State != source.Ready || !slices.Equal(d.Devices, want) || d.Findings != nil {
		t.Errorf("got %+v", d)
	}
	facts := map[string]string{
		"driver": "17004696,17002000", "api": "1.3", "spirv": "1.2", "rtas": "available",
		"extensions": "ZE_extension_pci_properties,ZE_extension_eu_count",
	}
	if l := d.Libraries[0]; l.Version != "1.17.44" || l.Path != filepath.Join(double.Dir, "libze_loader.so.1") || !maps.Equal(dltest.Facts(l), facts) {
		t.Errorf("got %+v", l)
	}
	if n := double.Calls("zeContextCreate"); n != 0 {
		t.Errorf("%d contexts were made unasked", n)
	}
}

func TestATileDoesNotLendItsFiguresToItsGPU(t *testing.T) {
	l, driver := started(t, zetest.Build(t))
	t.Setenv("ZE_FLAT_DEVICE_HIERARCHY", "FLAT") // as a driver does that has no other way
	gpus, _ := l.gpus([]handle{driver})
	if want := (device.Device{Key: tiled, Vendor: device.Intel, Name: "Test Max", PCIDeviceID: 0x0bd5}); len(gpus) != 1 || gpus[0].Device != want {
		t.Errorf("got %+v", gpus)
	}
}

func TestAGPUWithoutAnAddressIsAFindingAndTheOthersStay(t *testing.T) {
	double := zetest.Build(t)
	double.Set("lost", 1)
	if d := discover(double); len(d.Devices) != 2 || len(d.Findings) != 1 || !strings.Contains(d.Findings[0].Text, "device lost") {
		t.Errorf("got %+v", d)
	}
	if d := discover(zetest.Build(t, "zeDevicePciGetPropertiesExt")); d.Devices != nil || !strings.Contains(d.Findings[0].Text, "lacks zeDevicePciGetPropertiesExt") {
		t.Errorf("got %+v", d)
	}
}

func TestEachRequiredSymbolIsNamedAndNothingStaysOpen(t *testing.T) {
	testenv.Slow(t)
	for _, symbol := range []string{
		"zeInit", "zeDriverGet", "zeDeviceGet", "zeDriverGetExtensionProperties", "zeDeviceGetProperties",
		"zeDeviceGetModuleProperties", "zeMemAllocHost", "zeMemAllocDevice", "zeMemAllocShared", "zeMemFree",
	} {
		double := zetest.Build(t, symbol)
		if d := discover(double); d.State != source.NoEntryPoint || !strings.Contains(d.Detail, "lacks "+symbol+";") || dltest.Mapped(t, double.Dir) {
			t.Errorf("without %s: %v: %s", symbol, d.State, d.Detail)
		}
	}
}

func TestOptionalSymbolsCostOnlyWhatTheyTell(t *testing.T) {
	double := zetest.Build(t, "zelLoaderGetVersions", "zeDriverGetProperties", "zeDriverGetApiVersion", "zeDeviceGetMemoryProperties", "zeContextCreate")
	d := Open(Config{Dirs: []string{double.Dir}, Active: true}, nil).Describe()
	if l := d.Libraries[0]; len(d.Devices) != 3 || d.Devices[1].MemoryBytes != 0 || l.Version != "" || dltest.Facts(l)["driver"] != "" || d.Findings[0].Code != "allocation_untried" {
		t.Errorf("got %+v", d)
	}
}

func TestInitRunsOnceUnderConcurrencyAndNoCallComesBeforeIt(t *testing.T) {
	double := zetest.Build(t)
	l, _ := load(in(double.Dir), Name)
	double.Set("zeInit", int64(outOfHostMemory))
	if l.start() == nil {
		t.Error("a refusal passed for a start")
	}
	if _, err := l.drivers(); !errors.Is(err, errNotStarted) || !errors.Is(l.checkRTAS(1), errNotStarted) {
		t.Errorf("a call before init gave %v", err)
	}
	double.Set("zeInit", 0)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if drivers, err := l.startDrivers(); len(drivers) != 2 || l.checkRTAS(drivers[0]) != nil {
				t.Errorf("got %v, %v", drivers, err)
			}
		})
	}
	callers.Wait()
	if inits, probes := double.Calls("zeInit"), double.Calls("zeRTASBuilderCreateExp"); inits != 2 || probes != 1 {
		t.Errorf("%d inits and %d probes; want the refused one, one more, and one probe", inits, probes)
	}
}

func TestRTASIsProbedLazilyAndAgainWhileItsLibraryIsMissing(t *testing.T) {
	double := zetest.Build(t)
	l, driver := started(t, double)
	if double.Calls("zeRTASBuilderCreateExp") != 0 {
		t.Error("init probed the extension")
	}
	double.Set("zeRTASBuilderCreateExp", 0x70020000)
	if facts := l.rtasFacts([]handle{driver}); facts[0].Value != "unavailable" || !strings.Contains(facts[1].Value, "dependency") || l.rtas != nil {
		t.Errorf("got %v with %v bound", facts, l.rtas)
	}
	double.Set("zeRTASBuilderCreateExp", 0)
	if err := errors.Join(l.checkRTAS(driver), l.checkRTAS(driver)); err != nil || l.rtas == nil {
		t.Errorf("a later probe gave %v", err)
	}
	if made, freed := double.Calls("zeRTASBuilderCreateExp"), double.Calls("zeRTASBuilderDestroyExp"); made != 2 || freed != 1 {
		t.Errorf("%d probes and %d builders freed, want 2 and 1", made, freed)
	}
}

func TestADriverWithoutRTASIsAskedOnce(t *testing.T) {
	double := zetest.Build(t)
	double.Set("zeRTASBuilderCreateExp", int64(unsupportedFeature))
	l, driver := started(t, double)
	first, second := l.checkRTAS(driver), l.checkRTAS(driver)
	if first == nil || second == nil || double.Calls("zeRTASBuilderCreateExp") != 1 || double.Calls("zeRTASBuilderDestroyExp") != 0 {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestEachRTASSymbolIsNeededForTheCapabilityAlone(t *testing.T) {
	testenv.Slow(t)
	for _, symbol := range []string{
		"zeRTASBuilderCreateExp", "zeRTASBuilderDestroyExp", "zeDriverRTASFormatCompatibilityCheckExp", "zeRTASBuilderGetBuildPropertiesExp",
		"zeRTASBuilderBuildExp", "zeRTASParallelOperationCreateExp", "zeRTASParallelOperationDestroyExp",
		"zeRTASParallelOperationGetPropertiesExp", "zeRTASParallelOperationJoinExp",
	} {
		d := discover(zetest.Build(t, symbol))
		if facts := dltest.Facts(d.Libraries[0]); len(d.Devices) != 3 || facts["rtas"] != "unavailable" || !strings.HasSuffix(facts["rtas_detail"], "lacks "+symbol) {
			t.Errorf("without %s: %d devices, %v", symbol, len(d.Devices), facts)
		}
	}
}

func TestActiveFreesAllThatItAllocates(t *testing.T) {
	double := zetest.Build(t)
	for _, c := range []struct {
		answer   result
		severity source.Severity
		text     string
		freed    int
	}{
		{success, source.Note, "allocated and freed", 9},
		{outOfDeviceMemory, source.Fault, "zeMemAllocDevice: out of device memory", 9 + 6},
	} {
		double.Set("zeMemAllocDevice", int64(c.answer))
		findings := Open(Config{Dirs: []string{double.Dir}, Active: true}, nil).Describe().Findings
		for i, key := range []device.Key{iris, arc, tiled} {
			if f := findings[i]; f.Severity != c.severity || !strings.Contains(f.Text, c.text) || !strings.HasPrefix(f.Text, key.String()) {
				t.Errorf("got %+v", f)
			}
		}
		if freed := double.Calls("zeMemFree"); freed != c.freed || double.Calls("zeContextCreate") != double.Calls("zeContextDestroy") {
			t.Errorf("%d frees, want %d, and each context destroyed", freed, c.freed)
		}
	}
}

func TestEachWayOfNotStartingIsAStateWithItsFix(t *testing.T) {
	double, empty := zetest.Build(t), t.TempDir()
	for name, open := range openers {
		if d := open(in(empty), nil).Describe(); d.State != source.NotInstalled || !strings.Contains(d.Detail, empty) || !strings.Contains(d.Detail, "libze1") {
			t.Errorf("%s without a loader: %+v", name, d)
		}
		double.Set("zeInit", int64(noPermission))
		double.Set("zesInit", int64(noPermission))
		if d := open(in(double.Dir), nil).Describe(); d.State != source.InitFailed || !strings.Contains(d.Detail, "access to /dev/dri") {
			t.Errorf("%s without permission: %+v", name, d)
		}
	}
}

func TestACrashOrHangInInitCostsOnlyTheWorker(t *testing.T) {
	testenv.Slow(t)
	for name, call := range map[string]string{Name: "zeInit", SysmanName: "zesInit"} {
		double := zetest.Build(t)
		double.Set(call, -2)
		t.Run(name+" hangs", func(t *testing.T) {
			dltest.Start(t, name, in(double.Dir), 500*time.Millisecond).Await(source.Restarting, "hung")
		})
		double.Set(call, -1)
		w := dltest.Start(t, name, in(double.Dir), 0)
		w.Await(source.Restarting, "while starting")
		double.Set(call, 0)
		if d := w.Await(source.Ready, ""); len(d.Devices) != 3 {
			t.Errorf("after a crash %s has %+v", name, d)
		}
	}
}
