package e2e

import (
	"bufio"
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (r jobReport) findingKinds() (kinds []string) {
	for _, finding := range r.Findings {
		kinds = append(kinds, finding.Kind)
	}
	return kinds
}

// sumOf adds up the series of a metric whose labels contain some texts.
func (d *daemon) sumOf(name string, texts ...string) (sum float64) {
	d.t.Helper()
	page, err := d.get("/metrics")
	if err != nil {
		d.t.Fatal(err)
	}
	for lines := bufio.NewScanner(strings.NewReader(page)); lines.Scan(); {
		labels, number, _ := strings.Cut(lines.Text(), "} ")
		matches := strings.HasPrefix(labels, name+"{")
		for _, text := range texts {
			matches = matches && strings.Contains(labels, text)
		}
		if value, err := strconv.ParseFloat(number, 64); matches && err == nil {
			sum += value
		}
	}
	return sum
}

func TestAReportHasATimelineAndItsCountersAgree(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	// Two of the demo's pods share GPU 4, and nobody holds GPU 7.
	d.eventually(func() error {
		if held := d.sumOf("rdcd_gpu_workload_held_seconds_total", `pod="serve-0"`); held < 4 {
			return fmt.Errorf("held for %v s", held)
		}
		before := parseJob(t, d.cli("job", "get", "pod/simulated/serve-0", "-o", "json"))
		counted := d.sumOf("rdcd_gpu_workload_energy_joules_total", `pod="serve-0"`)
		if math.Abs(counted/before.Attributed-1) > 0.02 || before.Attributed > 0.9*before.Energy {
			return fmt.Errorf("the counter has %v J, and the report %+v", counted, before)
		}
		return nil
	})
	if d.sumOf("rdcd_gpu_unheld_energy_joules_total", `gpu="7"`) == 0 {
		t.Error("a free GPU has no unheld energy")
	}
	page := d.cli("job", "get", "4242")
	t.Log(page)
	if !strings.Contains(page, "slurm/4242") || !strings.Contains(page, "user demo") || !strings.ContainsAny(page, "▂▃▄▅▆▇█") {
		t.Errorf("got %s", page)
	}
	for filter, want := range map[string]int{"--user demo": 1, "--state running": 5, "--state ended": 0, "--since 1h": 5, "--until 2001-01-01": 0} {
		if got := strings.Count(d.cli(append([]string{"job", "list", "-o", "json"}, strings.Fields(filter)...)...), `"id":`); got != want {
			t.Errorf("%s lists %d jobs, want %d", filter, got, want)
		}
	}
	for _, filter := range []string{"--state=done", "--since=yesterday"} {
		if r := run(t, "job", "list", "--server", d.socket, filter); r.code == 0 {
			t.Errorf("%s: got %+v", filter, r)
		}
	}
}

func TestAStoppedDaemonMarksAGap(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	d.cli("job", "start", "a", "--gpus", "7")
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
		if err := d.cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if signal == syscall.SIGSTOP {
			time.Sleep(6 * time.Second)
		}
	}
	// The demo's GPU 7 idles at 135 W, and its counter covers the gap.
	report := parseJob(t, d.cli("job", "stop", "a", "-o", "json"))
	if report.GapSeconds < 6 || report.Idle > report.Seconds-6 || math.Abs(report.Attributed/report.Seconds/135-1) > 0.25 {
		t.Errorf("got %+v", report)
	}
}

func TestJobRunInASlurmJobTakesTheAllocationsGPUs(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	cmd := exec.Command(binary, "job", "run", "--server", d.socket, "-o", "json", "true")
	cmd.Env = append(cleanEnviron(), "SLURM_JOB_ID=4242")
	out, _ := cmd.CombinedOutput()
	if report := parseJob(t, string(out)); len(report.Devices) != 1 || report.Devices[0].GPU != 5 {
		t.Errorf("got %s", out)
	}
}
