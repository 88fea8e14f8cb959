// Package exporter serves the engine's readings to Prometheus, with the
// daemon's own health and the probes. A scrape touches memory only.
package exporter

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// Options say what is exported.
type Options struct {
	Fields   []field.ID
	Interval time.Duration
	Window   time.Duration
	// Demo marks every GPU series as simulated.
	Demo    bool
	Version string
}

// Exporter keeps its fields watched, and is a prometheus.Gatherer of them.
type Exporter struct {
	opts    Options
	engine  *telemetry.Engine
	watch   *telemetry.Watch
	metrics map[field.ID]*fieldMetric
	process *prometheus.Registry
}

// New starts to watch the exported fields on every device.
func New(engine *telemetry.Engine, opts Options) (*Exporter, error) {
	metrics, ids, err := describeFields(opts.Fields)
	if err != nil {
		return nil, err
	}
	watch, err := engine.Watch(telemetry.Spec{Fields: ids, Interval: opts.Interval, Relaxed: true, Window: opts.Window})
	if err != nil {
		return nil, fmt.Errorf("watching the exported fields: %w", err)
	}
	process := prometheus.NewRegistry()
	process.MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorMemStatsMetricsDisabled()),
	)
	return &Exporter{opts: opts, engine: engine, watch: watch, metrics: metrics, process: process}, nil
}

// Close ends the exporter's watch.
func (x *Exporter) Close() { x.watch.Close() }

// Gather builds one scrape.
func (x *Exporter) Gather() ([]*dto.MetricFamily, error) {
	p := newPage()
	x.addDevices(p)
	x.addEvents(p)
	x.addDaemon(p)
	own, err := x.process.Gather()
	return p.finish(own), err
}
