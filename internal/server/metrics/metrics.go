// Package metrics serves the engine's readings to Prometheus, under rdcd's own
// names or those of other exporters, with the daemon's health and the probes. A
// scrape touches memory only.
package metrics

import (
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// Options say what is exported.
type Options struct {
	Fields   []field.ID
	Interval time.Duration
	Window   time.Duration
	// Profiles name the sets of metric names to serve; none means "rdcd".
	Profiles []string
	// Labels go on every series of rdcd's.
	Labels map[string]string
	// WorkloadLabels puts a device's workload on each of its series.
	WorkloadLabels bool
	// NodeName is the host name in the profiles that have a label for it.
	NodeName string
	// Demo marks every GPU series as simulated.
	Demo    bool
	Version string
	// Health, if set, gives the latest verdicts. It must not block.
	Health func() *health.Report
	// Workloads, if set, says who uses the devices. It must not block.
	Workloads func() []workload.Use
}

// Exporter keeps its fields watched, and makes scrapes of them.
type Exporter struct {
	engine  *telemetry.Engine
	runtime *prometheus.Registry

	mu sync.Mutex // held through a gathering
	*plan
	watch    *telemetry.Watch
	readings []telemetry.Reading
	process  process
}

// New starts to watch the exported fields on every device.
func New(engine *telemetry.Engine, opts Options) (*Exporter, error) {
	x := &Exporter{engine: engine, runtime: prometheus.NewRegistry()}
	x.runtime.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorMemStatsMetricsDisabled()))
	return x, x.Configure(opts)
}

// Configure changes what is exported. After an error nothing has changed.
func (x *Exporter) Configure(opts Options) error {
	next, err := newPlan(opts)
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	// A watch that can stay keeps its windows.
	if x.plan == nil || !reflect.DeepEqual(next.spec, x.spec) {
		watch, err := x.engine.Watch(next.spec)
		if err != nil {
			return fmt.Errorf("watching the exported fields: %w", err)
		}
		if x.watch != nil {
			x.watch.Close()
		}
		x.watch = watch
	}
	x.plan = next
	return nil
}

// gather builds one scrape, which the next overwrites.
func (x *Exporter) gather() ([]*dto.MetricFamily, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.readings = x.watch.Latest(x.readings[:0])
	p := &x.page
	views := x.views(x.readings)
	p.begin()
	x.fixed.rewind()
	if x.own != nil {
		x.addDevices(p, views)
		x.addEvents(p, views)
	}
	for _, other := range x.foreign {
		other.add(p, x.plan, views)
	}
	if x.opts.Health != nil {
		x.addHealth(p, x.opts.Health())
	}
	x.addDaemon(p)
	x.process.add(p)
	runtime, err := x.runtime.Gather()
	return p.finish(runtime), err
}
