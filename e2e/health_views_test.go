package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdcd/rdcd/api/proto/metricssvc"
	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
)

// healthWatcher is a daemon with a client of each kind that asks for health.
type healthWatcher struct {
	*daemon
	client rdcClient
	group  uint32
	plugin metricssvc.MetricsServiceClient
}

func watchHealth(t *testing.T, gpus int, args ...string) *healthWatcher {
	t.Helper()
	socket := filepath.Join(shortTempDir(t), "amd", "health.socket")
	w := &healthWatcher{daemon: start(t, append(args, "--amd-health-socket", socket)...)}
	w.client, w.plugin = w.rdc(), metricssvc.NewMetricsServiceClient(w.dialWith("unix://"+socket, insecure.NewCredentials()))
	var indexes []uint32
	for i := range gpus {
		indexes = append(indexes, uint32(i))
	}
	w.group = w.client.group("all", indexes...)
	wantStatus(t, 0)(w.client.SetHealth(t.Context(), &rdc.SetHealthRequest{GroupId: w.group, Components: 0x3f}))
	return w
}

type printedHealth struct {
	Status string
	GPUs   []printedGPU
}

type printedGPU struct {
	PCI, Status, Reason string
	Faults              []printedFault
}

type printedFault struct{ Rule, Evidence, Action string }

// healthView is what each client saw at about one time.
type healthView struct {
	scrape    metricstest.Scrape
	printed   printedHealth
	code      int
	incidents []*rdc.HealthIncidents
	plugin    map[string]string
}

func (w *healthWatcher) look() healthView {
	w.t.Helper()
	r := run(w.t, "health", "--output", "json", "--server", w.socket)
	v := healthView{scrape: w.scrape(), code: r.code, plugin: map[string]string{}}
	checked, err := w.client.CheckHealth(w.t.Context(), &rdc.CheckHealthRequest{GroupId: w.group})
	wantStatus(w.t, 0)(checked, err)
	listed, err := w.plugin.List(w.t.Context(), &emptypb.Empty{})
	if err = errors.Join(err, json.Unmarshal([]byte(r.stdout), &v.printed)); err != nil {
		w.t.Fatal(err, r.stderr)
	}
	v.incidents = checked.GetResponse().GetIncidents()
	for _, state := range listed.GetGpuState() {
		v.plugin[state.GetDevice()] = state.GetHealth()
	}
	return v
}

func (v healthView) exits(want int) error {
	if v.code != want {
		return fmt.Errorf("rdcd health exits with %d, want %d", v.code, want)
	}
	return nil
}

// shows checks a GPU's status, and the rule behind it, in each view. With no rule the
// GPU has no fault. A GPU of index -1 has none, and so is out of an RDC client's sight.
func (v healthView) shows(index int, pci, rule, status string, rdcCode uint32) error {
	var gpu printedGPU
	if at := slices.IndexFunc(v.printed.GPUs, func(g printedGPU) bool { return g.PCI == pci }); at >= 0 {
		gpu = v.printed.GPUs[at]
	}
	explained := slices.ContainsFunc(gpu.Faults, func(f printedFault) bool { return f.Rule == rule && f.Evidence != "" && f.Action != "" })
	if gpu.Status != status || explained != (rule != "") || rule == "" && len(gpu.Faults) > 0 {
		return fmt.Errorf("%s: want %s %s, but the command has %+v", pci, status, rule, gpu)
	}
	if err := v.scrape.Check(1, "rdcd_gpu_health", "pci", pci, "status", status); err != nil {
		return err
	}
	if len(v.scrape.Find("rdcd_gpu_fault", "pci", pci, "rule", rule)) != map[bool]int{true: 1}[rule != ""] {
		return fmt.Errorf("%s: the metrics disagree about %q", pci, rule)
	}
	if want := map[string]string{"pass": "healthy", "warn": "healthy", "fail": "unhealthy"}[status]; v.plugin[pci] != want {
		return fmt.Errorf("%s: with %s the plugin is told %q, want %q", pci, rule, v.plugin[pci], want)
	}
	if index < 0 {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(v.incidents), func(i *rdc.HealthIncidents) bool { return i.GetGpuIndex() != uint32(index) })
	reported := slices.ContainsFunc(own, func(i *rdc.HealthIncidents) bool {
		return strings.HasPrefix(i.GetError().GetMsg(), rule) && i.GetError().GetCode() == rdcCode && (i.GetHealth() == 2) == (status == "fail")
	})
	if silent := status == "pass" && rdcCode == 0; silent && len(own) > 0 || !silent && !reported {
		return fmt.Errorf("%s: want %s %s, but an RDC client gets %v", pci, status, rule, own)
	}
	return nil
}
