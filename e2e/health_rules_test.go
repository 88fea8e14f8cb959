package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// faultyGPU is a GPU of a host tree that is given one fault.
type faultyGPU struct {
	*amdgputest.GPU
	host *amdgputest.Host
	log  *os.File
}

func healthyFiles() amdgputest.Files {
	files := amdgputest.MI300X()
	maps.Copy(files, amdgputest.Files{
		"class": "0x120000\n", "vendor": "0x1002\n", "max_link_width": "16\n", "gpu_metrics": healthTable(nil),
		amdgputest.Hwmon + "temp2_crit": "100000\n",
		"ras/umc_err_count":             errorCounts(0), "ras/xgmi_wafl_err_count": errorCounts(0), "ras/gpu_vram_bad_pages": "",
		"ras/event_state":     "Fatal Error: count:0, last_seqno:0\n",
		"aer_dev_correctable": "TOTAL_ERR_COR 0\n", "aer_dev_nonfatal": "TOTAL_ERR_NONFATAL 0\n", "aer_dev_fatal": "TOTAL_ERR_FATAL 0\n",
	})
	return files
}

func errorCounts(uncorrectable int) string { return fmt.Sprintf("ue: %d\nce: 0\n", uncorrectable) }

func healthTable(changes amdgputest.Members) string {
	members := amdgputest.Members{
		gpumetrics.PCIeWidth: {16}, gpumetrics.PCIeReplays: {0}, gpumetrics.XGMIStatus: {amdgputest.Unset, 1, 1, 1, 1, 1, 1, 1},
		gpumetrics.PPTResidency: {0}, gpumetrics.ProchotResidency: {0}, gpumetrics.SocketThermalResidency: {0},
	}
	maps.Copy(members, changes)
	return amdgputest.Table(1, 7, members)
}

func badPages(count int, flag string) string {
	var list strings.Builder
	for page := range count {
		fmt.Fprintf(&list, "0x%08x : 0x00001000 : %s\n", page+1, flag)
	}
	return list.String()
}

// An injector is applied again and again, with a rising round, until its fault has been seen.
type injector func(p *faultyGPU, round int)

func fileOf(name, content string) injector {
	return func(p *faultyGPU, _ int) { p.Write(name, content) }
}

func risingFile(name, format string, step int) injector {
	return func(p *faultyGPU, round int) { p.Write(name, fmt.Sprintf(format, round*step)) }
}

func risingMember(m gpumetrics.Member) injector {
	return func(p *faultyGPU, round int) {
		p.Write("gpu_metrics", healthTable(amdgputest.Members{m: {uint64(20 * round)}}))
	}
}

func logged(text string) injector {
	return func(p *faultyGPU, round int) {
		fmt.Fprintf(p.log, "3,%d,%d,-;amdgpu %s: amdgpu: %s\n", round, int64(round)*int64(2*time.Minute/time.Microsecond), p.Address, text)
	}
}

func loggedXid(code int) injector {
	return func(p *faultyGPU, round int) {
		fmt.Fprintf(p.log, "3,%d,%d,-;NVRM: Xid (PCI:%s): %d, pid=7, name=train\n", round, int64(round)*int64(2*time.Minute/time.Microsecond), strings.TrimSuffix(p.Address.String(), ".0"), code)
	}
}

var sensorFiles = []string{"gpu_busy_percent", "gpu_metrics", amdgputest.Hwmon + "temp2_input", amdgputest.Hwmon + "power1_input", amdgputest.Hwmon + "freq1_input"}

var faultCases = []struct {
	rule, status string
	rdcCode      uint32
	injector     injector
}{
	{"lost", "fail", 0, func(p *faultyGPU, round int) {
		if round == 1 {
			p.Remove()
		}
	}},
	{"not_answering", "fail", 0, func(p *faultyGPU, _ int) {
		for _, name := range sensorFiles {
			p.Write(name, "garbage\n")
		}
	}},
	{"reset_failed", "fail", 0, logged("GPU reset(2) failed")},
	{"fatal_error", "fail", 0, risingFile("ras/event_state", "Fatal Error: count:%d, last_seqno:1\n", 1)},
	{"hang", "fail", 0, logged("qcm fence wait loop timeout expired")},
	{"unknown_error", "warn", 0, loggedXid(999)},
	{"driver_error", "warn", 0, loggedXid(8)},
	{"deferred_errors", "warn", 0, fileOf("ras/umc_err_count", "ue: 0\nce: 0\nde: 3\n")},
	{"link_warning", "warn", 0, loggedXid(121)},
	{"reset", "warn", 0, logged("GPU reset begin!")},
	{"program_fault", "pass", 0, logged("ring gfx_0.0.0 timeout, signaled seq=5, emitted seq=7")},
	{"uncorrectable_errors", "fail", 1001, fileOf("ras/umc_err_count", errorCounts(2))},
	{"uncontained_error", "fail", 1001, loggedXid(95)},
	{"bad_memory_in_use", "fail", 1003, fileOf("ras/gpu_vram_bad_pages", badPages(1, "F"))},
	{"retired_pages_exhausted", "fail", 1003, fileOf("ras/gpu_vram_bad_pages", badPages(100, "R"))},
	{"retired_pages", "warn", 1003, fileOf("ras/gpu_vram_bad_pages", badPages(91, "R"))},
	{"retired_pages_rising", "warn", 1004, func(p *faultyGPU, round int) { p.Write("ras/gpu_vram_bad_pages", badPages(min(2*round, 80), "R")) }},
	{"pending_pages", "warn", 1002, fileOf("ras/gpu_vram_bad_pages", badPages(1, "P"))},
	{"correctable_errors", "warn", 0, risingFile("ras/umc_err_count", "ue: 0\nce: %d\n", 51)},
	{"poisoned_memory", "warn", 0, logged("Poison is created")},
	{"pcie_fatal_error", "fail", 0, risingFile("aer_dev_fatal", "TOTAL_ERR_FATAL %d\n", 1)},
	{"pcie_error", "warn", 0, risingFile("aer_dev_nonfatal", "TOTAL_ERR_NONFATAL %d\n", 1)},
	{"pcie_corrected_errors", "warn", 0, risingFile("aer_dev_correctable", "TOTAL_ERR_COR %d\n", 101)},
	{"pcie_replays", "warn", 1000, risingMember(gpumetrics.PCIeReplays)},
	{"pcie_narrow", "warn", 0, func(p *faultyGPU, _ int) {
		p.Write("gpu_busy_percent", "90\n")
		p.Write("gpu_metrics", healthTable(amdgputest.Members{gpumetrics.PCIeWidth: {8}}))
	}},
	{"link_errors", "fail", 1007, fileOf("ras/xgmi_wafl_err_count", errorCounts(1))},
	{"link_fatal_error", "fail", 1007, loggedXid(74)},
	{"link_down", "fail", 1007, fileOf("gpu_metrics", healthTable(amdgputest.Members{gpumetrics.XGMIStatus: {amdgputest.Unset, 1, 0, 1, 1, 1, 1, 1}}))},
	{"thermal_throttling", "warn", 1005, risingMember(gpumetrics.SocketThermalResidency)},
	{"overheating", "warn", 1005, fileOf(amdgputest.Hwmon+"temp2_input", "101000\n")},
	{"power_brake", "warn", 1006, risingMember(gpumetrics.ProchotResidency)},
	{"power_capped", "pass", 1006, risingMember(gpumetrics.PPTResidency)},
}

func TestEveryHealthRuleHasACase(t *testing.T) {
	// The first three have tests of their own here. internal/health tests the others, on a fake source.
	tested := []string{
		"no_driver", "missing_gpus", "diag_failed",
		"link_recoveries", "recovery_required", "recovery_advised", "sram_errors", "fabric_not_ready", "fabric_unhealthy", "fabric_degraded",
		"stall", "thermal_shutdown", "power_fault", "hive_fatal_error",
		"switch_fatal_error", "switch_error", "node_fatal_error", "node_error", "library_hung", "source_hung",
	}
	for _, c := range faultCases {
		tested = append(tested, c.rule)
	}
	for _, c := range networkCases {
		tested = append(tested, c.rule)
	}
	if got, want := slices.Sorted(slices.Values(tested)), slices.Sorted(slices.Values(health.Rules())); !slices.Equal(got, want) {
		t.Errorf("tested are %v of %v", got, want)
	}
}

// One GPU stays healthy, and each of the others gets one fault.
func TestEachFaultShowsEverywhereAndClears(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	host.Write("sys/module/amdgpu/parameters/bad_page_threshold", "100\n")
	host.Write("dev/kmsg", "")
	log, err := os.OpenFile(filepath.Join(host.Root, "dev/kmsg"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var gpus []*faultyGPU
	for i := range len(faultCases) + 1 {
		gpus = append(gpus, &faultyGPU{host.AddGPU(fmt.Sprintf("0000:%02x:00.0", 0x10+i), healthyFiles()), host, log})
	}
	w := watchHealth(t, len(gpus), "--host-root", host.Root, "--health-thresholds", "window=6s,hold=6s,silence=1s")
	w.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")
	allPass := func() error {
		var failures []error
		v := w.look()
		for i, p := range gpus {
			failures = append(failures, v.shows(i, p.Address.String(), "", "pass", 0))
		}
		return errors.Join(append(failures, v.exits(0))...)
	}
	w.eventually(allPass)

	round, began, unseen := 0, time.Now(), map[int]error{}
	for i := range faultCases {
		unseen[i] = nil
	}
	w.eventually(func() error {
		round++
		for i := range unseen {
			faultCases[i].injector(gpus[i], round)
		}
		time.Sleep(500 * time.Millisecond) // paces the injections
		v := w.look()
		for i := range unseen {
			c := faultCases[i]
			unseen[i] = v.shows(i, gpus[i].Address.String(), c.rule, c.status, c.rdcCode)
			if unseen[i] == nil {
				t.Logf("%s showed after %.1f s", c.rule, time.Since(began).Seconds())
				delete(unseen, i)
			}
		}
		healthy := len(faultCases)
		if err := v.shows(healthy, gpus[healthy].Address.String(), "", "pass", 0); err != nil {
			t.Fatal(err)
		}
		return errors.Join(append(slices.Collect(maps.Values(unseen)), v.exits(1))...)
	})

	host.AddGPU(gpus[0].Address.String(), healthyFiles())
	for _, p := range gpus[1:] {
		for name, content := range healthyFiles() {
			p.Write(name, content)
		}
	}
	// A fault that needs a reset ends only with one.
	for _, p := range gpus[:len(faultCases)] {
		round++
		logged("GPU reset(3) succeeded!")(p, round)
	}
	w.eventually(allPass)
}
