package exporter

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// handler writes the usual scrape itself: the text format, whole, plain or in
// gzip. The library gives the same page for several times the CPU, and answers
// every other request.
func (x *Exporter) handler() http.Handler {
	library := promhttp.HandlerFor(x, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		format := expfmt.NegotiateAccept(r.Header, expfmt.DefaultAcceptedFormats()...)
		encoding := strings.Join(r.Header.Values("Accept-Encoding"), ",")
		if format.FormatType() != expfmt.TypeTextPlain || encoding != "" && encoding != "gzip" || r.URL.RawQuery != "" {
			library.ServeHTTP(w, r)
			return
		}
		// Reading /proc takes as long as collecting ours, so the two overlap.
		var process []*dto.MetricFamily
		var gathering sync.WaitGroup
		gathering.Go(func() { process, _ = x.process.Gather() }) // what it could gather is served
		p := x.collect()
		defer x.release(p)
		gathering.Wait()
		body := p.render(p.families, process)
		if encoding != "" {
			body = p.compress()
			w.Header().Set("Content-Encoding", encoding)
		}
		w.Header()["Vary"] = []string{"Accept", "Accept-Encoding"}
		w.Header().Set("Content-Type", string(format))
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // a client that has gone needs no answer
	})
}

// textBuffer holds a page as text. Writing to it cannot fail.
type textBuffer struct {
	text       []byte
	compressed bytes.Buffer
	compressor *gzip.Writer
}

func (b *textBuffer) Write(p []byte) (int, error) {
	b.text = append(b.text, p...)
	return len(p), nil
}

// render merges families with those of the process, by name.
func (b *textBuffer) render(families []*family, others []*dto.MetricFamily) []byte {
	b.text = b.text[:0]
	for _, f := range families {
		for ; len(others) > 0 && others[0].GetName() < f.name; others = others[1:] {
			_, _ = expfmt.MetricFamilyToText(b, others[0])
		}
		b.text = f.appendText(b.text)
	}
	for _, other := range others {
		_, _ = expfmt.MetricFamilyToText(b, other)
	}
	return b.text
}

func (b *textBuffer) compress() []byte {
	if b.compressor == nil {
		b.compressor, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
	}
	b.compressed.Reset()
	b.compressor.Reset(&b.compressed)
	_, _ = b.compressor.Write(b.text)
	_ = b.compressor.Close()
	return b.compressed.Bytes()
}

var helpEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`)

// appendText quotes no name: all of ours, and all fixed labels, are plain.
func (f *family) appendText(b []byte) []byte {
	if len(f.series) == 0 {
		return b
	}
	kind := " gauge\n"
	if f.kind == dto.MetricType_COUNTER {
		kind = " counter\n"
	}
	for _, part := range [...]string{"# HELP ", f.name, " ", helpEscaper.Replace(f.help), "\n# TYPE ", f.name, kind} {
		b = append(b, part...)
	}
	for _, s := range f.series {
		b = s.labels.appendText(append(b, f.name...))
		b = append(appendNumber(append(b, ' '), s.value), '\n')
	}
	return b
}

func (l labels) appendText(b []byte) []byte {
	separator := byte('{')
	for _, pair := range l {
		b = append(append(append(b, separator), pair.name...), '=', '"')
		b, separator = append(appendEscaped(b, pair.value), '"'), ','
	}
	if len(l) > 0 {
		b = append(b, '}')
	}
	return b
}

func appendEscaped(b []byte, value string) []byte {
	for i := range len(value) {
		switch c := value[i]; c {
		case '\\', '"':
			b = append(b, '\\', c)
		case '\n':
			b = append(b, '\\', 'n')
		default:
			b = append(b, c)
		}
	}
	return b
}

func appendNumber(b []byte, x float64) []byte {
	const firstWithExponent = 1e6
	if x >= 0 && x < firstWithExponent && x == float64(int64(x)) {
		return strconv.AppendInt(b, int64(x), 10)
	}
	return strconv.AppendFloat(b, x, 'g', -1, 64)
}
