//go:build gpu

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

// figures returns the first GPU's figures and what was expected of them, by name.
func (o diagOutput) figures() (values, expected map[string]float64) {
	values = map[string]float64{}
	expected = map[string]float64{}
	for _, test := range o.GPUs[0].Tests {
		for _, f := range test.Figures {
			values[f.Name] = f.Value
			expected[f.Name] = f.Expected
		}
	}
	return values, expected
}

func TestTheQuickTestKeepsUpWithPyTorch(t *testing.T) {
	peer := decodeOutput[map[string]float64](t, testenv.Run(t, "python3", "testdata/yardsticks.py"))
	began := time.Now()
	r := run(t, "diag", "--standalone", "-o", "json")
	t.Logf("the whole command took %.1f s", time.Since(began).Seconds())
	out := decodeOutput[diagOutput](t, r.stdout)
	out.code = r.code
	out.want(t, 0, "pass")
	values, expected := out.figures()
	peer["power"] = expected["power"]
	for name, goal := range map[string]float64{"memory_bandwidth": 0.95, "matrix_rate": 0.85, "power": 0.95} {
		t.Logf("%s: %.4g beside %.4g, or %.1f %%", name, values[name], peer[name], 100*values[name]/peer[name])
		if peer[name] == 0 || values[name] < goal*peer[name] {
			t.Errorf("%s is under %.0f %%", name, 100*goal)
		}
	}
}

func TestTwentyRunsInARowPassAndRaiseNoAlarm(t *testing.T) {
	d := startWith(t, []string{"RDCD_DISABLED_SOURCES="}, "--host-root", "/")
	all := map[string][]float64{}
	for range 20 {
		began := time.Now()
		out := d.diag("--duration", "3s")
		all["seconds"] = append(all["seconds"], time.Since(began).Seconds())
		out.want(t, 0, "pass")
		values, _ := out.figures()
		for name, value := range values {
			all[name] = append(all[name], value)
		}
	}
	for name, values := range all {
		t.Logf("%s: %.4g to %.4g", name, slices.Min(values), slices.Max(values))
	}
	t.Log(d.cli("diag", "--last"), d.cli("health", "--strict"))
	incidents := d.cli("incidents")
	jobs := d.cli("job", "list")
	if !strings.HasPrefix(incidents, "No ") || !strings.HasPrefix(jobs, "There is no") {
		t.Errorf("the load was noticed:\n%s%s", incidents, jobs)
	}
}
