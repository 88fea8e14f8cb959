package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

const (
	// keptByFaultsKiB is what the live heap may gain over all faults, beside history: the engine's
	// series for past partitions and watches, and the runtime's records of a flood's goroutines.
	keptByFaultsKiB = 4096
	// The live heap may gain keptByRequestsKiB over requestsOfEachKind, which is
	// half of what a leak of 1 KiB a request in any one kind adds.
	requestsOfEachKind = 1000
	keptByRequestsKiB  = requestsOfEachKind / 2
)

// resources is what the daemon holds, beside memory.
type resources struct{ descriptors, goroutines, children, watches int }

// gauge returns the value of a metric with one series, in the latest scrape.
func (c *chaos) gauge(name string) int {
	found := c.latest.Find(name)
	if len(found) != 1 {
		c.fail("%s has the series %v", name, found)
	}
	return int(found[0].Value)
}

func (c *chaos) historyKiB() int { return c.gauge("rdcd_history_bytes") >> 10 }

func (c *chaos) resources() resources {
	return resources{
		descriptors: c.gauge("process_open_fds"), goroutines: c.gauge("go_goroutines"), children: childCount(c.cmd.Process.Pid),
		watches: c.gauge("rdcd_watches"),
	}
}

// baseline is the most of several ticks, since one may catch a queue with its files closed.
func (c *chaos) baseline() resources {
	most := c.resources()
	for range 4 {
		c.tick()
		f := c.resources()
		f.descriptors = max(f.descriptors, most.descriptors)
		f.goroutines = max(f.goroutines, most.goroutines)
		most = f
	}
	return most
}

// childCount includes the children that have ended and were not reaped.
func childCount(pid int) (count int) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is well formed
	for _, path := range statuses {
		if status, err := os.ReadFile(path); err == nil && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			count++
		}
	}
	return count
}

func (f resources) within(base resources) error {
	if f.descriptors > base.descriptors+2 || f.goroutines > base.goroutines+2 || f.children > base.children || f.watches > base.watches {
		return fmt.Errorf("the daemon holds %+v, and began with %+v", f, base)
	}
	return nil
}

// buildWithHeapProbe builds rdcd with testdata/heapprobe added, so that the released
// binary needs no way to force a collection. replaced maps source files to stand-ins.
func buildWithHeapProbe(t *testing.T, replaced map[string]string) string {
	t.Helper()
	files := map[string]string{"../cmd/rdcd/heap_probe.go": "testdata/heapprobe/probe.go"}
	maps.Copy(files, replaced)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": files})
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	overlayPath, path := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "rdcd")
	saveFile(t, overlayPath, overlay)
	build := exec.Command("go", "build", "-overlay", overlayPath, "-ldflags=-s", "-o", path, "../cmd/rdcd")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

var liveHeapLine = regexp.MustCompile(`live heap: (\d+) KiB\n`)

// liveHeapKiB is the least of three readings, since one may catch a sample in flight.
func (c *chaos) liveHeapKiB() int {
	least := math.MaxInt
	for range 3 {
		readings := func() [][]string { return liveHeapLine.FindAllStringSubmatch(c.log.String(), -1) }
		next := len(readings())
		if err := c.cmd.Process.Signal(syscall.SIGUSR1); err != nil {
			c.fail("%v", err)
		}
		c.eventually(func() error {
			if len(readings()) == next {
				return errors.New("the heap probe has not answered")
			}
			return nil
		})
		size, _ := strconv.Atoi(readings()[next][1]) // the pattern has only digits
		least = min(least, size)
		c.tick()
	}
	return least
}

// heapWithin checks the live heap against an earlier reading.
func (c *chaos) heapWithin(what string, beforeKiB, moreKiB int) error {
	after := c.liveHeapKiB()
	c.t.Logf("live heap over %s: %d KiB, then %d KiB; %d more are allowed", what, beforeKiB, after, moreKiB)
	if after > beforeKiB+moreKiB {
		return fmt.Errorf("the live heap grew by %d KiB over %s, where %d are allowed", after-beforeKiB, what, moreKiB)
	}
	return nil
}

// requestsKeepNothing measures the live heap around many ordinary requests.
func (c *chaos) requestsKeepNothing() error {
	c.sendRequests(requestsOfEachKind / 20) // buffers reach their size
	before := c.liveHeapKiB()
	c.sendRequests(requestsOfEachKind)
	return c.heapWithin("the requests", before, keptByRequestsKiB)
}

func (c *chaos) sendRequests(rounds int) {
	for range rounds {
		if err := c.oneOfEachRequest(); err != nil {
			c.fail("%v", err)
		}
	}
}

func (c *chaos) oneOfEachRequest() error {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	telemetry := rdcdv1.NewTelemetryServiceClient(c.operator)
	devices, fields := []string{c.gpus[0].pci}, []string{"power_usage"}
	if _, err := telemetry.StreamValues(ctx, &rdcdv1.StreamValuesRequest{Devices: devices, Fields: fields}); err != nil {
		return err
	}
	watch, err := telemetry.Watch(ctx, &rdcdv1.WatchRequest{Devices: devices, Fields: fields})
	if err != nil {
		return err
	}
	return errors.Join(
		errorOf(c.get("/metrics")),
		errorOf(telemetry.GetValues(ctx, &rdcdv1.GetValuesRequest{Devices: devices, Fields: fields})),
		errorOf(telemetry.GetHistory(ctx, &rdcdv1.GetHistoryRequest{Devices: devices, Fields: fields})),
		errorOf(telemetry.GetStatus(ctx, &rdcdv1.GetStatusRequest{})),
		errorOf(rdcdv1.NewHealthServiceClient(c.operator).GetHealth(ctx, &rdcdv1.GetHealthRequest{})),
		errorOf(rdc.NewRdcAPIClient(c.operator).GetLatestFieldValue(ctx, &rdc.GetLatestFieldValueRequest{FieldId: 300})),
		errorOf(telemetry.Unwatch(ctx, &rdcdv1.UnwatchRequest{WatchId: watch.GetWatchId()})))
}

func TestChaosCatchesAPlantedLeakOfOneKiBARequest(t *testing.T) {
	const path = "../internal/server/metrics/handler.go"
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// Scrapes come one at a time here, so the list needs no lock.
	const entry = "func (h *scrapeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {"
	leaking := strings.Replace(string(source), entry, "var leaked []*[1024]byte\n"+entry+"\nleaked = append(leaked, new([1024]byte))", 1)
	if leaking == string(source) {
		t.Fatalf("%s no longer has %q", path, entry)
	}
	standIn := filepath.Join(t.TempDir(), "handler.go")
	saveFile(t, standIn, []byte(leaking))

	c, _ := startChaos(t, map[string]string{path: standIn})
	if err := c.requestsKeepNothing(); err == nil {
		t.Error("the leak passed the check")
	}
}
