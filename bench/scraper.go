package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// prometheusAccept is what Prometheus 3 asks for by default.
const prometheusAccept = "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,application/openmetrics-text;version=0.0.1;q=0.5," +
	"text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"

// scraper fetches a page as Prometheus does: compressed, over a kept connection.
type scraper struct {
	url    string
	client *http.Client
	body   bytes.Buffer
}

func newScraper(url string) *scraper {
	return &scraper{url: url, client: &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{}}}
}

// fetch returns the time from the request to the last byte.
func (s *scraper) fetch(ctx context.Context) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return 0, err
	}
	request.Header = http.Header{"Accept": {prometheusAccept}, "Accept-Encoding": {"gzip"}}
	s.body.Reset()
	start := time.Now()
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s answered %s", s.url, response.Status)
	}
	_, err = s.body.ReadFrom(response.Body)
	return time.Since(start), err
}

// series scrapes, and returns the lines whose names have a prefix. None is an error.
func (s *scraper) series(ctx context.Context, prefix string) (lines []string, err error) {
	if _, err := s.fetch(ctx); err != nil {
		return nil, err
	}
	unzipped, err := gzip.NewReader(&s.body)
	if err != nil {
		return nil, err
	}
	page, err := io.ReadAll(unzipped)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, prefix) && line[0] != '#' {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	if err == nil && len(lines) == 0 {
		err = fmt.Errorf("%s has no series %s", s.url, prefix)
	}
	return lines, err
}

// value scrapes, and returns the value of the first series with a prefix.
func (s *scraper) value(ctx context.Context, prefix string) (float64, error) {
	lines, err := s.series(ctx, prefix)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(lines[0][strings.LastIndexByte(lines[0], ' ')+1:], 64)
}
