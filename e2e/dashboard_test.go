package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestEveryDashboardQueryHasDataFromTheDemo(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prometheus")
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	text, err := os.ReadFile("../deploy/grafana/rdcd.json")
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil || len(dashboard.Panels) == 0 {
		t.Fatal(err)
	}
	// What the demo's seven held GPUs, one of them idle, must come to.
	// One GPU fails after 45 s, and a second node never answers.
	exact := map[string][]string{
		"In use": {"7"}, "Allocated but idle": {"1"}, "GPUs": {"8"}, "Failed GPUs": {"1"}, "Failed nodes": {"1"},
		"GPUs not judged": {"0"}, "Silent nodes": {"1"}, "Who runs on sick GPUs": {"1"},
	}
	for _, args := range [][]string{{"--demo"}, {"--demo", "--workload-labels", "--labels", "cluster=east"}} {
		t.Run(strings.Join(args, " "), func(t *testing.T) {
			t.Parallel()
			d := start(t, args...)
			p := startFleetPrometheus(t, map[string]string{"demo": d.metrics, "silent": freeAddress(t)}, "")
			variables := strings.NewReplacer("$node", ".*", "$namespace", ".*", "$detail", "demo", "$idle", "15m",
				"$team", "namespace", "$__rate_interval", "1m", "$__range", "1h")
			for _, panel := range dashboard.Panels {
				for _, target := range panel.Targets {
					d.eventually(func() error {
						got, err := p.query(variables.Replace(target.Expr))
						if want := exact[panel.Title]; err != nil || len(got) == 0 || want != nil && !slices.Equal(got, want) {
							return fmt.Errorf("panel %q has %v from %s (%v)", panel.Title, got, target.Expr, err) //nolint:errorlint // err may be nil
						}
						return nil
					})
				}
			}
		})
	}
}
