package metrics

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/workload"
)

func exportPower(t *testing.T) http.Handler {
	t.Helper()
	src := sourcetest.New("fake", 1, field.Power)
	src.Set(sourcetest.Pair(0, field.Power), source.Int(5e6))
	return newScrapeHandler(export(t, Options{Fields: []field.ID{field.Power}}, src).gather)
}

func request(h http.Handler, target, header, value string) *httptest.ResponseRecorder {
	r, response := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	r.Header.Set(header, value)
	h.ServeHTTP(response, r)
	return response
}

func TestAScrapeIsCompressedOnlyForWhoeverAsks(t *testing.T) {
	h := exportPower(t)
	for offer, compressed := range map[string]bool{
		"gzip": true, "zstd, GZip ;q=0.5, identity": true, "deflate,gzip; q=1.0": true,
		"": false, "identity": false, "gzip;q=0": false, "gzip;q=0.000, br": false, "gzipped": false, "gzip;q=x": false,
	} {
		response := request(h, "/metrics", "Accept-Encoding", offer)
		header, body := response.Header(), io.Reader(response.Body)
		if header.Get("Content-Encoding") == "gzip" != compressed || header.Get("Content-Length") != fmt.Sprint(response.Body.Len()) {
			t.Fatalf("%q gave %v", offer, header)
		}
		var err error
		if compressed {
			if body, err = gzip.NewReader(body); err != nil {
				t.Fatal(err)
			}
		}
		text, err := io.ReadAll(body)
		check(t, err, metricstest.Parse(t, string(text)).Check(5, "rdcd_gpu_power_watts"))
	}
}

func TestAScraperMayAskForProtobufAndForOneName(t *testing.T) {
	format := expfmt.NewFormat(expfmt.TypeProtoDelim)
	response := request(exportPower(t), "/metrics?name[]=rdcd_gpu_power_watts", "Accept", string(format))
	decoder := expfmt.NewDecoder(response.Body, format)
	var family dto.MetricFamily
	if err := decoder.Decode(&family); err != nil || family.GetMetric()[0].GetGauge().GetValue() != 5 {
		t.Fatal(&family, err)
	}
	if err := decoder.Decode(&family); !errors.Is(err, io.EOF) {
		t.Errorf("there is more: %v, %v", &family, err)
	}
}

// stalled is a client that reads only once it is released.
type stalled struct {
	*httptest.ResponseRecorder
	release chan struct{}
}

func (s stalled) Write(body []byte) (int, error) {
	<-s.release
	return s.ResponseRecorder.Write(body)
}

func TestAClientThatDoesNotReadDelaysNoOtherAndKeepsItsOwnScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, slow := exportPower(t), stalled{httptest.NewRecorder(), make(chan struct{})}
		go h.ServeHTTP(slow, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		synctest.Wait()
		other := request(h, "/metrics?name[]=rdcd_demo", "Accept", "text/plain").Body.String()
		close(slow.release)
		synctest.Wait()
		check(t, metricstest.Parse(t, other).Check(0, "rdcd_demo"), metricstest.Parse(t, slow.Body.String()).Check(5, "rdcd_gpu_power_watts"))
	})
}

func gpuLines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !strings.Contains(line, "gpu") })
}

func countSets(l *labels) int {
	n := 1
	for _, derived := range l.derived[:cap(l.derived)] {
		if derived != nil {
			n += countSets(derived)
		}
	}
	return n
}

func TestNothingOfEarlierScrapesShowsOrPilesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(7, 1))
		ids := append([]field.ID{field.Power, field.Energy, field.MemoryUsed}, field.LinkUp[:4]...)
		src := sourcetest.New("fake", 3, ids...)
		var uses []workload.Use
		opts := Options{Fields: ids, Profiles: []string{"rdcd", "dcgm"}, WorkloadLabels: true, Workloads: func() []workload.Use { return uses }}
		x := export(t, opts, src)
		for round := range 100 {
			for range 4 {
				value := source.Int(random.Int64N(1000))
				if random.IntN(2) == 0 {
					value = source.Absent(source.Failed, "")
				}
				src.Set(sourcetest.Pair(random.IntN(3), ids[random.IntN(len(ids))]), value)
			}
			uses = nil
			for i := range random.IntN(4) {
				uses = append(uses, workload.Use{Device: sourcetest.GPU(random.IntN(3)), Workload: workload.Workload{Pod: fmt.Sprint(round, "-", i)}})
			}
			time.Sleep(time.Second)
			synctest.Wait()
			unused, err := newPlan(x.opts)
			if err != nil {
				t.Fatal(err)
			}
			got, want := render(x), render(&Exporter{engine: x.engine, runtime: x.runtime, watch: x.watch, plan: unused})
			if !slices.Equal(gpuLines(got), gpuLines(want)) {
				t.Fatalf("round %d: got\n%s\nwant\n%s", round, got, want)
			}
			if kept, needed := countSets(x.fixed), countSets(unused.fixed); kept > 2*needed {
				t.Fatalf("round %d: %d sets of labels are kept, where %d are needed", round, kept, needed)
			}
		}
	})
}

func TestTheProcessSeriesAreThoseOfClientGolang(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gather := func() []*dto.MetricFamily {
		families, err := registry.Gather()
		check(t, err)
		return families
	}
	p := page{families: map[string]*dto.MetricFamily{}}
	before := gather()
	new(process).add(&p)
	got, after := p.finish(nil), gather()
	if len(got) != len(before) {
		t.Fatalf("got %v, want %v", got, before)
	}
	value := func(f *dto.MetricFamily) float64 {
		return f.GetMetric()[0].GetGauge().GetValue() + f.GetMetric()[0].GetCounter().GetValue()
	}
	for i, f := range got {
		low, high := math.Min(value(before[i]), value(after[i])), math.Max(value(before[i]), value(after[i]))
		if f.GetName() == processResident.name || f.GetName() == processFDs.name { // these go up and down
			low, high = low/2, high*2
		}
		if f.GetName() != before[i].GetName() || f.GetType() != before[i].GetType() || value(f) < low || value(f) > high {
			t.Errorf("got %v, want from %v to %v", f, before[i], after[i])
		}
	}
}
