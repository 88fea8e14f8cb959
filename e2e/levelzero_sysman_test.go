package e2e

import (
	"errors"
	"testing"

	"github.com/rdcd/rdcd/internal/source/levelzero/zetest"
)

func startOnLevelZero(t *testing.T, double zetest.Double) *daemon {
	t.Helper()
	env := []string{"LD_LIBRARY_PATH=" + double.Dir, "RDCD_DISABLED_SOURCES=nvml", "ZE_AFFINITY_MASK=1", "ZE_FLAT_DEVICE_HIERARCHY=FLAT"}
	return startWith(t, env, "--interval", "100ms")
}

func TestIntelGPUsHaveTheSameMetricsByEitherRoute(t *testing.T) {
	t.Parallel()
	for _, double := range []zetest.Double{zetest.Build(t), zetest.Build(t, "zesInit")} {
		d := startOnLevelZero(t, double)
		d.awaitMetric(45, "rdcd_gpu_temperature_celsius", "gpu", "1", "pci", "0000:03:00.0")
		d.awaitMetric(500, "rdcd_gpu_power_watts", "gpu", "2", "pci", "0001:3a:00.0")
		d.awaitMetric(0.7, "rdcd_gpu_utilization_ratio", "gpu", "2")
		d.awaitMetric(12<<30, "rdcd_gpu_memory_used_bytes", "gpu", "2")
	}
}

func TestAnIntelGPUThatWasLostIsReadAgain(t *testing.T) {
	t.Parallel()
	double := zetest.Build(t)
	double.Set("zesInit", -1)
	d := startOnLevelZero(t, double)
	d.awaitMetric(1, "rdcd_source_state", "source", "sysman", "state", "restarting")
	double.Set("zesInit", 0)
	d.awaitMetric(45, "rdcd_gpu_temperature_celsius", "pci", "0000:03:00.0")

	starts := double.Calls("zesInit")
	double.Set("lost", 1)
	d.eventually(func() error {
		if double.Calls("zesInit") == starts {
			return errors.New("no new worker has started Sysman")
		}
		return nil
	})
	d.awaitMetric(66.5, "rdcd_gpu_temperature_celsius", "pci", "0001:3a:00.0")
	double.Set("lost", 0)
	d.awaitMetric(45, "rdcd_gpu_temperature_celsius", "pci", "0000:03:00.0")
}
