package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/fleet"
)

// measureFleet times the fleet commands against a real Prometheus, and checks each answer.
func measureFleet(ctx context.Context, l *harness) ([]row, error) {
	if err := need("prometheus", "install Prometheus"); err != nil {
		return nil, err
	}
	// Starting a daemon builds the binary.
	demo, err := l.daemon(ctx, "--demo")
	if err != nil {
		return nil, err
	}
	demo.stop()
	config := filepath.Join(l.dir, "prometheus.yaml")
	if err := os.WriteFile(config, nil, 0o600); err != nil {
		return nil, err
	}
	prometheus, err := serve(ctx, "prometheus", "--web.listen-address", "/-/ready", "--config.file="+config,
		"--storage.tsdb.path="+filepath.Join(l.dir, "tsdb"), "--web.enable-remote-write-receiver")
	if err != nil {
		return nil, err
	}
	defer prometheus.stop()
	address := strings.TrimSuffix(prometheus.url, "/metrics")
	end := time.Now().Truncate(time.Second)
	if err := writeFleet(ctx, address, end); err != nil {
		return nil, err
	}

	at := end.Format(time.RFC3339)
	var rows []row
	for _, c := range []struct {
		work  string
		args  []string
		check func([]byte) error
	}{
		{"fleet health, 1,000 nodes", []string{"health", "--at", at}, checkFleetHealth},
		{"fleet job, on 64 of 1,000 nodes", []string{"job", "100", "--until", at}, checkFleetJob(nodesPerJob)},
		{"fleet job, on all 1,000 nodes", []string{"job", wholeFleetJob, "--until", at}, checkFleetJob(fleetNodes)},
	} {
		before, err := costOf(prometheus.pid())
		if err != nil {
			return nil, err
		}
		var seconds []float64
		for range 3 {
			began := time.Now()
			// Health exits with 1 here, so the answer shows whether a command worked.
			answer, failure := exec.CommandContext(ctx, l.rdcd, slices.Concat([]string{"fleet"}, c.args, []string{"--prometheus", address, "-o", "json"})...).CombinedOutput()
			seconds = append(seconds, time.Since(began).Seconds())
			if err := c.check(answer); err != nil {
				return nil, fmt.Errorf("%s: %w: %.500s", c.work, errors.Join(err, failure), answer)
			}
		}
		after, err := costOf(prometheus.pid())
		if err != nil {
			return nil, err
		}
		cpu := (after.cpu - before.cpu).Seconds() / float64(len(seconds))
		rows = append(rows, under(c.work, slices.Max(seconds), 5, "s"), row{work: "  Prometheus's CPU time for it", ours: fmt.Sprintf("%.2f s", cpu)})
	}
	return rows, nil
}

func checkFleetHealth(answer []byte) error {
	var h fleet.Health
	if err := json.Unmarshal(answer, &h); err != nil {
		return err
	}
	each := fleetNodes / sickEvery
	if h.GPUs[fleet.Fail] != each || h.Nodes[fleet.Unknown] != each || len(h.Problems) != 2*each ||
		slices.ContainsFunc(h.Problems, func(p fleet.Problem) bool { return len(p.Workloads) != 1 }) {
		return fmt.Errorf("want %d failed GPUs and as many silent nodes, each with its job", each)
	}
	return nil
}

func checkFleetJob(nodes int) func([]byte) error {
	return func(answer []byte) error {
		var j fleet.Job
		if err := json.Unmarshal(answer, &j); err != nil {
			return err
		}
		if len(j.Nodes) != nodes || len(j.HeldBackBy) != 1 || j.HeldBackBy[0].Node != fleetNodeName(slowNode) {
			return fmt.Errorf("want %d nodes, held back by one GPU of %s", nodes, fleetNodeName(slowNode))
		}
		if want := float64(gpusPerNode * (scrapesPerJob - 1) * scrapeSeconds); j.Nodes[0].HeldSeconds != want {
			return fmt.Errorf("the first node has %g GPU-seconds, want %g", j.Nodes[0].HeldSeconds, want)
		}
		return nil
	}
}
