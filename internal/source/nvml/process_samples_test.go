package nvml

import (
	"testing"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
)

func TestAProcessWithoutASampleIsIdleUnlessAnUnlistedOneHasAllTheWork(t *testing.T) {
	double := nvmltest.Build(t)
	s := open(double)
	for _, c := range []struct {
		listed, unlisted int
		want             float64
		method           source.UtilizationMethod
	}{{0, 0, 0, source.UtilizationMeasured}, {89, 10, 0.89, source.UtilizationMeasured}, {0, 99, 0, ""}} {
		double.Set("busy_101", c.listed)
		double.Set("busy_7", c.unlisted)
		processes, err := s.Processes(t.Context(), source.None{})
		if err != nil || len(processes) != 71 {
			t.Fatalf("got %v, %v", processes, err)
		}
		if p := processes[70]; p.PID != 101 || p.Utilization != c.want || p.UtilizationMethod != c.method || processes[0].UtilizationMethod != "" {
			t.Errorf("%+v: got %+v, and %+v on a GPU that takes no samples", c, p, processes[0])
		}
	}
}
