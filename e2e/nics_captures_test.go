package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// nodeExporterNames gives our name for each of the infiniband collector's, without the prefixes.
var nodeExporterNames = map[string]string{
	"state_id": "state", "physical_state_id": "physical_state", "rate_bytes_per_second": "rate_bytes_per_second",
	"port_data_received_bytes_total": "receive_bytes_total", "port_data_transmitted_bytes_total": "transmit_bytes_total",
	"port_packets_received_total": "receive_packets_total", "port_packets_transmitted_total": "transmit_packets_total",
	"unicast_packets_received_total": "receive_unicast_packets_total", "unicast_packets_transmitted_total": "transmit_unicast_packets_total",
	"multicast_packets_received_total": "receive_multicast_packets_total", "multicast_packets_transmitted_total": "transmit_multicast_packets_total",
	"link_downed_total": "link_downs_total", "link_error_recovery_total": "link_recoveries_total", "symbol_error_total": "symbol_errors_total",
	"port_errors_received_total": "receive_errors_total", "local_link_integrity_errors_total": "link_integrity_errors_total",
	"excessive_buffer_overrun_errors_total": "buffer_overruns_total", "port_receive_remote_physical_errors_total": "receive_remote_errors_total",
	"port_receive_switch_relay_errors_total": "receive_relay_errors_total", "port_constraint_errors_received_total": "receive_constraint_errors_total",
	"port_constraint_errors_transmitted_total": "transmit_constraint_errors_total", "port_discards_transmitted_total": "transmit_discards_total",
	"vl15_dropped_total": "management_discards_total", "port_transmit_wait_total": "transmit_wait_ticks_total",
}

// saturatedAt has the maximum of each counter that some capture has at it.
var saturatedAt = map[string]float64{
	"buffer_overruns_total": 15, "link_downs_total": 255, "receive_packets_total": 1<<32 - 1, "transmit_packets_total": 1<<32 - 1,
	"receive_bytes_total": 4 * (1<<32 - 1), "transmit_bytes_total": 4 * (1<<32 - 1),
}

func scrapeNodeExporter(t *testing.T, root string) metricstest.Scrape {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "prometheus-node-exporter"), "--web.listen-address=127.0.0.1:0",
		"--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics", "--path.sysfs="+filepath.Join(root, "sys"))
	var log syncBuffer
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	var page string
	testenv.Eventually(t, func() (err error) {
		address := loopbackAddress.FindString(log.String())
		if address == "" {
			return fmt.Errorf("node_exporter does not listen:\n%s", log.String())
		}
		page, err = httpGet(httpClient, "http://"+address+"/metrics")
		return err
	})
	return metricstest.Parse(t, page)
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`)

// compareNICSeries looks for each of node_exporter's series among ours.
func compareNICSeries(t *testing.T, ours, theirs metricstest.Scrape) (agreed, withheld int) {
	t.Helper()
	for _, s := range theirs {
		name, isPort := strings.CutPrefix(s.Name, "node_infiniband_")
		if !isPort || name == "info" {
			continue
		}
		name = nodeExporterNames[name]
		labels := []string{"nic", s.Labels["device"], "port", s.Labels["port"]}
		if full, can := saturatedAt[name]; can && s.Value == full && len(ours.Find("rdcd_nic_"+name, labels...)) == 0 {
			withheld++
		} else if err := ours.Check(s.Value, "rdcd_nic_"+name, labels...); err != nil || can && s.Value == full {
			t.Errorf("%s%v is %v: %v", s.Name, s.Labels, s.Value, err)
		} else {
			agreed++
		}
	}
	return agreed, withheld
}

func TestNICCapturesAgreeWithNodeExporter(t *testing.T) {
	for _, archive := range sharedFiles(t, "fabric", "*.tar.gz") {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			host := newTreeHost(t)
			host.AddGPU("0000:10:00.0", healthyFiles())
			testenv.Run(t, testenv.Program(t, "tar"), "-xf", archive, "-C", host.Root)
			// node_exporter gives up on a device without this file, which one capture lacks.
			devices, _ := filepath.Glob(filepath.Join(host.Root, "sys/class/infiniband/*"))
			for _, dir := range devices {
				host.Write(filepath.Join("sys/class/infiniband", filepath.Base(dir), "fw_ver"), "1.0\n")
			}
			theirs := scrapeNodeExporter(t, host.Root)
			d := start(t, "--host-root", host.Root)
			d.cli("nics")
			ours := d.scrape()
			agreed, withheld := compareNICSeries(t, ours, theirs)
			t.Logf("%d series agree, and %d are withheld", agreed, withheld)
			if agreed < 10*len(devices) {
				t.Errorf("only %d series were compared", agreed)
			}
			d.eventually(func() error {
				if status := d.cli("status"); strings.Contains(status, "stuck at their maximum") != (withheld > 0) {
					return fmt.Errorf("%d are withheld, and the status is:\n%s", withheld, status)
				}
				return nil
			})
			d.awaitHealth(0, "PASS")
		})
	}
}

func TestNICsOfTheCapturedTreeServeTheirOwnGPUs(t *testing.T) {
	t.Parallel()
	host := capturedTreeHost(t)
	for _, gpu := range host.gpus {
		gpu.Write("gpu_busy_percent", "99\n")
	}
	d := start(t, "--host-root", host.Root, "--expected-nic-ports", "8")
	d.cli("nics")
	scrape := d.scrape()
	for i, bus := range []string{"1a", "3c", "4d", "5e", "9c", "bc", "cc", "dc"} {
		if found := scrape.Find("rdcd_gpu_nic_info", "gpu", fmt.Sprint(i)); len(found) != 1 || found[0].Labels["nic"] != "nic"+bus+"000" || found[0].Labels["affinity"] != "PIX" {
			t.Errorf("GPU %d has %v", i, found)
		}
	}
	matrix := d.cli("topology")
	if !regexp.MustCompile(`nic1a000/1 +\[PIX\]( +PHB){3}( +SYS){4}\nnic1b000/1 +PIX( +PHB){3}`).MatchString(matrix) {
		t.Errorf("the topology is:\n%s", matrix)
	}
	d.awaitHealth(0, "PASS")
	for _, f := range diagnose(t, 0, host.Root).Findings {
		if strings.HasPrefix(f.Code, "acs") || strings.HasPrefix(f.Code, "nic") {
			t.Errorf("doctor finds %+v", f)
		}
	}

	for _, link := range [][3]string{
		{"37:01.0", "38:00.0", "GPU 1, nic3c000/1"}, {"39:01.0", "3b:00.0", "GPU 1"}, {"39:02.0", "3c:00.0", "nic3c000/1"},
	} {
		host.setMode(link[0], "current", "8", "32")
		d.awaitHealth(0, "WARN: node pcie_link_degraded\n",
			fmt.Sprintf("the link 0000:%s to 0000:%s (above %s) ran x8 at 32 GT/s under load", link[0], link[1], link[2]))
		if n := len(slices.DeleteFunc(d.scrape().Find("rdcd_pcie_link_degraded"), func(s metricstest.Series) bool { return s.Value == 0 })); n != 1 {
			t.Errorf("%d links are degraded", n)
		}
		host.setMode(link[0], "current", "16", "32")
		d.awaitHealth(0, "PASS")
	}
}

func TestNICAffinityIsUnknownOnAFlatTree(t *testing.T) {
	t.Parallel()
	host := newTreeHost(t)
	host.add("01:00.0", "", true)
	host.add("02:00.0", "", false)
	host.addPort("02:00.0", "mlx5_ib0")
	d := start(t, "--host-root", host.Root, "--health-thresholds", "nic-down=1s")
	var ports []struct{ GPUs *[]int }
	if err := json.Unmarshal([]byte(d.cli("nics", "-o", "json")), &ports); err != nil || len(ports) != 1 || ports[0].GPUs != nil {
		t.Errorf("got %v, %v", ports, err)
	}
	d.awaitHealth(0, "PASS")
	host.setPort("mlx5_ib0", "state", "1: DOWN")
	d.awaitHealth(1, "mlx5_ib0/1 (0000:02:00.0, may serve any GPU) is down")
}
