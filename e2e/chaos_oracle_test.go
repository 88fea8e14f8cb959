package e2e

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
)

// quantity names a series whose true value the run knows.
type quantity struct{ metric, pci, partition string }

// truth is a value, and the time in which it held. until is zero while it does.
type truth struct {
	value       float64
	from, until time.Time
}

// chaosOracle knows what the daemon may say.
type chaosOracle struct {
	truths   map[quantity][]truth // the latest last
	known    map[string]bool
	counters map[string]metricstest.Series
	latest   metricstest.Scrape

	scrapes, judged int
	slowest, oldest time.Duration
}

func newChaosOracle() *chaosOracle {
	return &chaosOracle{truths: map[quantity][]truth{}, known: map[string]bool{}, counters: map[string]metricstest.Series{}}
}

// becomes records a value. Call it once the daemon can no longer read the previous one.
func (o *chaosOracle) becomes(q quantity, value float64) {
	o.ends(q)
	o.known[q.metric] = true
	o.truths[q] = append(o.truths[q], truth{value: value, from: time.Now()})
}

// ends records that the quantity has no value for now.
func (o *chaosOracle) ends(q quantity) {
	const remembered = 64 // ticks, far more than staleAfter
	if past := o.truths[q]; len(past) > 0 && past[len(past)-1].until.IsZero() {
		past[len(past)-1].until = time.Now()
		o.truths[q] = past[max(0, len(past)-remembered):]
	}
}

func (o *chaosOracle) lookUp(q quantity, value float64) (truth, bool) {
	for _, t := range slices.Backward(o.truths[q]) {
		if math.Abs(t.value-value) < 1e-6 {
			return t, true
		}
	}
	return truth{}, false
}

// resetCounters lets the counters that a GPU itself keeps start again.
func (o *chaosOracle) resetCounters(pci string) {
	maps.DeleteFunc(o.counters, func(_ string, s metricstest.Series) bool {
		return s.Labels["pci"] == pci && s.Name != "rdcd_gpu_events_total"
	})
}

// judge finds the values of a scrape that are wrong or stale, and the counters that fell.
func (o *chaosOracle) judge(scrape metricstest.Scrape, asked time.Time) (err error) {
	o.latest = scrape
	o.scrapes++
	o.slowest = max(o.slowest, time.Since(asked))
	for _, s := range scrape {
		if strings.HasSuffix(s.Name, "_total") {
			key := fmt.Sprint(s.Name, s.Labels)
			if was := o.counters[key]; s.Value < was.Value {
				err = errors.Join(err, fmt.Errorf("%s fell from %v to %v", key, was.Value, s.Value))
			}
			o.counters[key] = s
		}
		if o.known[s.Name] {
			err = errors.Join(err, o.judgeValue(s, asked))
		}
	}
	return err
}

func (o *chaosOracle) judgeValue(s metricstest.Series, asked time.Time) error {
	q := quantity{s.Name, s.Labels["pci"], s.Labels["partition"]}
	if o.truths[q] == nil && isNVIDIA(q.pci) {
		return nil // one of the double's fixed values
	}
	o.judged++
	t, known := o.lookUp(q, s.Value)
	if !known {
		return fmt.Errorf("%v is %v, which it has not been of late", q, s.Value)
	}
	if !t.until.IsZero() {
		o.oldest = max(o.oldest, asked.Sub(t.until))
		if asked.Sub(t.until) > staleAfter {
			return fmt.Errorf("%v is %v, which ended %v ago", q, s.Value, asked.Sub(t.until))
		}
	}
	return nil
}

// served checks that the latest scrape has each chosen quantity, with a value that held after since.
func (o *chaosOracle) served(since time.Time, chosen func(quantity) bool) error {
	for q, past := range o.truths {
		if !chosen(q) || !past[len(past)-1].until.IsZero() {
			continue
		}
		found := o.latest.Find(q.metric, "pci", q.pci, "partition", q.partition)
		if len(found) != 1 {
			return fmt.Errorf("%v has the series %v", q, found)
		}
		if t, _ := o.lookUp(q, found[0].Value); !t.until.IsZero() && t.from.Before(since) {
			return fmt.Errorf("%v is still %v", q, t.value)
		}
	}
	return nil
}

func (o *chaosOracle) allServed(since time.Time) error {
	return o.served(since, func(quantity) bool { return true })
}
