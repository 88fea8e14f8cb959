package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
)

func startOnNVML(t *testing.T, double nvmltest.Double, args ...string) *daemon {
	t.Helper()
	return startWith(t, []string{"LD_LIBRARY_PATH=" + double.Folder, "RDCD_DISABLED_SOURCES="}, args...)
}

// killWorker kills a source's worker, which is a child of the test's own daemon.
func (d *daemon) killWorker(name string) {
	d.t.Helper()
	status, err := rdcdv1.NewTelemetryServiceClient(d.dial()).GetStatus(d.t.Context(), &rdcdv1.GetStatusRequest{})
	at := slices.IndexFunc(status.GetSources(), func(s *rdcdv1.Source) bool { return s.GetName() == name && s.GetPid() > 0 })
	if at < 0 {
		d.t.Fatalf("%s has no worker: %v, %v", name, status, err)
	}
	if err := syscall.Kill(int(status.GetSources()[at].GetPid()), syscall.SIGKILL); err != nil {
		d.t.Fatal(err)
	}
}

func TestNVIDIAGPUsHaveTheSameMetricsAndKeepTheirIndexes(t *testing.T) {
	t.Parallel()
	double := nvmltest.Build(t)
	d := startOnNVML(t, double, "--interval", "100ms")
	d.awaitMetric(35, "rdcd_gpu_temperature_celsius", "gpu", "0", "pci", "0000:06:00.0")
	d.awaitMetric(5e6, "rdcd_gpu_energy_joules_total", "gpu", "1", "pci", "0001:3b:00.0")

	d.killWorker("nvml")
	d.awaitMetric(1, "rdcd_source_restarts_total", "source", "nvml")
	d.awaitMetric(61, "rdcd_gpu_temperature_celsius", "gpu", "1", "pci", "0001:3b:00.0")

	d.cli("pause")
	d.awaitMetric(1, "rdcd_source_state", "source", "nvml", "state", "paused")
	d.awaitMetric(1, "rdcd_gpu_up", "gpu", "1")
	double.Set("lost", 1)
	d.cli("resume")
	d.awaitMetric(0, "rdcd_gpu_up", "gpu", "1")
	d.awaitMetric(35, "rdcd_gpu_temperature_celsius", "gpu", "0")
}

func TestASpikeInTheDriversRingShowsInTheWindow(t *testing.T) {
	t.Parallel()
	double := nvmltest.Build(t)
	double.Set("spike", 650_000)
	d := startOnNVML(t, double)
	d.awaitMetric(650, "rdcd_gpu_power_max_watts", "gpu", "1")
	d.awaitMetric(300, "rdcd_gpu_power_watts", "gpu", "1")
}

func TestTheSameXidTwiceCountsAsTwo(t *testing.T) {
	t.Parallel()
	double := nvmltest.Build(t)
	d := startOnNVML(t, double, "--interval", "100ms")
	d.awaitMetric(61, "rdcd_gpu_temperature_celsius", "gpu", "1")
	double.Set("xids", 2)
	d.awaitMetric(2, "rdcd_gpu_events_total", "gpu", "1", "kind", "xid", "code", "31")
}

func TestNVMLComesBackAfterAbortingInInit(t *testing.T) {
	t.Parallel()
	double := nvmltest.Build(t)
	double.Set("init", -1)
	d := startOnNVML(t, double)
	d.awaitMetric(1, "rdcd_source_state", "source", "nvml", "state", "restarting")
	double.Set("init", 0)
	d.awaitMetric(61, "rdcd_gpu_temperature_celsius", "gpu", "1")
}

func TestActiveDoctorWaitsForActivityCounters(t *testing.T) {
	t.Setenv("LD_LIBRARY_PATH", nvmltest.Build(t).Folder)
	empty := t.TempDir()
	r := run(t, "doctor", "--active", "--host-root", empty, "--rocm-path", empty, "--disabled-sources", "sysman,levelzero")
	if !strings.Contains(r.stdout, "Test Server") || strings.Contains(r.stdout, "no profiler value") {
		t.Errorf("got:\n%s%s", r.stdout, r.stderr)
	}
}

func TestTheDCGMProfileHasTheLastXid(t *testing.T) {
	t.Parallel()
	double := nvmltest.Build(t)
	d := startOnNVML(t, double, "--name-profiles", "dcgm")
	d.awaitMetric(0, "DCGM_FI_DEV_XID_ERRORS", "modelName", "Test Server", "err_code", "0")
	double.Set("xids", 1)
	d.awaitMetric(31, "DCGM_FI_DEV_XID_ERRORS", "modelName", "Test Server", "err_code", "31")
	d.awaitMetric(0, "DCGM_FI_DEV_XID_ERRORS", "modelName", "Test Desktop")
}
