package e2e

import "testing"

func TestTheDaemonTakesOneProcessorUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]float64{"": 1, "3": 3} {
		d := startWith(t, []string{"GOMAXPROCS=" + given}, "--demo")
		d.awaitMetric(want, "go_sched_gomaxprocs_threads")
	}
}
