package main

import (
	"context"
	"fmt"
	"time"

	"errors"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// cost is what a process and all its descendants have used.
type cost struct {
	cpu time.Duration
	// wakeUps counts the times that any thread went to sleep.
	wakeUps int64
	// anonymous is the part of resident that no file backs. Both are in bytes.
	resident, anonymous int64
}

// statTick is the unit of the times in /proc/PID/stat.
const statTick = 10 * time.Millisecond

func costOf(root int) (c cost, err error) {
	tree, err := processTree(root)
	if err != nil {
		return c, err
	}
	for _, pid := range tree {
		// A descendant may end at any moment, and its parent then has its time.
		if err := c.add(pid); err != nil && pid == root {
			return c, fmt.Errorf("process %d has ended: %w", pid, err)
		}
	}
	return c, nil
}

func (c *cost) add(pid int) error {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	threads, threadsErr := procfs.AllThreads(pid)
	// The process's CPU clock counts nanoseconds, where stat counts hundredths of a second.
	cpu, clockErr := readClock(int32(^pid<<3 | 2))
	if err := errors.Join(statErr, statusErr, threadsErr, clockErr); err != nil {
		return err
	}
	if stat.State == "Z" {
		return errors.New("it is a zombie")
	}
	c.cpu += cpu + time.Duration(stat.CUTime+stat.CSTime)*statTick
	c.resident += int64(status.VmRSS)
	c.anonymous += int64(status.RssAnon)
	for _, thread := range threads {
		if status, err := thread.NewStatus(); err == nil {
			c.wakeUps += int64(status.VoluntaryCtxtSwitches)
		}
	}
	return nil
}

// processTree returns root and all its descendants.
func processTree(root int) ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	return tree, nil
}

// rates returns the CPU time and wake-ups for each second of work, and the
// memory at its end, of each process tree.
func rates(work func() error, pids ...int) ([]cost, error) {
	costs := make([]cost, len(pids))
	start := time.Now()
	for i, pid := range pids {
		var err error
		if costs[i], err = costOf(pid); err != nil {
			return nil, err
		}
	}
	if err := work(); err != nil {
		return nil, err
	}
	seconds := time.Since(start).Seconds()
	for i, pid := range pids {
		after, err := costOf(pid)
		if err != nil {
			return nil, err
		}
		after.cpu = time.Duration(float64(after.cpu-costs[i].cpu) / seconds)
		after.wakeUps = int64(float64(after.wakeUps-costs[i].wakeUps)/seconds + 0.5)
		costs[i] = after
	}
	return costs, nil
}

// rateOver is rates for one tree that is left to itself.
func rateOver(ctx context.Context, span time.Duration, pid int) (cost, error) {
	costs, err := rates(func() error { return sleep(ctx, span) }, pid)
	if err != nil {
		return cost{}, err
	}
	return costs[0], nil
}

func readClock(id int32) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(id, &t)
	return time.Duration(t.Nano()), err
}

func loadAverage() string {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "unknown"
	}
	load, err := proc.LoadAvg()
	if err != nil {
		return "unknown"
	}
	return fmt.Sprint(load.Load1)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
