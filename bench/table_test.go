package main

import (
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

func TestAGoalIsMetUpToItsRatioAndNoFurther(t *testing.T) {
	for _, c := range []struct {
		row row
		met bool
	}{
		{timesLess("", 10, 80, 8), true}, {timesLess("", 10, 79, 8), false},
		{within("", 15, 10, 1.5), true}, {within("", 16, 10, 1.5), false},
		{under("", 9, 10, ""), true}, {under("", 10, 10, ""), false},
	} {
		if c.row.verdict != verdict(c.met) {
			t.Errorf("got %+v", c.row)
		}
	}
}

func TestQuantilesGoByNearestRank(t *testing.T) {
	values := make([]time.Duration, 200)
	for i := range values {
		values[i] = time.Duration(200 - i)
	}
	if middle, high := median(values), quantile(values, 0.99); middle != 100 || high != 198 {
		t.Errorf("got %d and %d", middle, high)
	}
}

func TestACostCoversTheChildren(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() }) // the end of the test kills it
	want := []int{os.Getpid(), child.Process.Pid}
	if got, err := processTree(os.Getpid()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	if c, err := costOf(os.Getpid()); err != nil || c.cpu <= 0 || c.anonymous <= 0 || c.resident <= c.anonymous {
		t.Errorf("got %+v and %v", c, err)
	}
}
