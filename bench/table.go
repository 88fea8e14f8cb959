package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"
)

// row is one line of the result. One without a goal is only for information.
type row struct{ work, ours, peer, ratio, goal, verdict string }

// missing says why a benchmark cannot run here.
type missing string

func (m missing) Error() string { return string(m) }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "NOT MET"
}

// timesLess is a row whose goal is that ours takes a fraction of the peer's time.
func timesLess(work string, ours, peer time.Duration, goal float64) row {
	ratio := float64(peer) / float64(ours)
	return row{work, brief(ours), brief(peer), fmt.Sprintf("%.2f times less", ratio), fmt.Sprintf("%g times less", goal), verdict(ratio >= goal)}
}

// within is a row whose goal is that ours takes at most a multiple of the peer's time.
func within(work string, ours, peer time.Duration, goal float64) row {
	return ratioWithin(work, brief(ours), brief(peer), float64(ours)/float64(peer), goal)
}

// ratioWithin is within for any two figures, given as text.
func ratioWithin(work, ours, peer string, ratio, goal float64) row {
	return row{work, ours, peer, fmt.Sprintf("%.2f times", ratio), fmt.Sprintf("within %g times", goal), verdict(ratio <= goal)}
}

// under is a row whose goal is a limit.
func under(work string, ours, limit float64, unit string) row {
	return row{work: work, ours: fmt.Sprintf("%.3g %s", ours, unit), goal: fmt.Sprintf("under %g", limit), verdict: verdict(ours < limit)}
}

func brief(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1e3)
}

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

// quantile goes by nearest rank.
func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(q*float64(len(values))))-1]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func printTable(out io.Writer, rows []row) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, r := range slices.Concat([]row{{"WORK", "RDCD", "BESIDE", "RATIO", "GOAL", "VERDICT"}}, rows) {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", r.work, r.ours, r.peer, r.ratio, r.goal, r.verdict)
	}
	return w.Flush()
}
