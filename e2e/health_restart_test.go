package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

func TestAFaultOutlivesTheDaemonUntilItsResetOrAReboot(t *testing.T) {
	t.Parallel()
	const hung, broken, lost, bootID = "0000:10:00.0", "0000:11:00.0", "0000:12:00.0", "proc/sys/kernel/random/boot_id"
	host := amdgputest.NewHost(t)
	host.Write(bootID, "first\n")
	host.Write("dev/kmsg", "")
	log, err := os.OpenFile(filepath.Join(host.Root, "dev/kmsg"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	hungGPU := &faultyGPU{host.AddGPU(hung, healthyFiles()), host, log}
	brokenGPU := host.AddGPU(broken, healthyFiles())
	lostGPU := host.AddGPU(lost, healthyFiles())
	args := []string{"--host-root", host.Root, "--state-dir", t.TempDir()}
	d := start(t, args...)
	d.awaitHealth(0, "PASS")
	d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")

	logged("qcm fence wait loop timeout expired")(hungGPU, 1)
	brokenGPU.Write("aer_dev_fatal", "TOTAL_ERR_FATAL 1\n")
	lostGPU.Remove()
	failed := "FAIL: " + hung + " hang; " + broken + " pcie_fatal_error; " + lost + " lost\n"
	d.awaitHealth(1, failed)
	d.stop(syscall.SIGKILL)

	d = start(t, args...)
	d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")
	d.awaitHealth(1, failed)
	events := d.cli("events", "--output", "json")
	if strings.Count(events, "\n") != 2 || strings.Count(events, `"remedy":"reset"`) != 2 || strings.Count(events, `"past":true`) != 2 {
		t.Errorf("after a restart the events are:\n%s", events)
	}
	d.stop(syscall.SIGTERM)

	logged("GPU reset(1) succeeded!")(hungGPU, 2)
	d = start(t, args...)
	d.awaitHealth(1, "FAIL: "+broken+" pcie_fatal_error; "+lost+" lost\n")
	d.stop(syscall.SIGTERM)

	host.Write(bootID, "second\n")
	host.Write("dev/kmsg", "")
	start(t, args...).awaitHealth(0, "PASS")
}

func TestHealthSaysThatItIsBlindWithoutTheKernelLog(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	host.AddGPU("0000:10:00.0", healthyFiles())
	d := start(t, "--host-root", host.Root)
	d.awaitHealth(0, "PASS: no GPU has a fault\n", "The kernel log is not read", "dev/kmsg is missing")
	if report := d.cli("health", "--output", "json"); !strings.Contains(report, `"blind_spots"`) {
		t.Errorf("the JSON is %s", report)
	}
	page, err := httpGet(httpClient, "http://"+d.metrics)
	if err != nil || !strings.Contains(page, "The kernel log is not read") {
		t.Errorf("the page does not say so (%v)", err)
	}
}
