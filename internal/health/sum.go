package health

import (
	"slices"
	"time"
)

// slidingSum adds up amounts over a sliding span, in a bounded number of steps.
type slidingSum []step

// step is also stored: its JSON names are part of the state's format.
type step struct {
	Began  time.Time `json:"began"`
	Last   time.Time `json:"last"`
	Amount float64   `json:"amount"`
}

const maxSteps = 128

func (t slidingSum) add(now time.Time, amount float64, span time.Duration) slidingSum {
	t = slices.DeleteFunc(t, func(s step) bool { return now.Sub(s.Last) > span })
	n := len(t)
	if n == 0 || now.Sub(t[n-1].Began) >= span/maxSteps {
		return append(t, step{now, now, amount})
	}
	t[n-1].Last = now
	t[n-1].Amount += amount
	return t
}

func (t slidingSum) within(now time.Time, span time.Duration) (sum float64) {
	for _, s := range t {
		if now.Sub(s.Last) <= span {
			sum += s.Amount
		}
	}
	return sum
}

// steps counts the separate occasions on which something was added.
func (t slidingSum) steps(now time.Time, span time.Duration) (n int) {
	for _, s := range t {
		if now.Sub(s.Last) <= span {
			n++
		}
	}
	return n
}
