//go:build gpu

package e2e

import (
	"bufio"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// bench is a daemon that watches every field of NVML on the first NVIDIA GPU,
// and the power of a made-up AMD GPU beside it.
type bench struct {
	*daemon
	client      rdcdv1.TelemetryServiceClient
	nvidia, amd string
	fields      []field.ID
}

const benchInterval = 250 * time.Millisecond

func startBench(t *testing.T) *bench {
	t.Helper()
	host := amdgputest.NewHost(t)
	b := &bench{amd: "00ff:0c:00.0", nvidia: askSMI(t)["pci/pci_bus_id"]}
	host.AddGPU(b.amd, amdgputest.MI300X())
	b.daemon = startWith(t, []string{"RDCD_DISABLED_SOURCES="}, "--host-root", host.Root)
	b.client = rdcdv1.NewTelemetryServiceClient(b.dial())
	listed, err := b.client.ListFields(t.Context(), &rdcdv1.ListFieldsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range listed.GetFields() {
		if slices.Contains(f.GetSources(), "nvml") {
			b.fields = append(b.fields, field.ID(f.GetId()))
		}
	}
	_, err = b.client.Watch(t.Context(), &rdcdv1.WatchRequest{
		Devices: []string{b.nvidia, b.amd}, Fields: names(b.fields...),
		Interval: durationpb.New(benchInterval), KeepAge: durationpb.New(time.Hour), Lease: durationpb.New(time.Hour),
	})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func names(ids ...field.ID) (all []string) {
	for _, id := range ids {
		all = append(all, id.String())
	}
	return all
}

func (b *bench) latest() map[field.ID]*rdcdv1.Reading {
	reply, err := b.client.GetValues(b.t.Context(), &rdcdv1.GetValuesRequest{Devices: []string{b.nvidia}, Fields: names(b.fields...)})
	if err != nil {
		b.t.Fatal(err)
	}
	readings := map[field.ID]*rdcdv1.Reading{}
	for _, r := range reply.GetReadings() {
		readings[field.ID(r.GetFieldId())] = r
	}
	return readings
}

func (b *bench) history(gpu string, id field.ID, since time.Time) []*rdcdv1.Reading {
	reply, err := b.client.GetHistory(b.t.Context(), &rdcdv1.GetHistoryRequest{Devices: []string{gpu}, Fields: names(id), Since: timestamppb.New(since)})
	if err != nil || len(reply.GetReadings()) == 0 {
		b.t.Fatalf("no history of %v: %v", id, err)
	}
	return reply.GetReadings()
}

func number(r *rdcdv1.Reading) float64 { return float64(r.GetIntValue()) + r.GetFloatValue() }

// mean gives a gauge's mean since a time, or a counter's rise in each second.
func (b *bench) mean(id field.ID, since time.Time) (mean float64) {
	kept := b.history(b.nvidia, id, since)
	if first, last := kept[0], kept[len(kept)-1]; id == field.Energy {
		return (number(last) - number(first)) / last.GetTime().AsTime().Sub(first.GetTime().AsTime()).Seconds()
	}
	for _, r := range kept {
		mean += number(r) / float64(len(kept))
	}
	return mean
}

// startLoad keeps the GPU busy until the test ends.
func startLoad(t *testing.T) {
	t.Helper()
	load := exec.CommandContext(t.Context(), testenv.Program(t, "python3"), "testdata/load.py", "600")
	out, err := load.StdoutPipe()
	if err == nil {
		err = load.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = load.Wait() }) // the test's context has killed it
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatalf("the load needs PyTorch with CUDA: %v", err)
	}
}

// With -v this prints the comparison that docs/dev/validation.md sums up.
func TestEveryNVMLFieldAgreesWithNvidiaSMI(t *testing.T) {
	b := startBench(t)
	t.Log(testenv.Run(t, "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"))
	time.Sleep(3 * time.Second) // the clocks settle
	idle := b.compare()

	startLoad(t)
	time.Sleep(5 * time.Second)
	b.killWorkerAndCheckTheLoss()
	time.Sleep(10 * time.Second) // and now the temperatures
	loaded := b.compare()

	var table strings.Builder
	for _, id := range slices.Sorted(maps.Keys(idle)) {
		f, _ := field.ByID(id)
		fmt.Fprintf(&table, "\n| `%s` | %s | %s | %s |", f.Name, f.Unit.Symbol, idle[id], loaded[id])
	}
	t.Log(table.String())
}

func (b *bench) killWorkerAndCheckTheLoss() {
	since := time.Now().Add(-time.Second)
	b.killWorker("nvml")
	b.awaitMetric(1, "rdcd_source_restarts_total", "source", "nvml")
	b.awaitMetric(1, "rdcd_source_state", "source", "nvml", "state", "ready")
	time.Sleep(2 * time.Second)

	longestGap := func(gpu string) (longest time.Duration) {
		previous := since
		for _, r := range b.history(gpu, field.Temperature, since) {
			if at := r.GetTime().AsTime(); r.GetAbsent() == nil {
				longest = max(longest, at.Sub(previous))
				previous = at
			}
		}
		return max(longest, time.Since(previous))
	}
	own, other := longestGap(b.nvidia), longestGap(b.amd)
	b.t.Logf("after SIGKILL: %v between NVML's samples, and %v at most between the other source's", own, other)
	if other > benchInterval*3/2 || b.latest()[field.Temperature].GetAbsent() != nil {
		b.t.Error("the other source lost samples, or NVML's did not come back")
	}
}

// compare returns "rdcd | nvidia-smi" for each field. A value must lie between
// what nvidia-smi said before and after it, give or take the field's tolerance.
func (b *bench) compare() map[field.ID]string {
	t, since := b.t, time.Now()
	means := dmonMeans(t, "-s", "pct", "--gpm-metrics", "1,2,3,5,10,11,12,13", "-c", "10")
	known, ourMeans := counterparts(), map[field.ID]float64{}
	for id, c := range known {
		if c.averaged {
			ourMeans[id] = b.mean(id, since)
		}
	}
	before := askSMI(t)
	time.Sleep(2 * benchInterval)
	ours, after := b.latest(), askSMI(t)

	rows := map[field.ID]string{}
	for _, id := range b.fields {
		c, ok := known[id]
		switch r := ours[id]; {
		case slices.Contains(linkFields, id) || slices.Contains(migFields, id) || slices.Contains(thresholds, id):
		case !ok:
			t.Errorf("%v is not compared with anything", id)
		case c.text != "":
			rows[id] = "equal | equal"
			if r.GetTextValue() != after[c.text] {
				t.Errorf("%v is %q, and %q to nvidia-smi", id, r.GetTextValue(), after[c.text])
			}
		case c.averaged:
			rows[id] = c.check(t, id, ourMeans[id], r.GetAbsent() == nil, means, means)
		default:
			rows[id] = c.check(t, id, number(r), r.GetAbsent() == nil, before, after)
		}
	}
	checkTheRest(t, ours, after)
	return rows
}

func (c counterpart) check(t *testing.T, id field.ID, ours float64, present bool, before, after smi) string {
	first, _ := c.number(before)
	last, known := c.number(after)
	if present != known {
		t.Errorf("%v: rdcd has a value: %v; nvidia-smi has one: %v", id, present, known)
	}
	if !present || !known {
		return "absent | N/A"
	}
	tolerance := (c.slack + c.share*last) * c.scale
	low, high := min(first, last)*c.scale, max(first, last)*c.scale
	if c.upperBound {
		low = 0
	}
	if ours < low-tolerance || ours > high+tolerance {
		t.Errorf("%v is %v, and from %v to %v to nvidia-smi", id, ours, low, high)
	}
	return short(ours) + " | " + short(last*c.scale)
}

func short(x float64) string {
	if math.Abs(x) < 1e5 && x == math.Round(x) {
		return strconv.Itoa(int(x))
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}

func checkTheRest(t *testing.T, ours map[field.ID]*rdcdv1.Reading, s smi) {
	links := strings.Count(testenv.Run(t, "nvidia-smi", "nvlink", "-i", "0", "-s"), "GB/s")
	for _, id := range field.LinkUp {
		links -= int(ours[id].GetIntValue())
	}
	if links != 0 {
		t.Errorf("nvidia-smi has %d more links up", links)
	}
	for _, id := range linkFields {
		if ours[field.LinkUp[0]].GetAbsent() != nil && ours[id].GetAbsent() == nil {
			t.Errorf("%v has a value on a GPU without NVLink", id)
		}
	}
	for _, id := range migFields {
		if s["mig_mode/current_mig"] != "Enabled" && ours[id].GetAbsent() == nil {
			t.Errorf("%v has a value without MIG", id)
		}
	}
	// From Hopper on, nvidia-smi gives thresholds only as distances from a limit.
	slowdown, ok := s.number("temperature/gpu_temp_slow_tlimit_threshold")
	shutdown, _ := s.number("temperature/gpu_temp_max_tlimit_threshold")
	if apart := number(ours[thresholds[1]]) - number(ours[thresholds[0]]); ok && apart != 1000*(slowdown-shutdown) {
		t.Errorf("the thresholds are %v m°C apart, and %v °C to nvidia-smi", apart, slowdown-shutdown)
	}
}
