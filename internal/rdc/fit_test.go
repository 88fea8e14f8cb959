package rdc

import (
	"slices"
	"testing"

	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestAListThatIsCutToAClientsArrayIsReported(t *testing.T) {
	s := &service{Options: Options{Engine: telemetry.New(telemetry.Options{})}}
	if got := fit(s, []int{1, 2}, 2, "GPUs"); len(got) != 2 || len(s.Engine.Findings()) != 0 {
		t.Errorf("a list that fits: %v, with %v", got, s.Engine.Findings())
	}
	if got := fit(s, []int{1, 2, 3}, 2, "GPUs"); !slices.Equal(got, []int{1, 2}) || len(s.Engine.Findings()) != 1 {
		t.Errorf("a longer one: %v, with %v", got, s.Engine.Findings())
	}
}
