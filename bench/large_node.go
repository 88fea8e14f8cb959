package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

const (
	usualGPUs        = 8
	storedJobsPerGPU = 125
)

// measureLargeNode runs the whole daemon on a usual node and on one of ten times its size.
func measureLargeNode(ctx context.Context, l *harness) ([]row, error) {
	usual, err := l.startOnGeneratedNode(ctx, usualGPUs)
	if err != nil {
		return nil, err
	}
	defer usual.stop()
	large, err := l.startOnGeneratedNode(ctx, 10*usualGPUs)
	if err != nil {
		return nil, err
	}
	defer large.stop()
	costs, latencies, err := serverPair{large, usual}.measure(ctx, siteInterval, max(l.span, siteSpan))
	if err != nil {
		return nil, err
	}
	if err := servesWholeNode(ctx, usual, usualGPUs); err != nil {
		return nil, err
	}
	if err := servesWholeNode(ctx, large, 10*usualGPUs); err != nil {
		return nil, err
	}
	return []row{
		within("ten times the GPUs, NICs, processes and stored jobs: CPU a second", costs[0].cpu, costs[1].cpu, 11),
		within("the same: scrape latency, median", median(latencies[0]), median(latencies[1]), 11),
		memoryWithin("the same: anonymous memory", costs[0], costs[1], 11),
	}, nil
}

// startOnGeneratedNode starts rdcd on the state that an earlier daemon filled with ended jobs.
func (l *harness) startOnGeneratedNode(ctx context.Context, gpus int) (*server, error) {
	dir := filepath.Join(l.dir, fmt.Sprint("node", gpus))
	root := filepath.Join(dir, "root")
	if err := os.CopyFS(root, generateHost(gpus)); err != nil {
		return nil, err
	}
	args := append(amdgpuOnly(root), "--state-dir="+filepath.Join(dir, "state"))
	earlier, err := l.daemon(ctx, args...)
	if err != nil {
		return nil, err
	}
	err = runJobs(ctx, earlier.socket, gpus*storedJobsPerGPU)
	earlier.stop()
	if err != nil {
		return nil, err
	}
	return l.daemon(ctx, args...)
}

func runJobs(ctx context.Context, socket string, count int) error {
	conn, err := dialSocket(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	jobs := rdcdv1.NewJobServiceClient(conn)
	var running errgroup.Group
	running.SetLimit(16)
	for n := range count {
		id := fmt.Sprint("ended-", n)
		running.Go(func() error {
			if _, err := jobs.StartJob(ctx, &rdcdv1.StartJobRequest{Id: id, Devices: []string{"0"}}); err != nil {
				return err
			}
			_, err := jobs.StopJob(ctx, &rdcdv1.StopJobRequest{Id: id})
			return err
		})
	}
	return running.Wait()
}

// servesWholeNode fails unless each GPU, its NIC and its job have a series.
func servesWholeNode(ctx context.Context, s *server, gpus int) error {
	for _, name := range []string{"rdcd_gpu_power_watts{", "rdcd_nic_receive_bytes_total{", "rdcd_gpu_workload_memory_bytes{"} {
		lines, err := s.series(ctx, name)
		if err != nil {
			return err
		}
		if len(lines) != gpus {
			return fmt.Errorf("a node of %d GPUs has %d series %s", gpus, len(lines), name)
		}
	}
	return nil
}
