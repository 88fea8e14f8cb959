package diag

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Thresholds say when a test fails. docs/guide/testing-gpus.md gives the reason for each default.
type Thresholds struct {
	// These are the shares of what was expected that a speed must reach. 0 compares nothing.
	Memory, Link, SameModel, Earlier, Copies float64
	// Throttled is the share of the load for which heat may slow a GPU.
	Throttled float64
	// CorrectedErrors is how many corrected memory errors, or PCIe replays, a minute may bring.
	CorrectedErrors float64
}

// DefaultThresholds hold unless others are given.
var DefaultThresholds = Thresholds{Memory: 0.5, Link: 0.15, SameModel: 0.8, Earlier: 0.8, Copies: 0.4, Throttled: 0.1, CorrectedErrors: 50}

// With returns the thresholds with some replaced, by name.
func (t Thresholds) With(given map[string]string) (Thresholds, error) {
	const count = "corrected-errors"
	shares := map[string]*float64{
		"memory": &t.Memory, "link": &t.Link, "same-model": &t.SameModel, "earlier": &t.Earlier, "copies": &t.Copies, "throttled": &t.Throttled,
	}
	for _, spelling := range slices.Sorted(maps.Keys(given)) {
		name := strings.ReplaceAll(strings.ToLower(spelling), "_", "-")
		text := given[spelling]
		switch {
		case name == count:
			n, err := strconv.ParseUint(text, 10, 32)
			if err != nil {
				return t, fmt.Errorf("%s is %.40q; use a whole number, such as 50", name, text)
			}
			t.CorrectedErrors = float64(n)
		case shares[name] != nil:
			share, err := strconv.ParseFloat(text, 64)
			if inRange := share >= 0 && share <= 1; err != nil || !inRange {
				return t, fmt.Errorf("%s is %.40q; use a share from 0 to 1, such as 0.8", name, text)
			}
			*shares[name] = share
		default:
			return t, fmt.Errorf("there is no threshold %.40q; they are %s, %s", spelling, strings.Join(slices.Sorted(maps.Keys(shares)), ", "), count)
		}
	}
	return t, nil
}
