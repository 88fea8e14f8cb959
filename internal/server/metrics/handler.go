package metrics

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// scrapeHandler encodes one scrape at a time into memory, and sends it after releasing
// the lock, so a client that does not read blocks no other. It does its own gzip,
// because promhttp's fixed level takes longer than all the rest of a scrape.
type scrapeHandler struct {
	encode http.Handler

	mu         sync.Mutex // guards the rest, and what the gatherer returns
	plain      bufferedResponse
	compressed bytes.Buffer
	compressor *gzip.Writer
}

func newScrapeHandler(g prometheus.GathererFunc) *scrapeHandler {
	h := &scrapeHandler{encode: promhttp.HandlerFor(g, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true})}
	h.compressor, _ = gzip.NewWriterLevel(&h.compressed, gzip.BestSpeed) // the level is valid
	return h
}

func (h *scrapeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body := h.compose(w.Header(), r)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

func (h *scrapeHandler) compose(header http.Header, r *http.Request) (status int, body []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Context().Err() != nil {
		return http.StatusServiceUnavailable, nil // the client left while waiting for the lock
	}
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
