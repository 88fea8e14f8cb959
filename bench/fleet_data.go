package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"
)

// The generated fleet has an hour of the series that the fleet commands read. One job
// has every node for the first half, and jobs of nodesPerJob have the second.
const (
	fleetNodes    = 1000
	gpusPerNode   = 8
	scrapeSeconds = 30
	scrapesPerJob = 60
	fleetScrapes  = 2 * scrapesPerJob
	nodesPerJob   = 64
	wholeFleetJob = "1"
	// One node in sickEvery has a failed GPU, and another is silent for the last silentScrapes.
	sickEvery     = 50
	silentScrapes = 10
	// slowNode has one GPU with a low clock.
	slowNode = 7
	// staleMarker is the NaN with which Prometheus ends a series.
	staleMarker = 0x7ff0000000000002
)

func fleetNodeName(n int) string { return fmt.Sprintf("gpu-%04d.example:5000", n) }

type labelSet map[string]string

func (l labelSet) with(more labelSet) labelSet {
	all := maps.Clone(l)
	maps.Copy(all, more)
	return all
}

// writeRequest is a message of Prometheus's remote write protocol, version 1.
type writeRequest struct {
	encoded []byte
	end     time.Time
}

func appendField(b []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), content)
}

// add adds a series that is in the scrapes from first to just before last. value gets their number since first.
func (w *writeRequest) add(metric string, labels labelSet, first, last int, value func(int) float64) {
	labels = labels.with(labelSet{"__name__": metric})
	var series, sample []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		series = appendField(series, 1, appendField(appendField(nil, 1, []byte(name)), 2, []byte(labels[name])))
	}
	for i := first; i <= min(last, fleetScrapes-1); i++ {
		bits := uint64(staleMarker)
		if i < last {
			bits = math.Float64bits(value(i - first))
		}
		at := w.end.Add(time.Duration(i-fleetScrapes+1) * scrapeSeconds * time.Second)
		sample = protowire.AppendFixed64(protowire.AppendTag(sample[:0], 1, protowire.Fixed64Type), bits)
		sample = protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(at.UnixMilli()))
		series = appendField(series, 2, sample)
	}
	w.encoded = appendField(w.encoded, 1, series)
}

func one(int) float64 { return 1 }

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (w *writeRequest) addVerdict(metric string, labels labelSet, last int, failed bool) {
	for status, holds := range map[string]bool{"pass": !failed, "warn": false, "unknown": false, "fail": failed} {
		w.add(metric, labels.with(labelSet{"status": status}), 0, last, func(int) float64 { return oneIf(holds) })
	}
}

func (w *writeRequest) addNode(n int, random *rand.Rand) {
	node := labelSet{"job": "rdcd", "instance": fleetNodeName(n)}
	last := fleetScrapes
	if n%sickEvery == 2 {
		last -= silentScrapes
	}
	sick := n%sickEvery == 1
	w.add("up", node, 0, fleetScrapes, func(i int) float64 { return oneIf(i < last) })
	w.add("rdcd_build_info", node, 0, last, one)
	w.addVerdict("rdcd_node_health", node, last, sick)
	for g := range gpusPerNode {
		gpu := node.with(labelSet{"gpu": strconv.Itoa(g), "pci": fmt.Sprintf("0000:%d0:00.0", g+1)})
		clock := 1.9e9
		if n == slowNode && g == 0 {
			clock = 1.2e9
		}
		w.add("rdcd_gpu_info", gpu.with(labelSet{"name": "generated"}), 0, last, one)
		w.add("rdcd_gpu_clock_hertz", gpu, 0, last, func(int) float64 { return clock + 1e6*float64(random.IntN(100)) })
		w.add("rdcd_gpu_utilization_mean_ratio", gpu, 0, last, func(int) float64 { return 0.8 + random.Float64()/10 })
		w.addVerdict("rdcd_gpu_health", gpu, last, sick && g == 0)
		if sick && g == 0 {
			w.add("rdcd_gpu_fault", gpu.with(labelSet{"rule": "uncorrectable_errors", "severity": "fail", "acknowledged": "false"}), 0, last, one)
		}
		w.addUse(gpu.with(labelSet{"job_id": wholeFleetJob}), 0, scrapesPerJob)
		w.addUse(gpu.with(labelSet{"job_id": strconv.Itoa(100 + n/nodesPerJob)}), scrapesPerJob, last)
	}
}

func (w *writeRequest) addUse(labels labelSet, first, last int) {
	w.add("rdcd_gpu_workload_info", labels, first, last, one)
	w.add("rdcd_gpu_workload_share_ratio", labels, first, last, one)
	for counter, rate := range map[string]float64{"held_seconds": 1, "idle_seconds": 0.1, "energy_joules": 612.3} {
		w.add("rdcd_gpu_workload_"+counter+"_total", labels, first, last, func(i int) float64 { return rate * float64(i*scrapeSeconds) })
	}
}

// writeFleet fills a Prometheus with the hour before end.
func writeFleet(ctx context.Context, address string, end time.Time) error {
	random := rand.New(rand.NewPCG(1, 1))
	for n := range fleetNodes {
		w := writeRequest{end: end}
		w.addNode(n, random)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"/api/v1/write", bytes.NewReader(snappy.Encode(nil, w.encoded)))
		if err != nil {
			return err
		}
		request.Header = http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		complaint, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusNoContent {
			return fmt.Errorf("remote write: %s: %s", response.Status, complaint)
		}
	}
	return nil
}
