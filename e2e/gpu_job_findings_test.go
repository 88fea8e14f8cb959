//go:build gpu

package e2e

import (
	"encoding/json"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

func startOnThisGPU(t *testing.T, args ...string) *daemon {
	d := startWith(t, []string{"RDCD_DISABLED_SOURCES="}, append([]string{"--host-root", "/"}, args...)...)
	d.awaitMetric(1, "rdcd_source_state", "source", "nvml", "state", "ready")
	time.Sleep(2 * time.Second) // for NVML to register for events
	return d
}

func (d *daemon) wrapped(id string, python ...string) []string {
	return append([]string{binary, "job", "run", "--server", d.socket, "--id", id, "--gpus", "0", "python3"}, python...)
}

// loggedReport returns a job's report, and logs it with its timeline's figures.
func (d *daemon) loggedReport(id string) jobReport {
	text := d.cli("job", "get", id, "-o", "json")
	d.t.Logf("%s\n%s", d.cli("job", "get", id), strings.Join(strings.Fields(text), ""))
	return parseJob(d.t, text)
}

func TestEachKindOfJobGetsItsFindingAndNoOther(t *testing.T) {
	const seconds = "66" // a finding needs a minute
	for _, c := range []struct {
		name   string
		python []string
		want   []string
	}{
		{"compute", []string{"testdata/jobs.py", "compute", seconds}, nil},
		{"memory", []string{"testdata/jobs.py", "memory", seconds}, nil},
		{"starved", []string{"testdata/jobs.py", "starved", "70"}, []string{"starved"}},
		{"hung", []string{"testdata/jobs.py", "hung", seconds}, []string{"hung"}},
		{"idle", []string{"testdata/jobs.py", "idle", seconds}, []string{"idle"}},
		{"faulting", []string{"testdata/out_of_bounds.py"}, []string{"program_fault"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			d := startOnThisGPU(t, "--state-dir", dir)
			command := d.wrapped(c.name, c.python...)
			testenv.Run(t, command[0], command[1:]...)
			got := d.loggedReport(c.name).findingKinds()
			d.kill()
			var stored struct {
				Devices []struct{ Activity json.RawMessage }
			}
			err := json.Unmarshal(storedRecords(t, dir)["jobs"][c.name], &stored)
			t.Logf("judged on %s (%v)", stored.Devices, err)
			if !slices.Equal(got, c.want) {
				t.Errorf("the findings are %q, want %q", got, c.want)
			}
		})
	}
}

const driversJoules = `
import ctypes
nvml, gpu, mj = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu)) == 0
assert nvml.nvmlDeviceGetTotalEnergyConsumption(gpu, ctypes.byref(mj)) == 0
print(mj.value / 1000)
`

func TestTwoJobsThatShareTheGPUAddUpToTheDriversCounter(t *testing.T) {
	d := startOnThisGPU(t)
	read := func() (driver, unheld float64) {
		driver, err := strconv.ParseFloat(strings.TrimSpace(testenv.Run(t, "python3", "-c", driversJoules)), 64)
		if err != nil {
			t.Fatal(err)
		}
		return driver, d.sumOf("rdcd_gpu_unheld_energy_joules_total")
	}
	driverBefore, unheldBefore := read()
	var jobs []*exec.Cmd
	for _, kind := range []string{"compute", "light"} {
		command := d.wrapped(kind, "testdata/jobs.py", kind, "25")
		job := exec.CommandContext(t.Context(), command[0], command[1:]...)
		if err := job.Start(); err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, job)
	}
	time.Sleep(15 * time.Second)
	t.Log(d.cli("ps"))
	d.scrape() // a workload's counters are 0 in their first scrape
	for _, job := range jobs {
		if err := job.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	time.Sleep(4 * time.Second) // so that the two readings find the GPU at rest
	driverAfter, unheldAfter := read()

	heavy := d.loggedReport("compute")
	light := d.loggedReport("light")
	driver := driverAfter - driverBefore
	unheld := unheldAfter - unheldBefore
	sum := heavy.Attributed + light.Attributed + unheld
	t.Logf("heavy %.0f J + light %.0f J + unheld %.0f J = %.0f J; the driver counted %.0f J (%+.2f %%); the workloads' counters have %.0f J",
		heavy.Attributed, light.Attributed, unheld, sum, driver, 100*(sum/driver-1), d.sumOf("rdcd_gpu_workload_energy_joules_total"))
	if method := heavy.Devices[0].Attribution; method != "utilization" || light.Attributed <= 0 || heavy.Attributed < 2*light.Attributed {
		t.Errorf("the energies, split by %q, are not in the order of the work", method)
	}
	if math.Abs(sum/driver-1) > 0.02 {
		t.Error("they differ from the driver's counter by more than 2 %")
	}
}
