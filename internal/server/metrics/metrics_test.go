package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// export runs an engine and an exporter until the test ends.
func export(t testing.TB, opts Options, sources ...source.Component) *Exporter {
	t.Helper()
	engine, done := telemetry.New(telemetry.Options{}, sources...), make(chan struct{})
	opts.Interval, opts.Window = time.Second, time.Minute
	x, err := New(engine, opts)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(done)
		engine.Run(t.Context())
	}()
	t.Cleanup(func() { <-done })
	x.WaitReady(t.Context())
	return x
}

func render(x *Exporter) string {
	response := httptest.NewRecorder()
	x.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func scrape(t *testing.T, x *Exporter) metricstest.Scrape {
	t.Helper()
	synctest.Wait()
	return metricstest.Parse(t, render(x))
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestEveryFieldExportsOnceAndPassesTheLinter(t *testing.T) {
	var ids []field.ID
	for _, f := range field.All() {
		if f.Kind != field.Event {
			ids = append(ids, f.ID)
		}
	}
	src := sourcetest.New("fake", 2, ids...)
	for _, f := range field.All() {
		if f.Type == field.Text {
			src.Set(sourcetest.Pair(0, f.ID), source.Text("x"))
		}
	}
	text := render(export(t, Options{Fields: ids}, src))
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("%v: %v", err, problems)
	}
	s := metricstest.Parse(t, text)
	for _, id := range ids {
		if f, _ := field.ByID(id); len(s.Find(f.Metric, "gpu", "0", f.Row.Label, f.Row.Value)) != 1 {
			t.Errorf("%s has no series", f.Name)
		}
	}
}

func TestValuesAreInBaseUnitsAndAbsentOnesAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fields := []field.ID{field.Power, field.Temperature}
		src := sourcetest.New("fake", 1, fields...)
		src.Set(sourcetest.Pair(0, field.Power), source.Int(700_000_000))
		src.Set(sourcetest.Pair(0, field.Temperature), source.Absent(source.Unsupported, ""))
		x := export(t, Options{Fields: fields}, src)
		src.Set(sourcetest.Pair(0, field.Power), source.Int(100_000_000))
		time.Sleep(2 * time.Second)
		for range 2 {
			s := scrape(t, x)
			check(t,
				s.Check(100, "rdcd_gpu_power_watts", "gpu", "0", "pci", "0000:00:00.0"),
				s.Check(700, "rdcd_gpu_power_max_watts"), s.Check(100, "rdcd_gpu_power_min_watts"), s.Check(300, "rdcd_gpu_power_mean_watts"))
		}
		if text := render(x); strings.Contains(text, "temperature") {
			t.Errorf("an absent field is exported:\n%s", text)
		}
	})
}

func TestALostOrSilentGPUKeepsAFailingSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 4, field.Power)
		x := export(t, Options{Fields: []field.ID{field.Power}}, src)
		src.Set(sourcetest.Pair(1, field.Power), source.Absent(source.Failed, ""))
		src.Set(sourcetest.Pair(2, field.Power), source.Absent(source.Suspended, ""))
		src.Change(func(d *source.Description) { d.Devices[2].Suspended = true; d.Devices = d.Devices[1:] })
		time.Sleep(time.Second)
		s := scrape(t, x)
		check(t,
			s.Check(0, "rdcd_gpu_up", "gpu", "0"), s.Check(0, "rdcd_gpu_up", "gpu", "1"),
			s.Check(1, "rdcd_gpu_up", "gpu", "2"), s.Check(1, "rdcd_gpu_suspended", "gpu", "2"),
			s.Check(1, "rdcd_gpu_up", "gpu", "3"))
		if power := s.Find("rdcd_gpu_power_watts"); len(power) != 1 || power[0].Labels["gpu"] != "3" {
			t.Errorf("power is exported as %v", power)
		}
	})
}

func TestAStandbysCounterIsASeriesOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := sourcetest.New("first", 1, field.PCIeReplays), sourcetest.New("second", 0, field.PCIeReplays)
		x := export(t, Options{Fields: []field.ID{field.PCIeReplays}}, first, second)
		check(t, scrape(t, x).Check(1, "rdcd_gpu_pcie_replays_total", "source", ""))
		first.Change(func(d *source.Description) { d.State = source.Restarting })
		s := scrape(t, x)
		check(t, s.Check(1, "rdcd_gpu_pcie_replays_total", "source", "second"), s.Check(1, "rdcd_source_state", "source", "first", "state", "restarting"))
	})
}

func TestDeviceTextStaysInsideItsLabel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "a\"} 1\nrdcd_gpu_up{gpu=\"9\\"
		src := sourcetest.New("fake", 1, field.Power)
		src.Change(func(d *source.Description) {
			d.Devices[0].Name = name
			d.Devices = append(d.Devices, device.Device{Key: device.Key{Partition: 3}, Vendor: device.AMD})
		})
		s := scrape(t, export(t, Options{Fields: []field.ID{field.Power}, Demo: true}, src))
		check(t, s.Check(1, "rdcd_gpu_info", "name", name), s.Check(1, "rdcd_gpu_info", "partition", "3"), s.Check(1, "rdcd_gpu_up", "simulated", "true"))
	})
}

func TestAnEventCannotBeExported(t *testing.T) {
	_, err := New(telemetry.New(telemetry.Options{}), Options{Fields: []field.ID{field.EventVMFault}})
	if err == nil || !strings.Contains(err.Error(), "RDC_EVNT_NOTIF_VMFAULT has no metric") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkScrapeOfEightGPUs(b *testing.B) {
	ids, err := field.Select([]string{"default"})
	if err != nil {
		b.Fatal(err)
	}
	x := export(b, Options{Fields: ids}, sourcetest.New("fake", 8, ids...))
	b.ReportAllocs()
	for b.Loop() {
		render(x)
	}
}
