package metrics

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
)

// scrapeHandler encodes one scrape at a time into memory, and sends it after releasing
// the lock, so a client that does not read blocks no other. It does its own gzip,
// because promhttp's fixed level takes longer than all the rest of a scrape.
//
// Requests that wait together share a scrape, so that a flood of them delays each by
// two scrapes at most. A scrape is still never older than the request that it answers.
type scrapeHandler struct {
	encode http.Handler
	// filtering lets one request with a query wait for mu at a time, since those share nothing.
	filtering sync.Mutex

	waitingMu sync.Mutex
	// waiting has the scrapes that are asked for and not yet begun.
	waiting map[scrapeKind]*sharedScrape

	mu         sync.Mutex // guards the rest, and what the gatherer returns
	plain      bufferedResponse
	compressed bytes.Buffer
	compressor *gzip.Writer
}

// scrapeKind is all that a scrape depends on.
type scrapeKind struct {
	format expfmt.Format
	gzip   bool
	query  string
}

type sharedScrape struct {
	once   sync.Once
	header http.Header
	status int
	body   []byte
}

func newScrapeHandler(g prometheus.GathererFunc) *scrapeHandler {
	h := &scrapeHandler{encode: promhttp.HandlerFor(g, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true})}
	h.waiting = map[scrapeKind]*sharedScrape{}
	h.compressor, _ = gzip.NewWriterLevel(&h.compressed, gzip.BestSpeed) // the level is valid
	return h
}

func (h *scrapeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s := h.scrapeFor(r)
	if s == nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	maps.Copy(w.Header(), s.header)
	w.Header().Set("Content-Length", strconv.Itoa(len(s.body)))
	w.WriteHeader(s.status)
	_, _ = w.Write(s.body) // a client that has left needs no answer
}

// scrapeFor returns nil if the client left while it waited.
func (h *scrapeHandler) scrapeFor(r *http.Request) *sharedScrape {
	format := expfmt.NegotiateAccept(r.Header, expfmt.DefaultAcceptedFormats()...)
	kind := scrapeKind{format, acceptsGzip(r.Header.Values("Accept-Encoding")), r.URL.RawQuery}
	if kind.query != "" {
		h.filtering.Lock()
		defer h.filtering.Unlock()
	}
	if r.Context().Err() != nil {
		return nil
	}
	h.waitingMu.Lock()
	s := h.waiting[kind]
	if s == nil {
		s = &sharedScrape{header: http.Header{}}
		h.waiting[kind] = s
	}
	h.waitingMu.Unlock()
	s.once.Do(func() {
		// With one processor, requests that have arrived can join only if this one yields.
		runtime.Gosched()
		h.mu.Lock()
		defer h.mu.Unlock()
		h.waitingMu.Lock()
		delete(h.waiting, kind)
		h.waitingMu.Unlock()
		s.status, s.body = h.compose(s.header, r.WithContext(context.WithoutCancel(r.Context())))
	})
	return s
}

func (h *scrapeHandler) compose(header http.Header, r *http.Request) (status int, body []byte) {
	h.plain.header, h.plain.status = header, http.StatusOK
	h.plain.Reset()
	h.encode.ServeHTTP(&h.plain, r)
	header.Add("Vary", "Accept-Encoding")
	if !acceptsGzip(r.Header.Values("Accept-Encoding")) {
		return h.plain.status, bytes.Clone(h.plain.Bytes())
	}
	header.Set("Content-Encoding", "gzip")
	h.compressed.Reset()
	h.compressor.Reset(&h.compressed)
	_, _ = h.compressor.Write(h.plain.Bytes()) // writing to memory cannot fail
	_ = h.compressor.Close()
	return h.plain.status, bytes.Clone(h.compressed.Bytes())
}

// acceptsGzip reports whether the values of Accept-Encoding name gzip, with a weight above 0.
func acceptsGzip(values []string) bool {
	for _, value := range values {
		for offer := range strings.SplitSeq(value, ",") {
			coding, parameter, weighted := strings.Cut(offer, ";")
			if !strings.EqualFold(strings.TrimSpace(coding), "gzip") {
				continue
			}
			_, number, _ := strings.Cut(parameter, "=")
			weight, _ := strconv.ParseFloat(strings.TrimSpace(number), 64) // nonsense counts as 0
			return !weighted || weight > 0
		}
	}
	return false
}

// bufferedResponse is a response in memory.
type bufferedResponse struct {
	bytes.Buffer
	header http.Header
	status int
}

func (d *bufferedResponse) Header() http.Header    { return d.header }
func (d *bufferedResponse) WriteHeader(status int) { d.status = status }
