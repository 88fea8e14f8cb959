package exporter

import (
	"compress/gzip"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
)

func FuzzAFamilyIsWrittenAsTheLibraryWritesIt(f *testing.F) {
	for _, x := range []float64{0, math.Copysign(0, -1), 1, -1, 0.25, 1e-7, 999999, 1e6, 1e21, math.MaxFloat64, math.NaN(), math.Inf(1), math.Inf(-1)} {
		f.Add("a \"b\"\\\né", x)
	}
	f.Fuzz(func(t *testing.T, text string, x float64) {
		for _, m := range []*metric{gauge("m", text), counter("m_total", text)} {
			ours := &family{m, []series{{nil, x}, {labels{}.with("b", text).with("a", "1"), x}}}
			var want strings.Builder
			if _, err := expfmt.MetricFamilyToText(&want, ours.message()); err != nil {
				t.Fatal(err)
			}
			if got := string(ours.appendText(nil)); got != want.String() {
				t.Errorf("got %q, want %q", got, want.String())
			}
		}
	})
}

var processValue = regexp.MustCompile(`(?m)^((go|process)_\S+) .*$`)

// answer returns a response's headers, and its lines less the values of the process.
func answer(t *testing.T, h http.Handler, target string, header http.Header) (http.Header, []string) {
	t.Helper()
	request, response := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	request.Header = header
	h.ServeHTTP(response, request)
	body, err := io.Reader(response.Body), error(nil)
	if response.Header().Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			t.Fatal(err)
		}
	}
	text, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	response.Header().Del("Content-Length")
	// Series of events come in any order.
	lines := strings.Split(processValue.ReplaceAllString(string(text), "$1"), "\n")
	return response.Header(), slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, gpuEvents.name) })
}

func TestEveryRequestGetsTheLibrarysAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids, err := field.Select([]string{"default"})
		check(t, err)
		opts := Options{Fields: ids, Profiles: []string{"rdcd", "amd", "dcgm"}, Labels: map[string]string{"rack": "a\"\n\\"}}
		x := export(t, opts, sourcetest.New("fake", 2, ids...))
		synctest.Wait()
		for _, target := range []string{"/metrics", "/metrics?name[]=rdcd_demo"} {
			for _, header := range []http.Header{
				{},
				{"Accept-Encoding": {"gzip"}, "Accept": {"application/openmetrics-text;q=0.6,text/plain;version=0.0.4;escaping=allow-utf-8;q=0.4"}},
				{"Accept-Encoding": {"br, gzip;q=0.5"}},
			} {
				gotHeader, got := answer(t, x.handler(), target, header)
				wantHeader, want := answer(t, promhttp.HandlerFor(x, promhttp.HandlerOpts{}), target, header)
				if !reflect.DeepEqual(gotHeader, wantHeader) || !slices.Equal(got, want) {
					t.Errorf("%s with %v: got %v and %d lines, want %v and the library's %d", target, header, gotHeader, len(got), wantHeader, len(want))
				}
			}
		}
	})
}
