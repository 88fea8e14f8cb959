package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

func unzipped(t *testing.T, name string) string {
	t.Helper()
	f, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	r, err := gzip.NewReader(f)
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// everyValue returns each value that a daemon has, by device and field, and apart
// from those the identifiers.
func (d *daemon) everyValue() (values, identifiers map[string]string) {
	d.t.Helper()
	values, identifiers = map[string]string{}, map[string]string{}
	for _, l := range d.dmon("all") {
		switch key := deviceName(l.PCI, l.Partition) + " " + l.Field; {
		case l.Value == nil:
		case field.ID(l.ID) == field.UUID || field.ID(l.ID) == field.SerialNumber:
			identifiers[key] = strings.Trim(string(l.Value), `"`)
		default:
			values[key] = string(l.Value)
		}
	}
	return values, identifiers
}

// checkReplay compares a daemon on a host with one on a bundle that was made from archive.
func checkReplay(t *testing.T, host, archive string) {
	bundle, temp := filepath.Join(t.TempDir(), "node.tar.gz"), t.TempDir()
	r := runDoctor(t, archive, "--bundle", bundle)
	if r.code > 1 {
		t.Fatalf("%+v", r)
	}
	want, secrets := start(t, "--host-root", host).everyValue()
	replay := startWith(t, []string{"TMPDIR=" + temp, "RDCD_DISABLED_SOURCES="}, "--host-root", bundle)
	got, standIns := replay.everyValue()
	if len(want) == 0 || len(got) != len(want) || len(standIns) != len(secrets) {
		t.Errorf("%d values and %d identifiers, want %d and %d", len(got), len(standIns), len(want), len(secrets))
	}
	for key := range want {
		if got[key] != want[key] {
			t.Errorf("%s is %q, want %s", key, got[key], want[key])
		}
	}
	joins := map[[2]string]bool{}
	for key, secret := range secrets {
		joins[[2]string{secret, standIns[key]}] = true
	}
	distinct := func(m map[string]string) int { return len(slices.Compact(slices.Sorted(maps.Values(m)))) }
	if len(joins) != distinct(secrets) || len(joins) != distinct(standIns) {
		t.Errorf("identifiers and their stand-ins are not one to one: %v", joins)
	}
	checkHoldsNone(t, bundle, host, slices.Collect(maps.Values(secrets)))

	for _, local := range []string{"nvml", "kubelet", "prolog", "processes"} {
		replay.awaitMetric(1, "rdcd_source_state", "source", local, "state", "disabled")
	}
	during, _ := os.ReadDir(temp)
	replay.stop(syscall.SIGTERM)
	if after, _ := os.ReadDir(temp); len(during) != 1 || len(after) != 0 {
		t.Errorf("the temporary directory held %v, and afterwards %v", during, after)
	}
}

// checkHoldsNone looks for the secrets and the host's hive ids, in hex and in decimal.
func checkHoldsNone(t *testing.T, bundle, host string, secrets []string) {
	nodes, _ := filepath.Glob(filepath.Join(host, "sys/class/kfd/kfd/topology/nodes/*/properties"))
	for _, name := range nodes {
		text, _ := os.ReadFile(name)
		for line := range strings.Lines(string(text)) {
			var hive uint64
			if _, err := fmt.Sscanf(line, "hive_id %d", &hive); err == nil && hive != 0 {
				secrets = append(secrets, fmt.Sprintf("%x", hive))
			}
		}
	}
	content := unzipped(t, bundle)
	for _, secret := range secrets {
		n, err := strconv.ParseUint(secret, 16, 64)
		if strings.Contains(content, secret) || err == nil && strings.Contains(content, strconv.FormatUint(n, 10)) {
			t.Errorf("the bundle holds %s", secret)
		}
	}
}

func TestABundleOfEachCaptureReplaysToTheSameValues(t *testing.T) {
	for _, archive := range sharedFiles(t, "hosts", "*.tar.gz") {
		name := strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkReplay(t, testenv.Host(t, name), archive)
		})
	}
}

func TestABundleKeepsWhatNoCaptureHas(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	host.Write("sys/module/amdgpu/parameters/bad_page_threshold", "128\n")
	host.Write("usr/share/libdrm/amdgpu.ids", "73BF,\tC3,\tAMD Radeon RX 6800\n")
	host.AddGPU("0000:0c:00.0", amdgputest.MI300X(), amdgputest.Files{
		"serial_number": "692251001124\n", "unique_id": "8d3f5a7c91e2b604\n", "xgmi_physical_id": "3\n", "vcn_busy_percent": "7\n",
		"ras/features": "feature mask: 0x7\n", "ras/umc_err_count": "ue: 1\nce: 22\nde: 3\n", "ras/aca_gfx": "ue: 0\nce: 4\n",
		"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R\n", "ras/event_state": "current seqno: 1\nFatal Error: count:2, last_seqno:1\n",
	}).Repartition("QPX")
	host.AddGPU("0000:2c:00.0", amdgputest.Radeon(), amdgputest.Files{"power/runtime_status": "suspended\n"})
	checkReplay(t, host.Root, host.Root)
}
