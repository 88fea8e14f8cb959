//go:build gpu

package e2e

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// The counter is read through Python, and so by none of rdcd's code.
const aroundAJob = `
import ctypes, subprocess, sys
nvml, gpu, mj = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu)) == 0
def joules():
    assert nvml.nvmlDeviceGetTotalEnergyConsumption(gpu, ctypes.byref(mj)) == 0
    return mj.value / 1000
before = joules()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(joules() - before)
`

func TestAWrappedJobsEnergyIsThatOfTheDriversCounter(t *testing.T) {
	d := startWith(t, []string{"RDCD_DISABLED_SOURCES="})
	for _, seconds := range []string{"3", "20"} {
		text := testenv.Run(t, "python3", "-c", aroundAJob, binary, "job", "run", "--server", d.socket, "--id", "load", "--gpus", "0", "python3", "testdata/load.py", seconds)
		counted, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		report := parseJob(t, d.cli("job", "get", "load", "-o", "json"))
		t.Logf("the driver counted %.0f J, and rdcd %.0f J (%+.2f %%)\n%s", counted, report.Energy, 100*(report.Energy/counted-1), d.cli("job", "get", "load"))
		if err != nil || math.Abs(report.Energy/counted-1) > 0.02 {
			t.Errorf("they differ by more than 2 %% (%v)", err)
		}
	}
}
