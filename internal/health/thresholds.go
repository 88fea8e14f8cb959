package health

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Thresholds are the limits of the rules. A rule fires when its count exceeds the threshold.
type Thresholds struct {
	// Window is the span of rising counts, and Hold how long an event is a fault.
	Window, Hold time.Duration
	// Silence is how long reads may fail, and Reset how long a GPU may be in reset.
	Silence, Reset time.Duration
	// NICDown is how long an RDMA port may be down.
	NICDown time.Duration

	CorrectableErrors, RetiredPages, NewPages, PCIeReplays, PCIeErrors float64
	NICFlaps, NICErrors                                                float64

	// A count of pages that the operator gave holds whatever the driver's limit is.
	retiredPagesGiven, newPagesGiven bool
}

// ParseThresholds returns the default thresholds with some replaced, by name.
func ParseThresholds(given map[string]string) (Thresholds, error) {
	t := Thresholds{
		Window: time.Minute, Hold: time.Hour, Silence: 10 * time.Second, Reset: 2 * time.Minute,
		CorrectableErrors: 50, RetiredPages: 60, NewPages: 1, PCIeReplays: 8, PCIeErrors: 100,
		NICDown: 30 * time.Second, NICFlaps: 2, NICErrors: 20,
	}
	durations := map[string]*time.Duration{"window": &t.Window, "hold": &t.Hold, "silence": &t.Silence, "reset": &t.Reset, "nic-down": &t.NICDown}
	counts := map[string]*float64{
		"correctable-errors": &t.CorrectableErrors, "retired-pages": &t.RetiredPages, "new-pages": &t.NewPages,
		"pcie-replays": &t.PCIeReplays, "pcie-errors": &t.PCIeErrors, "nic-flaps": &t.NICFlaps, "nic-errors": &t.NICErrors,
	}
	for _, spelling := range slices.Sorted(maps.Keys(given)) {
		name := strings.ReplaceAll(strings.ToLower(spelling), "_", "-")
		text := given[spelling]
		switch {
		case durations[name] != nil:
			d, err := time.ParseDuration(text)
			if err != nil || d < time.Second || d > 24*time.Hour {
				return t, fmt.Errorf("%s is %.40q; use a duration from 1s to 24h", name, text)
			}
			*durations[name] = d
		case counts[name] != nil:
			n, err := strconv.ParseUint(text, 10, 32)
			if err != nil {
				return t, fmt.Errorf("%s is %.40q; use a whole number from 0 to %d", name, text, uint32(math.MaxUint32))
			}
			*counts[name] = float64(n)
			t.retiredPagesGiven = t.retiredPagesGiven || name == "retired-pages"
			t.newPagesGiven = t.newPagesGiven || name == "new-pages"
		default:
			names := slices.Concat(slices.Sorted(maps.Keys(durations)), slices.Sorted(maps.Keys(counts)))
			return t, fmt.Errorf("there is no threshold %.40q; they are %s", spelling, strings.Join(names, ", "))
		}
	}
	return t, nil
}
