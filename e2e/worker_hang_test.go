package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/source/levelzero/zetest"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
)

// awaitVerdicts waits for the status of the node and of each GPU, in address order.
func (d *daemon) awaitVerdicts(want string, each func(verdicts string)) {
	d.t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for {
		report := decodeOutput[struct {
			Status string
			GPUs   []struct{ Status string }
		}](d.t, run(d.t, "health", "-o", "json", "-s", d.socket).stdout)
		statuses := []string{report.Status + ":"}
		for _, gpu := range report.GPUs {
			statuses = append(statuses, gpu.Status)
		}
		got := strings.Join(statuses, " ")
		each(got)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			d.t.Fatalf("the verdicts are %q, want %q", got, want)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// fourSoundGPUs starts a daemon on four desktop GPUs, on buses 6 to 9.
func fourSoundGPUs(t *testing.T) (*daemon, nvmltest.Double) {
	t.Helper()
	double := nvmltest.Build(t)
	double.Set("extra", 3)
	double.Set("no_server", 1)
	d := startOnNVML(t, double)
	d.awaitVerdicts("pass: pass pass pass pass", func(string) {})
	return d, double
}

func TestOneGPUThatHangsInNVMLFailsAlone(t *testing.T) {
	t.Parallel()
	d, double := fourSoundGPUs(t)
	double.Set("hang_handle", 1)
	double.Set("hang", 7)
	d.awaitVerdicts("fail: pass fail pass pass", func(verdicts string) {
		gpus := strings.Fields(verdicts)[1:]
		if slices.Contains([]string{gpus[0], gpus[2], gpus[3]}, "fail") {
			t.Errorf("a sound GPU is blamed: %s", verdicts)
		}
	})
	d.awaitMetric(35, "rdcd_gpu_temperature_celsius", "gpu", "2")

	double.Set("hang", 0)
	d.cli("discover")
	d.awaitMetric(35, "rdcd_gpu_temperature_celsius", "gpu", "1")
}

func TestALibraryThatHangsAsAWholeFailsTheNodeAndNoGPU(t *testing.T) {
	t.Parallel()
	d, double := fourSoundGPUs(t)
	double.Set("hang", -1)
	d.awaitVerdicts("fail: unknown unknown unknown unknown", func(verdicts string) {
		if slices.Contains(strings.Fields(verdicts)[1:], "fail") {
			t.Errorf("a GPU is blamed: %s", verdicts)
		}
	})
}

func TestOneGPUThatHangsInSysmanCostsOnlyItself(t *testing.T) {
	t.Parallel()
	double := zetest.Build(t)
	double.Set("hang_bus", 0x3a)
	d := startWith(t, []string{"LD_LIBRARY_PATH=" + double.Dir, "RDCD_DISABLED_SOURCES=nvml"})
	d.awaitMetric(2.4e9, "rdcd_gpu_clock_hertz", "gpu", "1")
	d.awaitMetric(1, "rdcd_source_restarts_total", "source", "sysman")
}
