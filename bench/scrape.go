package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// siteInterval is how often sites scrape.
	siteInterval = 15 * time.Second
	// Go programs collect their garbage at least every two minutes, so a shorter span could leave that out.
	siteSpan = 2 * time.Minute
)

// serverPair is two programs that are measured at the same time.
type serverPair [2]*server

// startBesideNodeExporter starts rdcd and node_exporter on one capture.
func (l *harness) startBesideNodeExporter(ctx context.Context) (servers serverPair, err error) {
	if err := need(l.nodeExporter, "install Debian's package of that name, or set -node-exporter"); err != nil {
		return servers, err
	}
	ours, root, err := l.eightGPUs(ctx)
	if err != nil {
		return servers, err
	}
	peer, err := serve(ctx, l.nodeExporter, "--web.listen-address", "/metrics",
		"--collector.disable-defaults", "--collector.drm", "--collector.hwmon", "--path.sysfs="+filepath.Join(root, "sys"))
	if err != nil {
		ours.stop()
		return servers, err
	}
	return serverPair{ours, peer}, nil
}

func (b serverPair) stop() {
	b[0].stop()
	b[1].stop()
}

// sizes counts the series of each, and fails if one does not serve the GPUs.
func (b serverPair) sizes(ctx context.Context) (row, error) {
	var sizes [2]string
	for i, proof := range []string{"rdcd_gpu_power_watts", "node_drm_gpu_busy_percent"} {
		if _, err := b[i].series(ctx, proof); err != nil {
			return row{}, err
		}
		all, err := b[i].series(ctx, "")
		if err != nil {
			return row{}, err
		}
		sizes[i] = fmt.Sprint(len(all))
	}
	return row{work: "series in a scrape", ours: sizes[0], peer: sizes[1]}, nil
}

// scrapeInTurn scrapes each server once in each interval, half an interval apart.
func (b serverPair) scrapeInTurn(ctx context.Context, interval, span time.Duration) (latencies [2][]time.Duration, err error) {
	tick := time.NewTicker(interval / 2)
	defer tick.Stop()
	for turn := range 2 * max(1, int(span/interval)) {
		took, err := b[turn%2].fetch(ctx)
		if err != nil {
			return latencies, err
		}
		latencies[turn%2] = append(latencies[turn%2], took)
		<-tick.C
	}
	return latencies, nil
}

// measure scrapes both through their warm-up, and then through the span that counts.
func (b serverPair) measure(ctx context.Context, interval, span time.Duration) (costs []cost, latencies [2][]time.Duration, err error) {
	if _, err := b.scrapeInTurn(ctx, interval, steadyTime); err != nil {
		return nil, latencies, err
	}
	costs, err = rates(func() (err error) {
		latencies, err = b.scrapeInTurn(ctx, interval, span)
		return err
	}, b[0].pid(), b[1].pid())
	return costs, latencies, err
}

func measureSite(ctx context.Context, l *harness) ([]row, error) {
	servers, err := l.startBesideNodeExporter(ctx)
	if err != nil {
		return nil, err
	}
	defer servers.stop()
	costs, _, err := servers.measure(ctx, siteInterval, max(l.span, siteSpan))
	if err != nil {
		return nil, err
	}
	sizes, err := servers.sizes(ctx)
	return []row{
		within("sampled every second, scraped every 15 s: CPU a second", costs[0].cpu, costs[1].cpu, 1),
		memoryWithin("the same: anonymous memory", costs[0], costs[1], 1),
		sizes,
	}, err
}

func measureScrapes(ctx context.Context, l *harness) ([]row, error) {
	servers, err := l.startBesideNodeExporter(ctx)
	if err != nil {
		return nil, err
	}
	defer servers.stop()
	costs, latencies, err := servers.measure(ctx, time.Second, l.span)
	if err != nil {
		return nil, err
	}
	compressed := row{work: "compressed bytes in a scrape", ours: fmt.Sprint(servers[0].body.Len()), peer: fmt.Sprint(servers[1].body.Len())}
	sizes, err := servers.sizes(ctx)
	return []row{
		timesLess("scraped every second: CPU a second", costs[0].cpu, costs[1].cpu, 5),
		timesLess("scrape latency, median", median(latencies[0]), median(latencies[1]), 5),
		{work: fmt.Sprintf("scrape latency, p99 of %d", len(latencies[0])), ours: brief(quantile(latencies[0], 0.99)), peer: brief(quantile(latencies[1], 0.99))},
		sizes,
		compressed,
		{work: "anonymous memory meanwhile", ours: describeMemory(costs[0]), peer: describeMemory(costs[1])},
	}, err
}

func describeMemory(c cost) string {
	return fmt.Sprintf("%.1f MB (%.1f resident)", megabytes(c.anonymous), megabytes(c.resident))
}

func memoryWithin(work string, ours, peer cost, goal float64) row {
	ratio := float64(ours.anonymous) / float64(peer.anonymous)
	return ratioWithin(work, describeMemory(ours), describeMemory(peer), ratio, goal)
}

func memoryRow(work string, c cost, limit float64) row {
	r := under(work, megabytes(c.anonymous), limit, "MB")
	r.ours = describeMemory(c)
	return r
}

// measureMemory fits an hour's samples, windows and 240 scrapes into the duration,
// as far as the shortest interval allows.
func measureMemory(ctx context.Context, l *harness) ([]row, error) {
	const gpus, passes = 8, 3600
	interval := min(max(l.span/passes, telemetry.MinInterval), time.Second).Truncate(time.Millisecond)
	d, _, err := l.eightGPUs(ctx, "--interval="+interval.String(), "--window="+(60*interval).String())
	if err != nil {
		return nil, err
	}
	defer d.stop()
	var highest cost
	// Time alone would count passes that were missed, and reads alone those of the slow queues.
	for reads, start := 0.0, time.Now(); reads < gpus*passes || time.Since(start) < passes*interval; {
		if err := sleep(ctx, 15*interval); err != nil {
			return nil, err
		}
		if reads, err = d.value(ctx, `rdcd_source_reads_total{source="amdgpu"}`); err != nil {
			return nil, err
		}
		c, err := costOf(d.pid())
		if err != nil {
			return nil, err
		}
		if time.Since(start) > daemonSettleTime && c.anonymous > highest.anonymous {
			highest = c
		}
	}
	return []row{memoryRow(fmt.Sprintf("highest anonymous memory in 3,600 passes of %v", interval), highest, 30)}, nil
}

// measureIdle exports one constant, which is the least that can be asked for.
func measureIdle(ctx context.Context, l *harness) ([]row, error) {
	d, _, err := l.eightGPUs(ctx, "--fields=RDC_FI_GPU_MEMORY_TOTAL")
	if err != nil {
		return nil, err
	}
	defer d.stop()
	if err := sleep(ctx, daemonSettleTime); err != nil {
		return nil, err
	}
	c, err := rateOver(ctx, l.span, d.pid())
	return []row{
		under("nothing exported: wake-ups", float64(c.wakeUps), 10, "a second"),
		{work: "nothing exported: CPU a second", ours: brief(c.cpu)},
	}, err
}
