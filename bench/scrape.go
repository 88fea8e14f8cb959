package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/rdcd/rdcd/internal/telemetry"
)

func measureScrapes(ctx context.Context, l *harness) ([]row, error) {
	if err := need(l.nodeExporter, "install Debian's package of that name, or set -node-exporter"); err != nil {
		return nil, err
	}
	ours, root, err := l.eightGPUs(ctx)
	if err != nil {
		return nil, err
	}
	defer ours.stop()
	peer, err := serve(ctx, l.nodeExporter, "--web.listen-address", "/metrics",
		"--collector.disable-defaults", "--collector.drm", "--collector.hwmon", "--path.sysfs="+filepath.Join(root, "sys"))
	if err != nil {
		return nil, err
	}
	defer peer.stop()
	servers := [2]*server{ours, peer}
	if err := sleep(ctx, daemonSettleTime); err != nil {
		return nil, err
	}
	var sizes [2]string
	for i, proof := range []string{"rdcd_gpu_power_watts", "node_drm_gpu_busy_percent"} {
		if _, err := servers[i].series(ctx, proof); err != nil {
			return nil, err
		}
		all, err := servers[i].series(ctx, "")
		if err != nil {
			return nil, err
		}
		sizes[i] = fmt.Sprint(len(all))
	}
	var latencies [2][]time.Duration
	costs, err := rates(func() (err error) { latencies, err = scrapeInTurn(ctx, servers, l.span); return err }, ours.pid(), peer.pid())
	if err != nil {
		return nil, err
	}
	return []row{
		timesLess("scraped every second: CPU a second", costs[0].cpu, costs[1].cpu, 8),
		timesLess("scrape latency, median", median(latencies[0]), median(latencies[1]), 10),
		timesLess(fmt.Sprintf("scrape latency, p99 of %d", len(latencies[0])), quantile(latencies[0], 0.99), quantile(latencies[1], 0.99), 10),
		{work: "series in a scrape", ours: sizes[0], peer: sizes[1]},
		{work: "compressed bytes in a scrape", ours: fmt.Sprint(ours.body.Len()), peer: fmt.Sprint(peer.body.Len())},
		{work: "anonymous memory meanwhile", ours: describeMemory(costs[0]), peer: describeMemory(costs[1])},
	}, nil
}

// scrapeInTurn scrapes each server once a second, half a second apart.
func scrapeInTurn(ctx context.Context, servers [2]*server, span time.Duration) (latencies [2][]time.Duration, err error) {
	tick := time.NewTicker(time.Second / 2)
	defer tick.Stop()
	for turn := range 2 * int(span/time.Second) {
		took, err := servers[turn%2].fetch(ctx)
		if err != nil {
			return latencies, err
		}
		latencies[turn%2] = append(latencies[turn%2], took)
		<-tick.C
	}
	return latencies, nil
}

func describeMemory(c cost) string {
	return fmt.Sprintf("%.1f MB (%.1f resident)", megabytes(c.anonymous), megabytes(c.resident))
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
