package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
)

var httpClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{}}

func httpGet(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// get fetches a path from the metrics port.
func (d *daemon) get(path string) (string, error) {
	return httpGet(httpClient, "http://"+d.metrics+path)
}

// scrape fetches and parses /metrics.
func (d *daemon) scrape() metricstest.Scrape {
	d.t.Helper()
	text, err := d.get("/metrics")
	if err != nil {
		d.t.Fatal(err)
	}
	return metricstest.Parse(d.t, text)
}

// awaitMetric waits until the one series with a name and label pairs has a value.
func (d *daemon) awaitMetric(want float64, name string, labels ...string) {
	d.t.Helper()
	d.eventually(func() error { return d.scrape().Check(want, name, labels...) })
}
