// Package metricstest reads a scrape as Prometheus would, for tests.
package metricstest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Series is one line of a scrape.
type Series struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Scrape is the series of a scrape.
type Scrape []Series

// Parse fails the test on a page that is malformed or repeats a series.
func Parse(t testing.TB, text string) Scrape {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	var scrape Scrape
	seen := map[string]bool{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			s := Series{name, map[string]string{}, m.GetGauge().GetValue() + m.GetCounter().GetValue()}
			for _, label := range m.GetLabel() {
				s.Labels[label.GetName()] = label.GetValue()
			}
			key := fmt.Sprint(name, s.Labels)
			if seen[key] {
				t.Errorf("the scrape has %s twice", key)
			}
			seen[key] = true
			scrape = append(scrape, s)
		}
	}
	return scrape
}

// Find returns the series with a name and with labels, given as name and value
// in turn. An empty value matches a series without that label.
func (s Scrape) Find(name string, labels ...string) Scrape {
	return slices.DeleteFunc(slices.Clone(s), func(series Series) bool {
		for pair := range slices.Chunk(labels, 2) {
			if series.Labels[pair[0]] != pair[1] {
				return true
			}
		}
		return series.Name != name
	})
}

// Check returns an error unless Find gives one series, and it has the value.
func (s Scrape) Check(want float64, name string, labels ...string) error {
	if found := s.Find(name, labels...); len(found) != 1 || found[0].Value != want {
		return fmt.Errorf("%s%q: got %v, want %v", name, labels, found, want)
	}
	return nil
}
