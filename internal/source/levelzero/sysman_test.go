package levelzero

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl/dltest"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/levelzero/zetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

type values = map[field.ID]string

const (
	pending     = "no sample yet"
	unsupported = "not supported"
	invalid     = "invalid reading"
)

// sysman opens the double with its clock stopped at one second.
func sysman(t *testing.T, d zetest.Double) *Source {
	t.Helper()
	d.Set("ms", 1000)
	opened := OpenSysman(in(d.Dir), nil)
	s, ok := opened.(*Source)
	if !ok {
		t.Fatalf("got %+v", opened)
	}
	return s
}

// expect compares values as text, of which an absence need only begin as given.
func expect(t *testing.T, s *Source, key device.Key, want values) {
	t.Helper()
	for id, text := range want {
		samples, err := s.Read(t.Context(), []source.Pair{{Device: key, Field: id}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := samples[0].Value; got.String() != text && (got.Present() || !strings.HasPrefix(got.String(), text+":")) {
			t.Errorf("%v of %v is %q, want %q", id, key, got, text)
		}
	}
}

func gib(n int) string { return fmt.Sprint(n << 30) }

func TestValuesComeInTheCataloguesUnits(t *testing.T) {
	double := zetest.Build(t)
	s := sysman(t, double)
	expect(t, s, tiled, values{
		field.Name: "Test Max", field.SerialNumber: "S-1", field.DeviceID: "3029", field.ComputeUnits: "1024", field.UUID: "3a3b3c3d-3e3f-4041-4243-444546474849",
		field.Temperature: "66500", field.MemoryTemperature: "55000", field.GPUClock: "1500000000", field.MemoryClock: "3200000000",
		field.MemoryTotal: gib(128), field.MemoryUsable: gib(126), field.MemoryUsed: gib(12), field.MemoryFree: gib(114),
		field.Energy: "500000000", field.Power: pending, field.Utilization: pending, field.EncoderUtilization: unsupported,
	})
	expect(t, s, arc, values{
		field.SerialNumber: unsupported, field.MemoryClock: unsupported, field.MemoryTemperature: unsupported, field.MemoryTotal: gib(15),
		field.Utilization: pending, field.EncoderUtilization: pending, field.DecoderUtilization: pending,
	})
	expect(t, s, iris, values{field.GPUClock: "0", field.MemoryUsed: unsupported, field.Power: unsupported, field.Utilization: unsupported})
	double.Set("ms", 3000)
	expect(t, s, tiled, values{field.Energy: "1500000000", field.Power: "500000000", field.Utilization: "70"})
	expect(t, s, arc, values{field.Utilization: "100", field.EncoderUtilization: "20", field.DecoderUtilization: "30"})

	d := s.Describe()
	if len(d.Devices) != 3 || d.Devices[2].MemoryBytes != 128<<30 || d.Devices[2].Driver != "1.2.3" || d.Devices[2].PartNumber != "" {
		t.Errorf("got %+v", d.Devices)
	}
	for _, id := range d.Fields {
		if f, _ := field.ByID(id); f.Type == field.Float {
			t.Errorf("%v is served as an integer", id)
		}
	}
}

func TestPowerDomainsCoverTheGPUOnce(t *testing.T) {
	double := zetest.Build(t)
	for _, c := range []struct {
		oldDriver, tilesOnly int64
		energy               string
	}{{0, 0, "500000000"}, {1, 0, "450000000"}, {0, 1, "420000000"}, {1, 1, "420000000"}, {0, 2, unsupported}} {
		double.Set("old_driver", c.oldDriver)
		double.Set("tiles_only", c.tilesOnly)
		expect(t, sysman(t, double), tiled, values{field.Energy: c.energy})
	}
}

func TestSysmanStartsByEitherRoute(t *testing.T) {
	t.Setenv("ZES_ENABLE_SYSMAN", "1")
	t.Setenv("ZE_AFFINITY_MASK", "0")
	modern, oldDriver := zetest.Build(t), zetest.Build(t)
	oldDriver.Set("zesInit", int64(unsupportedFeature))
	for double, route := range map[zetest.Double]string{modern: "zesInit", oldDriver: "ZES_ENABLE_SYSMAN", zetest.Build(t, "zesInit"): "ZES_ENABLE_SYSMAN"} {
		s := sysman(t, double)
		expect(t, s, arc, values{field.Temperature: "45000"})
		if got := dltest.Facts(s.Describe().Libraries[0])["started_by"]; got != route {
			t.Errorf("started by %s, want %s", got, route)
		}
	}
	if modern.Calls("zeInit") != 0 {
		t.Error("the compute runtime was started without need")
	}
}

func TestAMissingCallCostsOnlyItsFields(t *testing.T) {
	testenv.Slow(t)
	for id, symbols := range map[field.ID][]string{
		field.Energy:      {"zesDeviceEnumPowerDomains", "zesPowerGetProperties", "zesPowerGetEnergyCounter"},
		field.Temperature: {"zesDeviceEnumTemperatureSensors", "zesTemperatureGetProperties", "zesTemperatureGetState"},
		field.GPUClock:    {"zesDeviceEnumFrequencyDomains", "zesFrequencyGetProperties", "zesFrequencyGetState"},
		field.MemoryUsed:  {"zesDeviceEnumMemoryModules", "zesMemoryGetProperties", "zesMemoryGetState"},
		field.Utilization: {"zesDeviceEnumEngineGroups", "zesEngineGetProperties", "zesEngineGetActivity"},
	} {
		for _, symbol := range symbols {
			want := values{field.Energy: "40000000", field.Temperature: "45000", field.GPUClock: "2400000000", field.MemoryUsed: gib(1), field.Utilization: pending}
			want[id] = unsupported
			expect(t, sysman(t, zetest.Build(t, symbol)), arc, want)
		}
	}
	for _, symbol := range []string{"zesDeviceGetProperties", "zesDevicePciGetProperties"} {
		double := zetest.Build(t, symbol)
		if d := OpenSysman(in(double.Dir), nil).Describe(); d.State != source.NoEntryPoint || !strings.Contains(d.Detail, symbol) || dltest.Mapped(t, double.Dir) {
			t.Errorf("without %s: %+v", symbol, d)
		}
	}
}

func TestWhatCannotBeTrueIsAbsent(t *testing.T) {
	double := zetest.Build(t)
	double.Set("zesDeviceEnumPowerDomains", int64(noPermission))
	s := sysman(t, double)
	expect(t, s, tiled, values{field.Utilization: pending, field.Power: "permission denied"})
	double.Set("nonsense", 1)
	double.Set("ms", 2000)
	expect(t, s, tiled, values{field.Temperature: invalid, field.MemoryTemperature: invalid, field.GPUClock: invalid, field.MemoryUsed: invalid, field.Utilization: invalid})

	double.Set("nonsense", 0)
	double.Set("all_free", 1)
	s.privileged = false
	expect(t, s, arc, values{field.MemoryUsed: "permission denied", field.MemoryFree: "permission denied", field.MemoryTotal: gib(15)})
	s.privileged = true
	expect(t, s, arc, values{field.MemoryUsed: "0"})
}

func TestAWrappedCounterGivesNoSpikeAndEnergyNeverFalls(t *testing.T) {
	double := zetest.Build(t)
	s := sysman(t, double)
	double.Set("energy_base", 1e9)
	expect(t, s, arc, values{field.Power: pending, field.Energy: "1040000000"})
	double.Set("energy_base", 0)
	double.Set("ms", 2000)
	expect(t, s, arc, values{field.Power: pending, field.Energy: "1040000000"})
	double.Set("ms", 3000)
	expect(t, s, arc, values{field.Power: "40000000", field.Energy: "1080000000"})
}

func TestARateSpansNeitherTwoWatchesNorAFailure(t *testing.T) {
	double := zetest.Build(t)
	s := sysman(t, double)
	expect(t, s, arc, values{field.Power: pending})
	if err := s.Unwatch(t.Context(), []source.Pair{{Device: arc, Field: field.Power}}); err != nil {
		t.Fatal(err)
	}
	double.Set("ms", 2000)
	expect(t, s, arc, values{field.Power: pending})
	double.Set("zesPowerGetEnergyCounter", int64(lowPower))
	expect(t, s, arc, values{field.Power: "GPU suspended"})
	double.Set("zesPowerGetEnergyCounter", 0)
	double.Set("ms", 3000)
	expect(t, s, arc, values{field.Power: pending})
}

func TestALostGPUEndsOnlyTheProcessThatHadReadIt(t *testing.T) {
	double := zetest.Build(t)
	s := sysman(t, double)
	expect(t, s, arc, values{field.Temperature: "45000"})
	double.Set("lost", 1)
	expect(t, s, arc, values{field.Temperature: "device lost"})
	if d := s.Describe(); d.State != source.InitFailed || !strings.Contains(d.Detail, arc.String()) {
		t.Errorf("got %v: %s", d.State, d.Detail)
	}
	s = sysman(t, double)
	expect(t, s, arc, values{field.Temperature: "device lost"})
	expect(t, s, tiled, values{field.Temperature: "66500"})
}

func TestARateIsHeldOverShortSpansAndNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m rateMeter
		m.measure(counterReading{0, 0})
		m.measure(counterReading{30e6, 1e6})
		if v := m.measure(counterReading{31e6, 1e6 + 1000}); v != source.Float(30) {
			t.Errorf("one joule in a millisecond gave %v", v)
		}
		time.Sleep(maxRateAge + time.Second)
		if v := m.measure(counterReading{31e6, 1e6 + 1000}); v.Present() || v.Reason() != source.Stale {
			t.Errorf("a stopped clock gave %v", v)
		}
	})
}

func TestACounterOfAnyWidthGivesTheTrueRateOrNone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, mask := range []uint64{1<<32 - 1, 1<<38 - 1, math.MaxUint64} {
		var m rateMeter
		raw, rates := counterReading{Count: mask - 1e9, Time: math.MaxUint64 - 5e6}, 0
		m.measure(raw)
		for range 1000 {
			watts, span, before := random.Uint64N(600), minSpan+random.Uint64N(1e6), m.total
			raw = counterReading{(raw.Count + watts*span) & mask, raw.Time + span}
			v := m.measure(raw)
			if v.Present() {
				rates++
			}
			if v.Present() && v != source.Float(float64(watts)) || m.total < before || m.total-before > watts*span {
				t.Fatalf("mask %#x: %d W gave %v, and the total went from %d to %d", mask, watts, v, before, m.total)
			}
		}
		if rates < 900 || mask == math.MaxUint64 && rates != 1000 {
			t.Errorf("mask %#x: only %d of 1000 readings gave a rate", mask, rates)
		}
	}
}

func TestANewerDriversCodecsAndMemoryAreRead(t *testing.T) {
	double := zetest.Build(t)
	double.Set("codecs", 1)
	double.Set("no_size", 1)
	s := sysman(t, double)
	expect(t, s, tiled, values{field.MemoryTotal: gib(128), field.MemoryUsed: gib(12), field.MemoryFree: gib(116)})
	expect(t, s, arc, values{field.DecoderUtilization: pending, field.MemoryUsed: unsupported})
	double.Set("ms", 3000)
	expect(t, s, arc, values{field.DecoderUtilization: "30", field.EncoderUtilization: "30"})
}
