package nvml

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
	"github.com/rdcd/rdcd/internal/testenv"
)

var (
	server  = device.GPU(device.Address{Domain: 1, Bus: 0x3b})
	desktop = device.GPU(device.Address{Bus: 6})
)

func open(d nvmltest.Double) *Source {
	s := Open(Config{Dirs: []string{d.Folder}}, nil).(*Source)
	s.scanIfDue(context.Background())
	return s
}

func read(t *testing.T, s *Source, key device.Key, id field.ID) []source.Sample {
	t.Helper()
	samples, err := s.Read(t.Context(), []source.Pair{{Device: key, Field: id}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return samples
}

// expect compares values as text, of which an absence need only begin as given.
func expect(t *testing.T, s *Source, key device.Key, want map[field.ID]string) {
	t.Helper()
	for id, text := range want {
		if got := read(t, s, key, id)[0].Value; got.String() != text && (got.Present() || !strings.HasPrefix(got.String(), text+":")) {
			t.Errorf("%v of %v is %q, want %q", id, key, got, text)
		}
	}
}

func TestStructsMatchNVIDIAsHeader(t *testing.T) {
	type m = map[string]string
	testenv.CheckLayouts(t, "nvml.h", []testenv.Layout{
		{Go: reflect.TypeFor[pciInfo](), C: "nvmlPciInfo_t", Members: m{"LegacyBusID": "busIdLegacy", "Domain": "domain", "Bus": "bus", "Device": "device", "DeviceAndVendor": "pciDeviceId", "Subsystem": "pciSubSystemId", "BusID": "busId"}},
		{Go: reflect.TypeFor[utilization](), C: "nvmlUtilization_t", Members: m{"GPU": "gpu", "Memory": "memory"}},
		{Go: reflect.TypeFor[memory](), C: "nvmlMemory_v2_t", Members: m{"Version": "version", "Total": "total", "Reserved": "reserved", "Free": "free", "Used": "used"}},
		{Go: reflect.TypeFor[marginTemperature](), C: "nvmlMarginTemperature_v1_t", Members: m{"Version": "version", "Degrees": "marginTemperature"}},
		{Go: reflect.TypeFor[processInfo](), C: "nvmlProcessInfo_t", Members: m{"PID": "pid", "Memory": "usedGpuMemory", "GPUInstance": "gpuInstanceId", "ComputeInstance": "computeInstanceId"}},
		{Go: reflect.TypeFor[fieldValue](), C: "nvmlFieldValue_t", Members: m{"ID": "fieldId", "Scope": "scopeId", "Timestamp": "timestamp", "Latency": "latencyUsec", "Kind": "valueType", "Status": "nvmlReturn", "Bits": "value"}},
		{Go: reflect.TypeFor[fabricInfo](), C: "nvmlGpuFabricInfo_v3_t", Members: m{"Version": "version", "Cluster": "clusterUuid", "Status": "status", "Clique": "cliqueId", "State": "state", "HealthMask": "healthMask", "Summary": "healthSummary"}},
		{Go: reflect.TypeFor[fabricInfoV1](), C: "nvmlGpuFabricInfo_t", Members: m{"Cluster": "clusterUuid", "Status": "status", "Clique": "cliqueId", "State": "state"}},
		{Go: reflect.TypeFor[sramStatus](), C: "nvmlEccSramErrorStatus_v1_t", Members: m{"Version": "version", "ThresholdExceeded": "bThresholdExceeded"}},
		{Go: reflect.TypeFor[sample](), C: "nvmlSample_t", Members: m{"Microseconds": "timeStamp", "Bits": "sampleValue"}},
		{Go: reflect.TypeFor[eventData](), C: "nvmlEventData_t", Members: m{"Device": "device", "Kind": "eventType", "Data": "eventData", "GPUInstance": "gpuInstanceId", "ComputeInstance": "computeInstanceId"}},
		{Go: reflect.TypeFor[attributes](), C: "nvmlDeviceAttributes_t", Members: m{"Multiprocessors": "multiprocessorCount", "MemoryMiB": "memorySizeMB"}},
		{Go: reflect.TypeFor[gpmSupport](), C: "nvmlGpmSupport_t", Members: m{"Version": "version", "Supported": "isSupportedDevice"}},
		{Go: reflect.TypeFor[gpmMetric](), C: "nvmlGpmMetric_t", Members: m{"ID": "metricId", "Status": "nvmlReturn", "Value": "value"}},
		{Go: reflect.TypeFor[gpmQuery](), C: "nvmlGpmMetricsGet_t", Roomy: true, Members: m{"Version": "version", "Count": "numMetrics", "First": "sample1", "Second": "sample2", "Metrics": "metrics"}},
	})
}

func TestValuesComeInTheCataloguesUnits(t *testing.T) {
	expect(t, open(nvmltest.Build(t)), server, map[field.ID]string{
		field.Name: "Test Server", field.UUID: "GPU-server", field.DeviceID: "9008", field.PartitionCount: "1",
		field.GPUClock: "1980000000", field.MemoryClock: "2619000000", field.VideoClock: "1755000000",
		field.Temperature: "61000", field.MemoryTemperature: "55000", field.GPUCriticalTemperature: "89000", field.GPUShutdownTemperature: "92000",
		field.Power: "300000000", field.Energy: "5000000000000", field.PowerCap: "700000000", field.PowerCapMin: "200000000", field.PowerCapMax: "710000000",
		field.Utilization: "97", field.MemoryActivity: "41", field.ProcessCount: "1",
		field.MemoryTotal: fmt.Sprint(80 << 30), field.MemoryUsed: fmt.Sprint(2 << 30), field.MemoryFree: fmt.Sprint(77 << 30), field.MemoryUsable: fmt.Sprint(79 << 30),
		field.PCIeSpeed: "32000", field.PCIeWidth: "16", field.PCIeReplays: "4", field.PCIeReplayRollover: "5", field.PCIeRecoveries: "6",
		field.PCIeNAKsReceived: "7", field.PCIeNAKsSent: "8", field.PCIeSent: "300", field.PCIeReceived: "700",
		field.LinkUp[8]: "1", field.LinkUp[9]: "0", field.LinkWritten[11]: "111", field.LinkRead[0]: "200", field.LinkRead[12]: "not supported",
		field.XGMIAllWritten: "1266", field.LinkErrors[0]: "12", field.LinkErrors[1]: "24", field.LinkErrors[2]: "36",
		field.ECCCorrectable: "12", field.ECCUncorrectable: "1", field.RetiredPages: "21",
		field.RemappedRows[0]: "3", field.RemappedRows[1]: "2", field.RemapPending: "1", field.RemapFailed: "0",
		field.ThrottledThermal: "1", field.ThrottledPower: "0", field.ThrottledOther: "0", field.ThrottledTime[0]: "9000000000", field.ThrottledTime[1]: "2000000000",
	})
}

func TestWhatAGPUOrDriverLacksIsAbsentAndNeverZero(t *testing.T) {
	s := open(nvmltest.Build(t, "nvmlDeviceGetClockInfo", "nvmlGpmSampleGet", "nvmlEventSetCreate"))
	want := map[field.ID]string{field.Power: "21500000", field.PCIeSpeed: "2500", field.ThrottledOther: "0", field.ProcessCount: "70"}
	for _, id := range []field.ID{
		field.MemoryTemperature, field.PowerCap, field.Energy, field.ECCCorrectable, field.SerialNumber, field.XGMIAllRead,
		field.ComputeUnits, field.FanDuty, field.GPUClock, field.Occupancy,
	} {
		want[id] = "not supported"
	}
	expect(t, s, desktop, want)
}

func TestEachWayOfNotStartingIsAStateWithItsFix(t *testing.T) {
	refusing := nvmltest.Build(t)
	refusing.Set("init", int(driverNotLoaded))
	for _, c := range []struct {
		double nvmltest.Double
		state  source.State
		detail string
	}{
		{nvmltest.Double{Folder: t.TempDir()}, source.NotInstalled, "comes with NVIDIA's driver"},
		{nvmltest.Build(t, "nvmlDeviceGetPciInfo_v3"), source.NoEntryPoint, "nvmlDeviceGetPciInfo_v3"},
		{refusing, source.InitFailed, "Driver Not Loaded; load the nvidia kernel module"},
	} {
		if d := open(c.double).Describe(); d.State != c.state || !strings.Contains(d.Detail, c.detail) || d.Libraries[0].State != c.state {
			t.Errorf("got %v: %s; want %v: %s", d.State, d.Detail, c.state, c.detail)
		}
	}
}

func TestMIGInstancesArePartitionsThatComeAndGo(t *testing.T) {
	double := nvmltest.Build(t)
	synctest.Test(t, func(t *testing.T) {
		s, second := open(double), device.Key{PCI: server.PCI, Partition: 2}
		double.Set("mig", 2)
		time.Sleep(scanInterval)
		expect(t, s, second, map[field.ID]string{
			field.UUID: "MIG-slot-2", field.ComputeUnits: "16", field.MemoryTotal: fmt.Sprint(10 << 30),
			field.ComputePartition: "1g.10gb", field.Utilization: "not supported", field.MultiprocessorActive: "no sample yet",
		})
		time.Sleep(scanInterval)
		expect(t, s, second, map[field.ID]string{field.MultiprocessorActive: "89"})
		expect(t, s, server, map[field.ID]string{field.PartitionCount: "2", field.Utilization: "not supported"})

		processes, err := s.Processes(t.Context(), source.None{})
		if want := (source.Process{Device: second, PID: 104, MemoryBytes: 1 << 30, HasMemory: true}); err != nil || len(processes) != 72 || processes[71] != want || processes[0].HasMemory {
			t.Errorf("got %v, %v", processes, err)
		}
		double.Set("mig", 0)
		time.Sleep(scanInterval)
		read(t, s, server, field.Power)
		if len(s.Describe().Devices) != 2 {
			t.Errorf("still listed: %v", s.Describe().Devices)
		}
	})
}

func TestActivityNeedsTwoSamplesOfOneWatch(t *testing.T) {
	double := nvmltest.Build(t)
	synctest.Test(t, func(t *testing.T) {
		s := open(double)
		for range 2 {
			expect(t, s, server, map[field.ID]string{field.Occupancy: "no sample yet"})
			time.Sleep(time.Second)
			expect(t, s, server, map[field.ID]string{
				field.EngineActive: "0.5", field.MultiprocessorActive: "80", field.Occupancy: "30", field.TensorActive: "70",
				field.MemoryBandwidthUsed: "25", field.PipeActive[0]: "16", field.PipeActive[1]: "32", field.PipeActive[2]: "not supported",
			})
			if err := s.Unwatch(t.Context(), []source.Pair{{Device: server, Field: field.Occupancy}}); err != nil {
				t.Fatal(err)
			}
		}
		expect(t, s, desktop, map[field.ID]string{field.Occupancy: "not supported"})
	})
}

func TestPowerComesFromTheRingOldestFirst(t *testing.T) {
	double := nvmltest.Build(t)
	double.Set("spike", 650_000)
	s := open(double)
	read(t, s, server, field.Power)
	var got []source.Sample
	testenv.Eventually(t, func() error {
		got = read(t, s, server, field.Power)
		if len(got) != 3 {
			return fmt.Errorf("got %v", got)
		}
		return nil
	})
	if got[1].Value != source.Int(650e6) || got[2].Value != source.Int(300e6) || !got[0].Time.Before(got[1].Time) {
		t.Errorf("got %v", got)
	}
}

func TestALostGPUCostsOnlyItsOwnValues(t *testing.T) {
	double := nvmltest.Build(t)
	synctest.Test(t, func(t *testing.T) {
		s := open(double)
		double.Set("lost", 1)
		expect(t, s, server, map[field.ID]string{field.Temperature: "device lost", field.XGMIAllRead: "device lost"})
		time.Sleep(scanInterval)
		expect(t, s, desktop, map[field.ID]string{field.Temperature: "35000"})
		if d := s.Describe(); len(d.Devices) != 1 || d.Devices[0].Key != desktop || !strings.Contains(d.Detail, "GPU is lost") {
			t.Errorf("got %+v", d)
		}
	})
}

const ringSpacing = 20 * time.Millisecond

func TestFastReadsTakeTheRingOnceASecondAndMissNoSample(t *testing.T) {
	double := nvmltest.Build(t)
	for interval, want := range map[time.Duration]int{20 * time.Millisecond: 200, 100 * time.Millisecond: 4, 400 * time.Millisecond: 3, time.Second: 4} {
		synctest.Test(t, func(t *testing.T) {
			s, calls, step := open(double), 0, uint64(ringSpacing.Microseconds())
			// The double's ring goes by the real clock.
			s.api.Samples = func(_ handle, _ uint32, after uint64, kind, n *uint32, _ *sample) status {
				calls++
				*kind = 1
				*n = 0
				for at := after + step; at <= uint64(time.Now().UnixMicro()); at += step {
					s.ring[*n] = sample{at, 1000}
					*n++
				}
				return success
			}
			pollPower(t, s, interval)
			if calls != want {
				t.Errorf("at %v the ring was read %d times, want %d", interval, calls, want)
			}
		})
	}
}

// pollPower reads for four seconds. Each read must give a present value, and the ring's samples must have no gap.
func pollPower(t *testing.T, s *Source, interval time.Duration) {
	var lastOfRing, lastValue time.Time
	for range 4*time.Second/interval + 1 {
		for _, sample := range read(t, s, server, field.Power) {
			at := cmp.Or(sample.Time, time.Now())
			if sample.Late == at.After(lastValue) || !sample.Time.IsZero() && !lastOfRing.IsZero() && at.Sub(lastOfRing) != ringSpacing {
				t.Fatalf("at %v: %+v came after a value of %v and a sample of %v", interval, sample, lastValue, lastOfRing)
			}
			lastOfRing = cmp.Or(sample.Time, lastOfRing)
			if !sample.Late {
				lastValue = at
			}
		}
		if !lastValue.Equal(time.Now()) {
			t.Fatalf("at %v: the value is %v old", interval, time.Since(lastValue))
		}
		time.Sleep(interval)
	}
}
