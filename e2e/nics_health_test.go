package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// networkCases raise and clear each rule on a railHost. One without clear ends when its span has passed.
var networkCases = []struct {
	rule, severity, evidence string
	flags                    []string
	raise, clear             func(*treeHost)
}{
	{
		rule: "nic_down", severity: "fail", evidence: "mlx5_1/1 (0000:24:00.0, serves GPU 1) is down",
		raise: portFile("mlx5_1", "state", "1: DOWN"), clear: portFile("mlx5_1", "state", "4: ACTIVE"),
	},
	{
		rule: "other_nic_down", severity: "note", evidence: "storage/1 (0000:31:00.0, serves no GPU) is down",
		raise: portFile("storage", "state", "1: DOWN"), clear: portFile("storage", "state", "4: ACTIVE"),
	},
	{
		rule: "missing_nic_ports", severity: "fail", evidence: "2 of the 3 RDMA ports for the GPUs are up; spare/1 (0000:24:00.1, serves GPU 1) is down",
		flags: []string{"--expected-nic-ports", "3"}, clear: portFile("spare", "state", "4: ACTIVE"),
	},
	{
		rule: "nic_slow", severity: "warn", evidence: "mlx5_0/1 (0000:14:00.0, serves GPU 0) runs at 200 Gb/s, and its twins at 400",
		raise: portFile("mlx5_0", "rate", "200 Gb/sec (2X NDR)"), clear: portFile("mlx5_0", "rate", "400 Gb/sec (4X NDR)"),
	},
	{rule: "nic_flapping", severity: "warn", evidence: "serves GPU 0) went down 3 times", raise: portFile("mlx5_0", "counters/link_downed", "3")},
	{rule: "nic_errors", severity: "warn", evidence: "serves GPU 0) had 50 errors", raise: portFile("mlx5_0", "counters/symbol_error", "50")},
	{
		rule: "nic_driver_error", severity: "warn", evidence: "serves GPU 0): Port module event[error]",
		raise: kernelLine(1, "mlx5_core 0000:14:00.0: mlx5_port_module_event:257:(pid 0): Port module event[error]: module 0, Cable error, High Temperature"),
	},
	{
		rule: "nic_failed", severity: "fail", evidence: "serves GPU 0): device's health compromised",
		raise: kernelLine(1, "mlx5_core 0000:14:00.0: poll_health:825:(pid 0): device's health compromised - reached miss count"),
		clear: kernelLine(2, "mlx5_core 0000:14:00.0: health recovery succeeded"),
	},
	{
		rule: "pcie_link_degraded", severity: "warn", evidence: "the link 0000:10:01.0 to 0000:11:00.0 (above GPU 0, mlx5_0/1) ran x16 at 16 GT/s",
		raise: func(h *treeHost) { h.setMode("10:01.0", "current", "16", "16") }, clear: func(h *treeHost) { h.setMode("10:01.0", "current", "16", "32") },
	},
	{
		rule: "pcie_link_errors", severity: "warn", evidence: "the link 0000:20:01.0 to 0000:21:00.0 (above GPU 1, mlx5_1/1, spare/1) had 500 corrected errors",
		raise: func(h *treeHost) { h.setErrors("21:00.0", 500) },
	},
}

func portFile(port, file, content string) func(*treeHost) {
	return func(h *treeHost) { h.setPort(port, file, content) }
}

func kernelLine(sequence int, text string) func(*treeHost) {
	return func(h *treeHost) { h.logKernel(sequence, text) }
}

func TestEachNICRuleIsRaisedAndCleared(t *testing.T) {
	for _, c := range networkCases {
		t.Run(c.rule, func(t *testing.T) {
			t.Parallel()
			host := railHost(t)
			d := start(t, append(c.flags, "--host-root", host.Root, "--health-thresholds", "nic-down=1s,hold=5s,window=5s")...)
			d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")
			if c.raise != nil {
				d.awaitHealth(0, "PASS")
				c.raise(host)
			}
			d.awaitHealth(map[string]int{"fail": 1}[c.severity], c.evidence)
			d.awaitMetric(1, "rdcd_node_fault", "rule", c.rule, "severity", c.severity)
			if c.clear != nil {
				c.clear(host)
			}
			d.eventually(func() error {
				if r := run(t, "health", "--server", d.socket); !strings.Contains(r.stdout, "PASS") || len(d.scrape().Find("rdcd_node_fault")) > 0 {
					return fmt.Errorf("a fault stays:\n%s", r.stdout)
				}
				return nil
			})
		})
	}
}

func TestANICThatVanishesWhileTheDaemonIsDownFailsTheNode(t *testing.T) {
	t.Parallel()
	host := railHost(t)
	// Without its own port, GPU 0 is served by all the others, and a slow one would warn.
	host.setPort("storage", "rate", "400 Gb/sec (4X NDR)")
	args := []string{"--host-root", host.Root, "--state-dir", t.TempDir(), "--health-thresholds", "nic-down=1s"}
	d := start(t, args...)
	d.awaitHealth(0, "PASS")
	d.stop(syscall.SIGTERM)
	if err := os.Remove(filepath.Join(host.Root, "sys/class/infiniband/mlx5_0")); err != nil {
		t.Fatal(err)
	}
	d = start(t, args...)
	d.awaitHealth(1, "FAIL: node nic_down\n", "mlx5_0/1 (0000:14:00.0, serves GPU 0) is gone")
	d.cli("health", "ack", "node", "nic_down")
	d.awaitHealth(0, "PASS", "acknowledged")
	host.setPort("mlx5_1", "state", "2: INIT")
	d.awaitHealth(1, "waits for the subnet manager")
}

func TestAPCIeLinkAboveAGPUIsJudgedOnlyUnderLoad(t *testing.T) {
	t.Parallel()
	host := railHost(t)
	host.setMode("12:00.0", "current", "16", "2")
	host.setMode("22:00.0", "current", "16", "2")
	host.gpus["23:00.0"].Write("gpu_busy_percent", "99\n")
	d := start(t, "--host-root", host.Root)
	d.awaitHealth(0, "the link 0000:22:00.0 to 0000:23:00.0 (above GPU 1)")
	d.awaitMetric(0, "rdcd_pcie_link_degraded", "upstream", "0000:12:00.0")
	if paths := d.cli("topology", "--pcie"); strings.Count(paths, " yes ") != 1 {
		t.Errorf("the paths are:\n%s", paths)
	}
}

func TestDoctorChecksTheNICsPathAndItsBundleReplaysIt(t *testing.T) {
	t.Parallel()
	host := railHost(t)
	host.setACS("12:00.0", 0x0001)
	host.setACS("12:01.0", 0x001d)
	host.Write("sys/kernel/iommu_groups/7/type", "DMA-FQ\n")
	host.link("sys/devices/pci/0000:13:00.0/iommu_group", "sys/kernel/iommu_groups/7")
	host.setPort("mlx5_0", "counters/symbol_error", "65535")
	bundle := filepath.Join(t.TempDir(), "node.tar.gz")
	found := diagnose(t, 0, host.Root, "--bundle", bundle)
	found.finds("acs_redirect", "at 0000:12:01.0 (GPU 0, mlx5_0)")
	found.finds("acs_unknown", "0000:23:00.0")
	found.finds("iommu_mode", "remaps the DMA of 0000:13:00.0")
	found.finds("nic_counter_saturated", "symbol_error")

	original, replay := start(t, "--host-root", host.Root), start(t, "--host-root", bundle)
	for _, command := range [][]string{{"topology", "--pcie"}, {"nics", "-o", "json"}} {
		if want, got := original.cli(command...), replay.cli(command...); got != want || !strings.Contains(got, "storage") {
			t.Errorf("the replay gives:\n%s\nand the host:\n%s", got, want)
		}
	}
}

func TestNICsAreNoDevicesOfTheReleasedCalls(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	d.awaitMetric(1, "rdcd_nic_up", "nic", "sim_7", "simulated", "true")
	if shown := d.cli("devices") + d.cli("fields"); strings.Contains(shown, "sim_0") || strings.Contains(shown, "_NIC_") {
		t.Errorf("a NIC shows in:\n%s", shown)
	}
	if lines := d.dmon("gpu_temp"); len(lines) != 8 {
		t.Errorf("all devices are %v", lines)
	}
}
