package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// awaitHealth waits until `rdcd health` exits with a status and says each text.
func (d *daemon) awaitHealth(code int, texts ...string) {
	d.t.Helper()
	d.eventually(func() error {
		r := run(d.t, "health", "--server", d.socket)
		for _, text := range texts {
			if r.code != code || !strings.Contains(r.stdout, text) {
				return fmt.Errorf("want status %d and %q, got %d:\n%s%s", code, text, r.code, r.stdout, r.stderr)
			}
		}
		return nil
	})
}

func TestNoCapturedHostRaisesAnAlarm(t *testing.T) {
	for _, path := range sharedFiles(t, "hosts", "*.expected.json") {
		name := strings.TrimSuffix(filepath.Base(path), ".expected.json")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t, "--host-root", testenv.Host(t, name), "--health-thresholds", "silence=1s")
			// Two seconds outlast the silence that would fail a GPU.
			d.cli("dmon", "--fields", "RDC_FI_GPU_UTIL", "--interval", "1s", "--count", "3")
			r := run(t, "health", "--strict", "--server", d.socket)
			// Some captures hold only KFD's nodes, and a GPU that cannot be read never passes.
			want := 2
			if len(d.scrape().Find("rdcd_gpu_temperature_celsius")) > 0 {
				want = 0
			}
			if r.code != want || strings.Contains(r.stdout, "what to do") {
				t.Errorf("the exit status is %d, want %d:\n%s", r.code, want, r.stdout)
			}
		})
	}
}

func TestAGPUThatNeverCameUpFailsAndOneOfAVMDoesNot(t *testing.T) {
	t.Parallel()
	const healthy, guest, dead = "0000:10:00.0", "0000:11:00.0", "0000:12:00.0"
	host := amdgputest.NewHost(t)
	host.AddGPU(healthy, healthyFiles())
	host.AddDevice(guest, "vfio-pci", healthyFiles())
	driverless := host.AddDevice(dead, "none", healthyFiles())
	if err := os.Remove(driverless.Path("driver")); err != nil {
		t.Fatal(err)
	}
	w := watchHealth(t, 1, "--host-root", host.Root, "--expected-gpus", "3", "--health-thresholds", "silence=1s")
	w.eventually(func() error { return w.look().shows(-1, dead, "no_driver", "fail", 0) })
	w.awaitHealth(1, "FAIL: the node has 2 of its 3 GPUs; "+dead+" no_driver\n", "vfio-pci")
	w.awaitMetric(1, "rdcd_node_fault", "rule", "missing_gpus")

	driverless.Remove()
	host.AddGPU(dead, healthyFiles())
	w.eventually(func() error { v := w.look(); return errors.Join(v.shows(-1, dead, "", "pass", 0), v.exits(0)) })
	w.awaitMetric(1, "rdcd_node_health", "status", "pass")
}

func TestAnIdleGPUsNarrowLinkIsNoAlarm(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	narrow := amdgputest.Files{"gpu_metrics": healthTable(amdgputest.Members{gpumetrics.PCIeWidth: {1}})}
	host.AddGPU("0000:10:00.0", healthyFiles(), narrow)
	host.AddGPU("0000:11:00.0", healthyFiles(), narrow, amdgputest.Files{"gpu_busy_percent": "99\n"})
	start(t, "--host-root", host.Root).awaitHealth(0, "WARN: 0000:11:00.0 pcie_narrow\n")
}

func TestHealthIsUnknownWithoutADaemonAGPUOrReadings(t *testing.T) {
	t.Parallel()
	if r := run(t, "health", "--server", filepath.Join(shortTempDir(t), "none.sock")); r.code != 2 {
		t.Errorf("with no daemon: %+v", r)
	}
	start(t).awaitHealth(2, "UNKNOWN: no GPU has been found")

	d := startOnNVML(t, nvmltest.Build(t), "--health-thresholds", "silence=1s")
	d.awaitHealth(1, "FAIL: 0001:3b:00.0 uncorrectable_errors\n", "pending_pages", "thermal_throttling")
	d.cli("health", "ack", "1")
	d.awaitHealth(0, "PASS")
	d.cli("pause")
	d.awaitMetric(1, "rdcd_gpu_health", "gpu", "0", "status", "unknown")
	// Longer than a GPU may be silent.
	d.cli("dmon", "--fields", "RDC_FI_GPU_UTIL", "--interval", "1s", "--count", "4")
	d.awaitHealth(2, "paused")
	d.cli("resume")
	d.awaitHealth(0, "PASS")
}

func TestAnIncidentAndAnAcknowledgementSurviveAKill(t *testing.T) {
	t.Parallel()
	const address = "0000:10:00.0"
	host := amdgputest.NewHost(t)
	gpu := host.AddGPU(address, healthyFiles())
	args := []string{"--host-root", host.Root, "--state-dir", t.TempDir()}
	d := start(t, args...)
	d.awaitHealth(0, "PASS")
	gpu.Write("ras/umc_err_count", errorCounts(1))
	d.awaitHealth(1, "FAIL: "+address+" uncorrectable_errors\n", "drain the node")
	if r := run(t, "health", "ack", address, "overheating", "--server", d.socket); r.code == 0 || !strings.Contains(r.stderr, "no such fault") {
		t.Errorf("acknowledging an absent fault: %+v", r)
	}
	d.cli("health", "ack", address)
	d.awaitHealth(0, "PASS", "acknowledged")
	d.stop(syscall.SIGKILL)

	d = start(t, args...)
	d.awaitHealth(0, "PASS", "acknowledged")
	shown := d.cli("incidents", "1")
	for _, want := range []string{address, "uncorrectable errors since the driver started: 1", "140"} {
		if !strings.Contains(shown, want) {
			t.Errorf("no %q in:\n%s", want, shown)
		}
	}
	t.Log(shown)
	gpu.Write("ras/umc_err_count", errorCounts(2))
	d.awaitHealth(1, "FAIL")
}

func TestASwitchsErrorFailsTheNodeAndNoGPU(t *testing.T) {
	t.Parallel()
	const gpu, nvswitch = "0000:10:00.0", "0000:05:00.0"
	host := amdgputest.NewHost(t)
	host.AddGPU(gpu, healthyFiles())
	host.Write("dev/kmsg", "")
	d := start(t, "--host-root", host.Root)
	d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")
	log, err := os.OpenFile(filepath.Join(host.Root, "dev/kmsg"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	fmt.Fprintf(log, "3,1,1000,-;nvidia-nvswitch3: SXid (PCI:%s): 20034, Fatal, Link 30 LTSSM Fault Up\n", nvswitch)
	d.awaitHealth(1, "FAIL: node switch_fatal_error\n", "reset all its GPUs and switches")
	d.awaitMetric(1, "rdcd_node_events_total", "kind", "sxid", "code", "20034", "pci", nvswitch)
	d.awaitMetric(1, "rdcd_gpu_health", "pci", gpu, "status", "pass")
	if events := d.cli("events", "--output", "json"); !strings.Contains(events, `"impact":"link_fatal","remedy":"reset","node_wide":true`) {
		t.Errorf("the events are %s", events)
	}
	d.cli("health", "ack", "node")
	d.awaitHealth(0, "PASS", "acknowledged")
}
