// Package metrics serves the engine's readings to Prometheus, under rdcd's own
// names or those of other exporters, with the daemon's own state. A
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

	"context"
	"errors"
	"net/http"

	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/topology"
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
	Details        DetailOptions
	// NodeName is the host name in the profiles that have a label for it.
	NodeName string
	// Demo marks every GPU series as simulated.
	Demo    bool
	Version string
	// Health, if set, gives the latest verdicts. It must not block.
	Health func() *health.Report
	// Diag, if set, has the results of tests.
	Diag *diag.Runner
	// Fabric, if set, has the RDMA ports and the PCIe links.
	Fabric *topology.Fabric
	// Findings, if set, gives the daemon's own findings. It must not block.
	Findings func() []source.Finding
	// Workloads, if set, says who uses the devices. It must not block.
	Workloads func() []workload.Use
	// Jobs, if set, gives the workloads' counters. It must not block.
	Jobs func() job.Metrics
}

// Exporter keeps its fields watched, and makes scrapes of them.
type Exporter struct {
	engine  *telemetry.Engine
	runtime *prometheus.Registry

	mu sync.Mutex // held through a gathering
	*plan
	watch    *telemetry.Watch
	readings []telemetry.Reading
	lastXids lastXids
	process  process
}

// New starts to watch the exported fields on every device.
func New(engine *telemetry.Engine, opts Options) (*Exporter, error) {
	x := &Exporter{engine: engine, runtime: prometheus.NewRegistry()}
	x.runtime.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorMemStatsMetricsDisabled()))
	return x, x.configure(opts)
}

func (x *Exporter) configure(opts Options) error {
	commit, _, err := x.Prepare(opts)
	if err == nil {
		commit()
	}
	return err
}

// Prepare does all that can fail in a change of options, and changes nothing that is
// served. The caller must then call either commit or discard, before any other Prepare.
func (x *Exporter) Prepare(opts Options) (commit, discard func(), _ error) {
	next, err := newPlan(opts)
	if err != nil {
		return nil, nil, err
	}
	// Only a commit writes these two, so reading them needs no lock.
	old, watch := x.watch, x.watch
	// An unchanged watch is kept, and with it the samples in its windows.
	if x.plan == nil || !reflect.DeepEqual(next.spec, x.spec) {
		watch, err = x.engine.Watch(next.spec)
		if err != nil {
			return nil, nil, fmt.Errorf("watching the exported fields: %w", err)
		}
	}
	commit = func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.plan = next
		x.watch = watch
		if old != nil && old != watch {
			old.Close()
		}
	}
	discard = func() {
		if watch != old {
			watch.Close()
		}
	}
	return commit, discard, nil
}

// Handler returns a handler that serves scrapes.
func (x *Exporter) Handler() http.Handler { return newScrapeHandler(x.gather) }

// firstSamplesTimeout limits WaitReady, so that a slow source cannot keep the
// others from being scraped.
const firstSamplesTimeout = 3 * time.Second

// WaitReady waits for the devices and then for their first samples. It returns
// false if the daemon stops first.
func (x *Exporter) WaitReady(ctx context.Context) bool {
	if x.engine.WaitReady(ctx) != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, firstSamplesTimeout)
	defer cancel()
	x.mu.Lock()
	watch := x.watch
	x.mu.Unlock()
	err := watch.Wait(ctx)
	return err == nil || errors.Is(err, context.DeadlineExceeded)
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
		if x.opts.Jobs != nil {
			x.addJobs(p, views, x.opts.Jobs())
		}
	}
	if len(x.foreign) > 0 {
		x.lastXids.update(x.engine, views)
	}
	for _, other := range x.foreign {
		other.add(p, x.plan, views)
	}
	if x.opts.Health != nil {
		x.addHealth(p, x.opts.Health())
	}
	if x.opts.Diag != nil {
		x.addDiag(p, x.opts.Diag)
	}
	if x.opts.Fabric != nil {
		x.addFabric(p, x.opts.Fabric)
	}
	x.addDaemon(p)
	x.process.add(p)
	runtime, err := x.runtime.Gather()
	return p.finish(runtime), err
}
