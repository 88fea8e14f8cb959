package limit

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdcd/rdcd/internal/source"
)

func TestALimitIsCountedEachTimeLoggedOnceAndShownForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		r := NewReporter(zap.New(core))
		seats := Limit{Name: "seats", Fix: "stand"}
		for i := range 3 {
			r.Reached(seats, "guest %d has no seat", i)
		}
		want := source.Finding{Severity: source.Warning, Code: "limit_seats", Text: "guest 2 has no seat", Fix: "stand"}
		if got := r.Findings(); !slices.Equal(got, []source.Finding{want}) || logs.Len() != 1 {
			t.Errorf("findings %v, and %d log lines", got, logs.Len())
		}
		time.Sleep(shownFor)
		if got := r.Findings(); got != nil {
			t.Errorf("still shown: %v", got)
		}
		r.Reached(seats, "again")
		if got := r.Counts(); !slices.Equal(got, []Count{{"seats", 4}}) || logs.Len() != 2 {
			t.Errorf("counts %v, and %d log lines", got, logs.Len())
		}
	})
}

func TestASourcesLimitsAreCountedUnderBoundedNames(t *testing.T) {
	r := NewReporter(zap.NewNop())
	if r.Observe(source.Finding{Code: "no_gpu"}) {
		t.Error("another finding was taken for a limit")
	}
	for i := range 2 * maxNames {
		r.Observe(Limit{Name: strconv.Itoa(i)}.Finding("cut"))
	}
	counts := r.Counts()
	if len(counts) != maxNames+1 || counts[maxNames] != (Count{otherName, maxNames}) || r.Findings() != nil {
		t.Errorf("counts %v, findings %v", counts, r.Findings())
	}
}
